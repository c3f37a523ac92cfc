//! Neighbor search one row at a time: the interface, and its implementation for each kind of input.

pub mod callback;
pub mod dense;
pub mod interface;
pub mod sparse;
pub mod sparse_join;
