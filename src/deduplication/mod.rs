//! Greedy removal of near-duplicates: rows are visited in order, and a row is kept unless a row
//! already kept is within `eps`.

mod dense;
mod matches;
mod pairs;
pub mod source;
mod sparse;

/// For each row, the row that it duplicates.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NearDuplicates {
    /// The nearest row that was kept before this one was visited, if one is within `eps`; on a tie,
    /// the one visited first. A kept row has its own index.
    pub duplicate_of: Vec<i64>,
    /// The distance to that row, and 0 for a kept row.
    pub distances: Vec<f64>,
}
