//! Phase 1: count neighbors, nearest tiles first, until they reach `min_samples`.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;

use super::accumulator::{CountAccumulator, NeighborAccumulator, SortedWeights, WeightAccumulator};
use super::border_pairs::BorderPairs;
use crate::Params;
use crate::index::points::IndexedPoints;
use crate::search::{TileComparison, TileScope, Traversal};
use crate::util::mask::{LANES, LaneMask};

/// If a core needs more neighbors than this, it is faster to count whole boxes.
const MAX_PAIRWISE_COUNT: f64 = 48.0;

#[derive(Clone, Copy, Zeroable)]
pub struct TileClassification {
    pub cores: LaneMask,
    /// The other points that have a neighbor.
    pub border_candidates: LaneMask,
    /// The number of [`BorderPairs`] records with their neighbors, or 0 if they need a search.
    pub record_count: u32,
}

/// The test of whether a point is a core.
pub struct CorePredicate<'a> {
    min_samples: u64,
    /// With weights, an estimate.
    pub required_neighbor_count: f64,
    points: &'a IndexedPoints<'a>,
    weights: Option<SortedWeights<'a>>,
    eligibility_mask: Option<&'a [bool]>,
    /// If whole boxes are counted, the level of a node with about the required number of points.
    box_level: Option<u32>,
}

impl<'a> CorePredicate<'a> {
    pub fn new(points: &'a IndexedPoints, params: &Params<'a>, weights: Option<&[f64]>) -> Self {
        let min_samples = params.min_samples;
        let weights = weights.map(|weights| SortedWeights::new(points, weights, min_samples));
        let count =
            weights.as_ref().map_or(min_samples as f64, SortedWeights::estimate_required_count);
        let level = (1.25 * count / LANES as f64).log2().ceil().min(6.0) as u32;
        Self {
            min_samples,
            required_neighbor_count: count,
            points,
            weights,
            eligibility_mask: params.may_be_core,
            box_level: (count > MAX_PAIRWISE_COUNT).then_some(level),
        }
    }

    /// Whether the classification passes every neighbor of a border candidate to [`BorderPairs`].
    pub fn visits_all_border_pairs(&self) -> bool {
        self.box_level.is_none() && self.eligibility_mask.is_none()
    }

    /// Those of `lanes` of `tile` that are allowed to be cores.
    #[inline(always)]
    fn filter_eligible(&self, tile: usize, lanes: LaneMask) -> LaneMask {
        let Some(mask) = self.eligibility_mask else { return lanes };
        lanes.filter(|lane| mask[self.points.get_tile_rows(tile)[lane] as usize])
    }

    /// Classify the query tile of `traversal`. `masks` has the pairs within that tile.
    #[inline(always)]
    pub fn classify<S: Simd>(
        &self,
        simd: S,
        traversal: &mut Traversal,
        masks: &mut TileComparison,
        border_pairs: &mut BorderPairs,
    ) -> TileClassification {
        let tile = traversal.query_tile();
        let (cores, has_neighbor) = match &self.weights {
            None => {
                let counts = CountAccumulator::new(simd, self.points, self.min_samples);
                self.accumulate(simd, traversal, masks, border_pairs, counts)
            }
            Some(weights) => {
                let sums = WeightAccumulator::new(simd, weights);
                self.accumulate(simd, traversal, masks, border_pairs, sums)
            }
        };
        let eligible = self.filter_eligible(tile, cores);
        let border_candidates = (has_neighbor | cores) - eligible;
        let record_count = border_pairs.finish_tile(simd, border_candidates);
        TileClassification { cores: eligible, border_candidates, record_count }
    }

    /// Returns the cores, and some lanes that have a neighbor, including all such non-cores.
    #[inline(always)]
    fn accumulate<S: Simd>(
        &self,
        simd: S,
        traversal: &mut Traversal,
        tile_masks: &mut TileComparison,
        border_pairs: &mut BorderPairs,
        mut accumulator: impl NeighborAccumulator,
    ) -> (LaneMask, LaneMask) {
        let tile = traversal.query_tile();
        let lanes = traversal.get_slots(tile);
        accumulator.add_pairs(traversal, tile, tile_masks);
        let mut undecided = lanes - accumulator.get_core_mask();
        if undecided.is_empty() {
            return (lanes, lanes);
        }
        border_pairs.push(simd, tile, &tile_masks.certain, undecided);
        let mut has_neighbor =
            LaneMask::from_simd(tile_masks.certain.to_simd(simd).count_ones().simd_gt(1));

        let mut masks = TileComparison::default();
        traversal.start(undecided, TileScope::All { near_level: self.box_level.unwrap_or(0) });
        while let Some((node, mut near_lanes)) = traversal.next_node(|_| undecided, |_| false) {
            if self.box_level.is_some() {
                let containing = near_lanes & traversal.find_containing_lanes(node);
                accumulator.add_node(node, containing);
                (has_neighbor, near_lanes) = (has_neighbor | containing, near_lanes - containing);
            }
            match node.tile() {
                _ if near_lanes.is_empty() => {}
                Some(other) => {
                    traversal.compare(near_lanes, other, traversal.get_slots(other), &mut masks);
                    accumulator.add_pairs(traversal, other, &mut masks);
                    border_pairs.push(
                        simd,
                        other,
                        &masks.certain,
                        undecided - accumulator.get_core_mask(),
                    );
                    has_neighbor |= masks.certain.find_paired_lanes(simd, LaneMask::ALL);
                }
                None => traversal.descend(node, near_lanes),
            }
            undecided -= accumulator.get_core_mask();
            if undecided.is_empty() {
                break;
            }
        }
        let cores = (lanes - undecided) | accumulator.finalize_cores(traversal, undecided);
        (cores, has_neighbor)
    }
}
