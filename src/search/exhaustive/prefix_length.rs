//! The checkpoint at which one thread compares two tiles, which follows the survivors that it sees.
//!
//! Two tiles whose centers are far apart, or whose thresholds are small, need a shorter prefix. So
//! pairs of tiles are *classes* by that, each with its own checkpoint. False survivors fall about
//! exponentially with the length, so the total cost is least where theirs is about that of one step.

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::index::storage::prefixes::PrefixPlan;
use crate::util::mask::LANES;

pub const CLASS_COUNT: usize = 16;
/// The range of a class, in squared codes: about the spread of the distances between centers.
const CLASS_WIDTH: f32 = 8000.0;
/// The class of two tiles whose centers are just within their threshold.
const MARGINAL_CLASS: f32 = 5.0;
/// A checkpoint is reconsidered after this many pairs of tiles.
const INTERVAL: usize = 64;
/// The range of the survivors' cost, over that of a step, in which the checkpoint stays.
const MIN_COST_RATIO: f32 = 0.5;
const MAX_COST_RATIO: f32 = 1.2;
/// After a prefix that was too short, the number of intervals before the next try, for each unit of
/// the ratio. That bounds the share of the time that the tries waste.
const COOLDOWN_FACTOR: f32 = 16.0;
const MAX_COOLDOWN: f32 = 512.0;

/// The classes of pairs of tiles. A higher one needs a longer prefix.
#[inline(always)]
pub fn classify<S: Simd>(radii: f32x16<S>, center_squares: f32x16<S>) -> [i32; LANES] {
    let classes = (radii * radii - center_squares).mul_add(CLASS_WIDTH.recip(), MARGINAL_CLASS);
    classes.max(0.0).min((CLASS_COUNT - 1) as f32).to_int::<i32x16<S>>().to_array()
}

/// The state of one class.
#[derive(Clone, Copy, Default)]
pub struct PrefixLength {
    pub checkpoint: usize,
    /// In this interval: the pairs of tiles, and the cost that a longer prefix could have saved.
    tile_pair_count: usize,
    avoidable_cost: usize,
    cooldown: usize,
    has_just_shrunk: bool,
}

impl PrefixLength {
    pub fn new(plan: &PrefixPlan) -> Self {
        Self { checkpoint: plan.checkpoint_count - 1, ..Self::default() }
    }

    /// Account for more pairs of tiles, and move the checkpoint at the end of an interval.
    #[inline]
    pub fn record(&mut self, tile_pair_count: usize, avoidable_cost: usize, plan: &PrefixPlan) {
        self.tile_pair_count += tile_pair_count;
        self.avoidable_cost += avoidable_cost;
        if self.tile_pair_count < INTERVAL {
            return;
        }
        let step_cost = std::mem::take(&mut self.tile_pair_count) * plan.step * LANES * LANES;
        let ratio = std::mem::take(&mut self.avoidable_cost) as f32 / step_cost as f32;
        self.cooldown = self.cooldown.saturating_sub(1);
        if self.has_just_shrunk {
            self.cooldown = (COOLDOWN_FACTOR * (ratio - MAX_COST_RATIO)).min(MAX_COOLDOWN) as usize;
        }
        self.has_just_shrunk = ratio < MIN_COST_RATIO && self.cooldown == 0 && self.checkpoint > 0;
        self.checkpoint -= usize::from(self.has_just_shrunk);
        if ratio > MAX_COST_RATIO {
            self.checkpoint = (self.checkpoint + 1).min(plan.checkpoint_count - 1);
        }
    }
}
