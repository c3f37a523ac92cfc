//! Phase 4: give a non-core the label of a neighboring core. Prediction is this phase on new points.

use fearless_simd::{prelude::*, u32x16};

use super::NO_LABEL;
use super::border_pairs::PairRecord;
use crate::Border;
use crate::index::bvh::Node;
use crate::index::layout::TileLayout;
use crate::index::points::IndexedPoints;
use crate::runtime::simd::vectorized;
use crate::search::knn::NearestNeighbors;
use crate::search::rank::NeighborRank;
use crate::search::{Search, TileComparison, Traversal};
use crate::util::mask::{LANES, LaneMask, PairMask};

/// The labels of the cores of an index.
pub struct LabeledCores {
    /// By sorted index, a label or [`NO_LABEL`], with [`LANES`] values of padding.
    pub labels: Vec<u32>,
    /// For each node, the least of them.
    min_labels: Vec<u32>,
}

impl LabeledCores {
    pub fn new(points: &IndexedPoints, labels: Vec<u32>) -> Self {
        let find_min =
            |tile| labels[points.layout.range(tile)].iter().copied().fold(NO_LABEL, u32::min);
        let min_labels = points.bvh.reduce_nodes(find_min, u32::min);
        Self { labels, min_labels }
    }

    pub fn create_labeler(&self, search: &Search, border: Border) -> BorderLabeler<'_> {
        let rank = NeighborRank { min_samples: 1, weights: None };
        let nearest = (border == Border::Nearest).then(|| NearestNeighbors::new(search, rank));
        BorderLabeler { cores: self, nearest }
    }

    /// For each lane, the least label among its neighbors in `records`.
    #[inline(always)]
    pub fn find_recorded_labels<S: Simd>(
        &self,
        simd: S,
        layout: &TileLayout,
        records: &[PairRecord],
    ) -> u32x16<S> {
        let mut best = u32x16::splat(simd, NO_LABEL);
        for record in records {
            best = self.include_pairs(
                simd,
                best,
                layout.start(record.tile as usize),
                &PairMask(record.pairs),
            );
        }
        best
    }

    /// Lower each lane of `best` to the labels of its `pairs` in the tile at the sorted index `start`.
    #[inline(always)]
    fn include_pairs<S: Simd>(
        &self,
        simd: S,
        mut best: u32x16<S>,
        start: usize,
        pairs: &PairMask,
    ) -> u32x16<S> {
        let (low, high) = pairs.to_simd(simd).widen();
        let slots = low.combine(high);
        for (slot, &label) in self.labels[start..][..LANES].iter().enumerate() {
            best = (slots & (1 << slot)).simd_eq(0).select(best, best.min(label));
        }
        best
    }

    /// The labels of a tile, and its cores.
    #[inline(always)]
    fn load_tile<S: Simd>(&self, simd: S, search: &Search, tile: usize) -> (u32x16<S>, LaneMask) {
        let layout = &search.references.layout;
        let labels = u32x16::from_slice(simd, &self.labels[layout.start(tile)..][..LANES]);
        (labels, layout.lanes(tile) & LaneMask::from_simd(labels.simd_ne(NO_LABEL)))
    }

    /// Set each lane's threshold to the distance of its nearest core. Returns the lanes that have
    /// one within the search's threshold.
    #[inline(always)]
    fn restrict_to_nearest<S: Simd>(
        &self,
        simd: S,
        traversal: &mut Traversal,
        nearest: &mut NearestNeighbors,
        lanes: LaneMask,
    ) -> LaneMask {
        let search = traversal.search();
        let has_cores = |node: Node| self.min_labels[node.index()] != NO_LABEL;
        nearest.reset(traversal.query_tile(), lanes, search.threshold.next_up());
        nearest.search(
            simd,
            traversal,
            has_cores,
            #[inline(always)]
            |tile| self.load_tile(simd, search, tile).1,
        );

        let mut thresholds = [-1.0; LANES];
        for lane in lanes.iter() {
            let reduced = nearest.find_exact_distance(search, lane, 1);
            if reduced <= search.threshold {
                thresholds[lane] = search.distance.find_max_equivalent_reduced(reduced);
            }
        }
        traversal.set_thresholds(&thresholds);
        lanes.filter(|lane| thresholds[lane] >= 0.0)
    }
}

/// Labels query tiles on one thread.
pub struct BorderLabeler<'a> {
    cores: &'a LabeledCores,
    /// Present under [`Border::Nearest`].
    nearest: Option<NearestNeighbors<'a>>,
}

impl BorderLabeler<'_> {
    /// For `lanes` of a query tile, the least label among the neighboring cores or, under
    /// [`Border::Nearest`], among the nearest of them.
    pub fn label_tile(
        &mut self,
        traversal: &mut Traversal,
        tile: usize,
        lanes: LaneMask,
    ) -> [u32; LANES] {
        vectorized!(simd => self.find_min_labels(simd, traversal, tile, lanes))
    }

    #[inline(always)]
    fn find_min_labels<S: Simd>(
        &mut self,
        simd: S,
        traversal: &mut Traversal,
        tile: usize,
        mut lanes: LaneMask,
    ) -> [u32; LANES] {
        let cores = self.cores;
        traversal.set_query_tile(tile);
        if let Some(nearest) = &mut self.nearest {
            lanes = cores.restrict_to_nearest(simd, traversal, nearest, lanes);
        }
        let mut best = u32x16::splat(simd, NO_LABEL);
        let mut masks = TileComparison::default();
        traversal.start_with_query_tile(lanes);
        while let Some((other, near_lanes)) = traversal.next_tile(
            #[inline(always)]
            |node| LaneMask::from_simd(best.simd_gt(cores.min_labels[node.index()])),
        ) {
            let (labels, core_slots) = cores.load_tile(simd, traversal.search(), other);
            traversal.compare(near_lanes, other, core_slots, &mut masks);
            traversal.refine_pairs(other, &mut masks, |lane, slot, certain| {
                labels[slot] < best[lane]
                    && certain.iter().all(|known| labels[slot] < labels[known])
            });
            let start = traversal.search().references.layout.start(other);
            best = cores.include_pairs(simd, best, start, &masks.certain);
        }
        best.to_array()
    }
}
