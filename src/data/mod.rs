//! The validated input: points and their attributes.

pub mod attributes;
pub mod bounds;
pub mod dataset;
pub mod elements;
pub mod points;
pub mod sparse;
pub mod sparse_dataset;
pub mod times;
pub mod weights;
