//! The greedy rule: a row duplicates the nearest earlier kept row, and on a tie the earliest.
//!
//! A *visit index* is an index into the visit order.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::NearDuplicates;
use crate::runtime::buffer;
use crate::{Error, Result};

/// The match of a row that is kept, or not yet decided.
const NO_MATCH: u32 = u32::MAX;

/// For each visit index, the best match so far. Threads may update different visit indices.
pub struct KeptMatches {
    /// The row at each visit index.
    pub order: Vec<u32>,
    kept_visit_indices: Vec<AtomicU32>,
    distance_bits: Vec<AtomicU64>,
}

impl KeptMatches {
    pub fn new(visit_order: Option<&[u32]>, row_count: usize) -> Result<Self> {
        Ok(Self {
            order: resolve_visit_order(visit_order, row_count)?,
            kept_visit_indices: buffer::from_fn(row_count, |_| NO_MATCH.into()),
            distance_bits: buffer::zeroed(row_count),
        })
    }

    /// The visit index of each row.
    pub fn invert_order(&self) -> Vec<u32> {
        let mut visit_indices = buffer::zeroed(self.order.len());
        for (visit_index, &row) in (0..).zip(&self.order) {
            visit_indices[row as usize] = visit_index;
        }
        visit_indices
    }

    #[inline]
    pub fn has_match(&self, visit_index: u32) -> bool {
        self.kept_visit_indices[visit_index as usize].load(Relaxed) != NO_MATCH
    }

    /// The distance to the match of `visit_index`, and the match's visit index.
    #[inline]
    pub fn get_match(&self, visit_index: u32) -> Option<(f64, u32)> {
        let kept = self.kept_visit_indices[visit_index as usize].load(Relaxed);
        (kept != NO_MATCH)
            .then(|| (f64::from_bits(self.distance_bits[visit_index as usize].load(Relaxed)), kept))
    }

    /// Match `visit_index` with `kept`, if that is earlier and better than its match so far.
    #[inline]
    pub fn offer_match(&self, visit_index: u32, kept: u32, distance: f64) {
        if kept < visit_index
            && self.get_match(visit_index).is_none_or(|best| (distance, kept) < best)
        {
            self.kept_visit_indices[visit_index as usize].store(kept, Relaxed);
            self.distance_bits[visit_index as usize].store(distance.to_bits(), Relaxed);
        }
    }

    pub fn collect_result(&self) -> NearDuplicates {
        let mut duplicate_of = buffer::from_fn(self.order.len(), |row| row as i64);
        let mut distances = buffer::zeroed(self.order.len());
        for (visit_index, &row) in (0..).zip(&self.order) {
            if let Some((distance, kept)) = self.get_match(visit_index) {
                duplicate_of[row as usize] = self.order[kept as usize].into();
                distances[row as usize] = distance;
            }
        }
        NearDuplicates { duplicate_of, distances }
    }
}

/// `visit_order` if it is a permutation of the rows, and by default the input order.
fn resolve_visit_order(visit_order: Option<&[u32]>, row_count: usize) -> Result<Vec<u32>> {
    let Some(order) = visit_order else { return Ok(buffer::from_fn(row_count, |row| row as u32)) };
    Error::check_length("visit_order", order.len(), row_count)?;
    let mut is_seen = buffer::zeroed::<bool>(row_count);
    for &row in order {
        if is_seen.get_mut(row as usize).is_none_or(|is_seen| std::mem::replace(is_seen, true)) {
            let expected = "a permutation of the rows";
            return Err(Error::Parameter { name: "visit_order", expected, value: row.into() });
        }
    }
    Ok(buffer::copy(order))
}
