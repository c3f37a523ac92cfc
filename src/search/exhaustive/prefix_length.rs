//! The checkpoint at which one thread compares prefixes, which follows the survivors that it sees.
//!
//! False survivors fall about exponentially with the length of the prefix, so the total cost is least
//! where theirs is about that of one more step.

use crate::index::storage::prefixes::PrefixPlan;
use crate::util::mask::LANES;

/// The checkpoint is reconsidered after this many pairs of tiles.
const INTERVAL: usize = 128;
/// The range of the survivors' cost, over that of a step, in which the checkpoint stays.
const MIN_COST_RATIO: f32 = 0.5;
const MAX_COST_RATIO: f32 = 1.2;
/// After a prefix that was too short, the number of intervals before the next try, for each unit of
/// the ratio. That bounds the share of the time that the tries waste.
const COOLDOWN_FACTOR: f32 = 16.0;
const MAX_COOLDOWN: f32 = 512.0;

#[derive(Default)]
pub struct PrefixLength {
    /// In this interval: the pairs of tiles, and the cost that a longer prefix could have saved.
    pub tile_pair_count: usize,
    pub avoidable_cost: usize,
    cooldown: usize,
    has_just_shrunk: bool,
}

impl PrefixLength {
    /// The checkpoint to use next.
    pub fn adapt(&mut self, checkpoint: usize, plan: &PrefixPlan) -> usize {
        if self.tile_pair_count < INTERVAL {
            return checkpoint;
        }
        let step_cost = std::mem::take(&mut self.tile_pair_count) * plan.step * LANES * LANES;
        let ratio = std::mem::take(&mut self.avoidable_cost) as f32 / step_cost as f32;
        self.cooldown = self.cooldown.saturating_sub(1);
        if std::mem::take(&mut self.has_just_shrunk) {
            self.cooldown = (COOLDOWN_FACTOR * (ratio - MAX_COST_RATIO)).min(MAX_COOLDOWN) as usize;
        }
        if ratio > MAX_COST_RATIO {
            return (checkpoint + 1).min(plan.checkpoint_count - 1);
        }
        self.has_just_shrunk = ratio < MIN_COST_RATIO && self.cooldown == 0 && checkpoint > 0;
        checkpoint - usize::from(self.has_just_shrunk)
    }
}
