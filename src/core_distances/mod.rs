//! Core distances: for each row, the least `eps` that makes it a core.

pub mod dense;
pub mod source;
pub mod sparse;
