//! What an algorithm tells the exhaustive driver, and what it gets back.

use crate::search::Search;

/// The side of a pair that a point is on.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Query,
    Reference,
}

/// A pair of points, by sorted index, that may be within the threshold.
#[derive(Clone, Copy)]
pub struct BoundedPair {
    pub query: u32,
    pub reference: u32,
    /// Bounds on the reduced distance.
    pub lower: f64,
    pub upper: f64,
}

impl BoundedPair {
    /// Whether the reference distance is within the threshold of `search`.
    pub fn are_neighbors(&self, search: &Search) -> bool {
        let (a, b) = search.get_rows(self.query as usize, self.reference as usize);
        self.upper <= search.threshold || search.distance.is_within(a, b, search.threshold)
    }
}

/// Receives, from several threads, every pair that matters and a few that do not.
///
/// The driver caches each point's threshold and component, and reads them again after a visit of
/// that point. So a pair that does not matter under earlier values must never matter again.
pub trait PairVisitor: Sync {
    /// A pair beyond this reduced distance does not matter to `query`; if it is negative, none does.
    /// In a triangle, both points of a pair are queries.
    fn get_threshold(&self, query: usize) -> f64;

    /// A pair whose points have equal components does not matter.
    fn get_component(&self, _point: usize, role: Role) -> u32 {
        role as u32
    }

    fn visit(&self, pairs: &[BoundedPair]);

    /// Whether the driver should start no more work, because the visitor is out of room.
    fn is_full(&self) -> bool {
        false
    }
}
