//! The two ways to reach `min_samples`: by counting neighbors, and by summing their weights.

use std::sync::OnceLock;

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x16};

use crate::index::bvh::Node;
use crate::index::points::IndexedPoints;
use crate::runtime::{buffer, parallel};
use crate::search::{TileComparison, Traversal};
use crate::util::exact_sum::ExactSum;
use crate::util::mask::{LANES, LaneMask};

/// Accumulates the neighbors of each lane of a query tile.
pub trait NeighborAccumulator {
    /// Add the neighbors in `tile`, verifying the uncertain pairs that matter.
    fn add_pairs(&mut self, traversal: &Traversal, tile: usize, masks: &mut TileComparison);
    /// Add all points of `node` to `lanes`.
    fn add_node(&mut self, node: Node, lanes: LaneMask);
    /// The lanes that are cores whatever else is added.
    fn get_core_mask(&self) -> LaneMask;
    /// The cores among `lanes`, which have all their neighbors and were never in the core mask.
    fn finalize_cores(&self, traversal: &mut Traversal, lanes: LaneMask) -> LaneMask;
}

pub struct CountAccumulator<'a, S: Simd> {
    simd: S,
    points: &'a IndexedPoints<'a>,
    counts: u32x16<S>,
    min_samples: u32,
}

impl<'a, S: Simd> CountAccumulator<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, points: &'a IndexedPoints, min_samples: u64) -> Self {
        let min_samples = min_samples.try_into().unwrap_or(u32::MAX);
        Self { simd, points, counts: u32x16::splat(simd, 0), min_samples }
    }
}

impl<S: Simd> NeighborAccumulator for CountAccumulator<'_, S> {
    #[inline(always)]
    fn add_pairs(&mut self, traversal: &Traversal, tile: usize, masks: &mut TileComparison) {
        if !masks.uncertain_lanes.is_empty() {
            let (counts, min_samples) = (self.counts.to_array(), self.min_samples);
            traversal.refine_pairs(tile, masks, |lane, _, certain| {
                counts[lane] + certain.0.count_ones() < min_samples
            });
        }
        let (low, high) = masks.certain.to_simd(self.simd).count_ones().widen();
        self.counts += low.combine(high);
    }

    #[inline(always)]
    fn add_node(&mut self, node: Node, lanes: LaneMask) {
        let point_count = self.points.layout.span(self.points.bvh.tiles(node)).len() as u32;
        self.counts = lanes.to_simd(self.simd).select(self.counts + point_count, self.counts);
    }

    #[inline(always)]
    fn get_core_mask(&self) -> LaneMask {
        LaneMask::from_simd(self.counts.simd_ge(self.min_samples))
    }

    #[inline(always)]
    fn finalize_cores(&self, _: &mut Traversal, _: LaneMask) -> LaneMask {
        LaneMask::NONE
    }
}

/// The weights by sorted index, and their sums by node.
pub struct SortedWeights<'a> {
    pub values: Vec<f64>,
    pub has_negative: bool,
    points: &'a IndexedPoints<'a>,
    /// For each node, the sum of the weights and of their magnitudes.
    node_sums: Vec<[f64; 2]>,
    /// The sum of each node's weights without rounding, computed on demand.
    exact_node_sums: OnceLock<Vec<OnceLock<ExactSum>>>,
    min_samples: f64,
    /// A bound on the error of any sum, relative to the sum of the magnitudes.
    relative_error: f64,
    magnitude_sum: f64,
}

impl<'a> SortedWeights<'a> {
    pub fn new(points: &'a IndexedPoints, weights: &[f64], min_samples: u64) -> Self {
        let values = points.sort_values(weights);
        let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
        let sum_tile = |tile| {
            let weights = values[points.layout.range(tile)].iter();
            weights.fold([0.0; 2], |sums, &weight| add(sums, [weight, weight.abs()]))
        };
        let node_sums = points.bvh.reduce_nodes(sum_tile, add);
        let magnitude_sum: f64 =
            points.bvh.roots.iter().map(|root| node_sums[root.index()][1]).sum();

        let has_weight = |test: fn(f64) -> bool| {
            let test_chunk = |chunk: &[f64]| chunk.iter().any(|&weight| test(weight));
            parallel::map(values.chunks(parallel::get_chunk_len()), test_chunk).contains(&true)
        };
        let has_negative = has_weight(|weight| weight < 0.0);
        // Multiples of 1/1024, which include counts, halves and quarters, add without rounding.
        let is_exact = magnitude_sum < 2e12
            && !has_weight(|weight| (weight * 1024.0) as i64 as f64 != weight * 1024.0);
        let relative_error = if is_exact { 0.0 } else { (values.len() + 2) as f64 * f64::EPSILON };
        Self {
            values,
            has_negative,
            points,
            node_sums,
            exact_node_sums: OnceLock::new(),
            min_samples: min_samples as f64,
            relative_error,
            magnitude_sum,
        }
    }

    #[inline(always)]
    fn get_tile_weights(&self, tile: usize) -> &[f64] {
        &self.values[self.points.layout.range(tile)]
    }

    fn get_exact_sum(&self, node: Node) -> &ExactSum {
        let create_cells = || buffer::collect_exact(self.node_sums.iter().map(|_| OnceLock::new()));
        self.exact_node_sums.get_or_init(create_cells)[node.index()].get_or_init(|| {
            if let Some(tile) = node.tile() {
                return self.get_tile_weights(tile).iter().copied().collect();
            }
            let mut sum = ExactSum::default();
            for child in self.points.bvh.children(node) {
                sum.include(self.get_exact_sum(child));
            }
            sum
        })
    }

    /// About how many neighbors it takes to recognize a core.
    pub fn estimate_required_count(&self) -> f64 {
        let point_count = self.values.len() as f64;
        if self.has_negative {
            point_count
        } else {
            self.min_samples * point_count / self.magnitude_sum
        }
    }
}

pub struct WeightAccumulator<'a, S: Simd> {
    simd: S,
    weights: &'a SortedWeights<'a>,
    /// For each half of the lanes, the sum of the weights and of their magnitudes.
    sums: [[f64x8<S>; 2]; 2],
}

impl<'a, S: Simd> WeightAccumulator<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, weights: &'a SortedWeights) -> Self {
        Self { simd, weights, sums: [[f64x8::splat(simd, 0.0); 2]; 2] }
    }

    #[inline(always)]
    fn add_terms(&mut self, lanes: LaneMask, terms: [f64; 2]) {
        for (sums, bits) in self.sums.iter_mut().zip(lanes.0.to_le_bytes()) {
            let mask = mask64x8::from_bitmask(self.simd, bits.into());
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum = mask.select(*sum + term, *sum);
            }
        }
    }

    /// The lanes whose sum reaches `min_samples` after adding `sign` times its error bound.
    #[inline(always)]
    fn find_sufficient(&self, sign: f64) -> LaneMask {
        let mut bytes = [0; 2];
        for (byte, &[sum, magnitude]) in bytes.iter_mut().zip(&self.sums) {
            let corrected = sum + magnitude * (sign * self.weights.relative_error);
            *byte = corrected.simd_ge(self.weights.min_samples).to_bitmask() as u8;
        }
        LaneMask(u16::from_le_bytes(bytes))
    }

    /// The cores among `lanes`, by a second traversal that sums without rounding.
    fn find_cores_exactly(&self, traversal: &mut Traversal, lanes: LaneMask) -> LaneMask {
        let mut sums: [ExactSum; LANES] = Default::default();
        let mut masks = TileComparison::default();
        traversal.start_with_query_tile(lanes);
        while let Some((node, near_lanes)) = traversal.next_node(|_| lanes, |_| false) {
            let containing = near_lanes & traversal.find_containing_lanes(node);
            containing.iter().for_each(|lane| sums[lane].include(self.weights.get_exact_sum(node)));
            let near_lanes = near_lanes - containing;
            let Some(tile) = node.tile() else {
                traversal.descend(node, near_lanes);
                continue;
            };
            traversal.compare_exactly(near_lanes, tile, traversal.get_slots(tile), &mut masks);
            for lane in near_lanes.iter() {
                let slots = LaneMask(masks.certain.0[lane]);
                if slots == traversal.get_slots(tile) {
                    sums[lane].include(self.weights.get_exact_sum(node));
                } else {
                    let weights = self.weights.get_tile_weights(tile);
                    slots.iter().for_each(|slot| sums[lane].add(weights[slot]));
                }
            }
        }
        lanes.filter(|lane| sums[lane].value() >= self.weights.min_samples)
    }
}

impl<S: Simd> NeighborAccumulator for WeightAccumulator<'_, S> {
    #[inline(always)]
    fn add_pairs(&mut self, traversal: &Traversal, tile: usize, masks: &mut TileComparison) {
        traversal.refine_pairs(tile, masks, |_, _, _| true);
        let weights = self.weights.get_tile_weights(tile);
        for slot in masks.certain.find_paired_slots(self.simd, LaneMask::ALL).iter() {
            let lanes = masks.certain.find_paired_lanes(self.simd, LaneMask::from_lane(slot));
            self.add_terms(lanes, [weights[slot], weights[slot].abs()]);
        }
    }

    #[inline(always)]
    fn add_node(&mut self, node: Node, lanes: LaneMask) {
        self.add_terms(lanes, self.weights.node_sums[node.index()]);
    }

    #[inline(always)]
    fn get_core_mask(&self) -> LaneMask {
        if self.weights.has_negative { LaneMask::NONE } else { self.find_sufficient(-1.0) }
    }

    #[inline(always)]
    fn finalize_cores(&self, traversal: &mut Traversal, lanes: LaneMask) -> LaneMask {
        let certain = lanes & self.find_sufficient(-1.0);
        let uncertain = (lanes & self.find_sufficient(1.0)) - certain;
        if uncertain.is_empty() {
            certain
        } else {
            certain | self.find_cores_exactly(traversal, uncertain)
        }
    }
}
