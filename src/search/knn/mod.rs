//! Nearest-neighbor search: a traversal whose thresholds shrink as it finds nearer points.

mod exhaustive;

use fearless_simd::{f64x8, prelude::*};

use self::exhaustive::CandidateLists;
use super::candidates::{Candidate, CandidateList};
use super::distance_columns::DistanceColumns;
use super::rank::NeighborRank;
use super::thresholds::get_strict_threshold;
use super::{DistanceBounds, Search, Traversal};
use crate::index::bvh::Node;
use crate::index::config::SearchStrategy;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::{LANES, LaneMask, find_below, load_halves};

/// Up to this rank, a sorted list in vector registers is the fastest way to keep a bound.
const MAX_TOP_K: u64 = 32;
/// A search that finds this much weight per unit of rank has ties, or lanes that share few neighbors.
const MAX_WEIGHT_PER_RANK: u64 = 6;

/// An exhaustive search holds this many candidates for each query at once, or this many in all.
const MAX_UNBATCHED_RANK: u64 = 64;
const MIN_BATCH_CANDIDATES: u64 = 1 << 22;

/// The nearest neighbors that have been found for each lane of a query tile.
pub struct NearestNeighbors<'a> {
    rank: NeighborRank<'a>,
    query_tile: usize,
    /// Only a point nearer than this can change a lane's result.
    bounds: [f64; LANES],
    /// Each lane's smallest upper bounds in ascending order. Empty for weights or a large rank.
    top_k: Vec<[f64; LANES]>,
    /// Unused if `top_k` holds exact distances.
    lists: [CandidateList; LANES],
    uses_lists: bool,
    /// At a large rank with integer weights, a search collects these before it fills `lists`.
    columns: DistanceColumns,
    /// The total weight of `columns` at which `bounds` are next updated, or 0 once `lists` are filled.
    update_weight: u64,
    /// The weight of each lane's nearest neighbors that `lists` omit.
    omitted_weights: [u64; LANES],
}

impl<'a> NearestNeighbors<'a> {
    pub fn new(search: &Search, rank: NeighborRank<'a>) -> Self {
        let uses_top_k = rank.weights.is_none() && rank.min_samples <= MAX_TOP_K;
        Self {
            rank,
            query_tile: 0,
            bounds: [0.0; LANES],
            top_k: vec![[0.0; LANES]; if uses_top_k { rank.min_samples as usize } else { 0 }],
            lists: Default::default(),
            uses_lists: !(uses_top_k && search.is_exact()),
            columns: DistanceColumns::default(),
            update_weight: 0,
            omitted_weights: [0; LANES],
        }
    }

    /// Begin a search for `lanes` of `query_tile`, among points nearer than `bound`.
    #[inline(always)]
    pub fn reset(&mut self, query_tile: usize, lanes: LaneMask, bound: f64) {
        self.query_tile = query_tile;
        self.bounds = std::array::from_fn(|lane| if lanes.contains(lane) { bound } else { 0.0 });
        self.top_k.fill([f64::INFINITY; LANES]);
        if self.uses_lists {
            self.lists.iter_mut().for_each(CandidateList::clear);
        }
    }

    /// Search with `traversal`, which has the query tile loaded. Only nodes that `has_references`
    /// are visited, and in each tile only the slots of `get_slots`.
    #[inline(always)]
    pub fn search<S: Simd>(
        &mut self,
        simd: S,
        traversal: &mut Traversal,
        has_references: impl Fn(Node) -> bool,
        get_slots: impl Fn(usize) -> LaneMask,
    ) {
        let (search, mut distances) = (traversal.search(), DistanceBounds::default());
        if !keeps_all_candidates(search, self.rank) {
            self.columns.clear();
            self.update_weight = self.rank.min_samples;
        }
        traversal.set_thresholds(&self.get_thresholds());
        traversal.start_with_query_tile(find_below(simd, &[0.0; LANES], &self.bounds));
        let node_filter = |node| if has_references(node) { LaneMask::ALL } else { LaneMask::NONE };
        while let Some((tile, lanes)) = traversal.next_nearest_tile(node_filter) {
            let slots = traversal.get_slots(tile) & get_slots(tile);
            let found = traversal.bound_distances(lanes, tile, slots, &mut distances);
            if !found.is_empty() {
                self.push_slots(simd, search, tile, found, &distances);
                traversal.set_thresholds(&self.get_thresholds());
            }
        }
        if self.update_weight > 0 {
            self.fill_lists(Some(self.rank.min_samples));
        }
    }

    /// [`Self::reset`] and [`Self::search`] for `lanes` of `tile`, among all points of positive weight.
    fn search_all_references(&mut self, traversal: &mut Traversal, tile: usize, lanes: LaneMask) {
        self.reset(tile, lanes, f64::INFINITY);
        if lanes.is_empty() {
            return;
        }
        traversal.set_query_tile(tile);
        let rank = self.rank;
        vectorized!(simd => self.search(simd, traversal, |node| rank.has_weight(node), |_| LaneMask::ALL));
    }

    #[inline(always)]
    fn get_thresholds(&self) -> [f64; LANES] {
        std::array::from_fn(|lane| get_strict_threshold(self.bounds[lane]))
    }

    #[inline(always)]
    fn push_slots<S: Simd>(
        &mut self,
        simd: S,
        search: &Search,
        tile: usize,
        slots: LaneMask,
        distances: &DistanceBounds,
    ) {
        let start = search.references.layout.start(tile);
        let lower = if search.is_exact() { &distances.upper } else { &distances.lower };
        if self.update_weight == 0 {
            for slot in slots.iter() {
                self.push(simd, search, start + slot, &lower[slot], &distances.upper[slot]);
            }
            return;
        }
        for slot in slots.iter() {
            let lower = (!search.is_exact()).then_some(&lower[slot]);
            let weight = self.rank.get_weight_values().map(|weights| weights[start + slot] as u32);
            if weight != Some(0) {
                self.columns.push(start + slot, weight, lower, &distances.upper[slot]);
            }
        }
        if self.columns.get_total_weight() >= self.update_weight {
            self.update_bounds();
        }
    }

    fn update_bounds(&mut self) {
        let (rank, weight) = (self.rank.min_samples, self.columns.get_total_weight());
        vectorized!(simd => self.columns.tighten_bounds(simd, rank, &mut self.bounds));
        self.update_weight = weight + weight / 3;
        if weight > MAX_WEIGHT_PER_RANK * rank {
            self.fill_lists(None);
        }
    }

    /// Move `columns` to `lists`. With the `final_rank`, the search has ended.
    fn fill_lists(&mut self, final_rank: Option<u64>) {
        let push = |lane: usize, candidate| _ = self.lists[lane].push(candidate);
        self.omitted_weights = vectorized!(simd => {
            self.columns.extract_candidates(simd, final_rank, &self.bounds, push)
        });
        self.update_weight = 0;
    }

    /// Add the point at `sorted_index`, given bounds on its distance to each lane.
    #[inline(always)]
    fn push<S: Simd>(
        &mut self,
        simd: S,
        search: &Search,
        sorted_index: usize,
        lower: &[f64; LANES],
        upper: &[f64; LANES],
    ) {
        let mut lanes = LaneMask::NONE;
        if self.uses_lists {
            lanes = find_below(simd, lower, &self.bounds);
            if lanes.is_empty() || self.rank.get_weight(sorted_index) == 0.0 {
                return;
            }
        }
        self.insert_into_top_k(simd, upper);
        for lane in lanes.iter() {
            let (list, sorted_index) = (&mut self.lists[lane], sorted_index as u32);
            if list.push(Candidate { lower: lower[lane], upper: upper[lane], sorted_index }) {
                let query = search.layout().start(self.query_tile) + lane;
                self.bounds[lane] = list.compact(
                    search,
                    query,
                    self.rank,
                    self.bounds[lane],
                    !self.top_k.is_empty(),
                );
            }
        }
    }

    /// An insertion sort without branches.
    #[inline(always)]
    fn insert_into_top_k<S: Simd>(&mut self, simd: S, upper: &[f64; LANES]) {
        let mut carried = load_halves(simd, upper);
        let mut largest = [f64x8::splat(simd, f64::INFINITY); 2];
        for values in &mut self.top_k {
            for (half, values) in values.as_chunks_mut::<{ LANES / 2 }>().0.iter_mut().enumerate() {
                let previous = f64x8::from_slice(simd, values);
                (largest[half], carried[half]) =
                    (previous.min(carried[half]), previous.max(carried[half]));
                largest[half].store_slice(values);
            }
        }
        for (bounds, largest) in
            self.bounds.as_chunks_mut::<{ LANES / 2 }>().0.iter_mut().zip(largest)
        {
            largest.min(f64x8::from_slice(simd, bounds)).store_slice(bounds);
        }
    }

    /// After a search, the reduced distance of `lane` at `min_samples`, which is at most the
    /// search's rank. If it is not below the initial bound, any value that is not below that.
    #[inline(always)]
    pub fn find_exact_distance(&mut self, search: &Search, lane: usize, min_samples: u64) -> f64 {
        if !self.uses_lists {
            return self.top_k[min_samples as usize - 1][lane];
        }
        let query = search.layout().start(self.query_tile) + lane;
        let min_samples = min_samples - self.omitted_weights[lane];
        self.lists[lane].find_exact_distance(
            search,
            query,
            NeighborRank { min_samples, ..self.rank },
        )
    }

    /// After a search, the candidates of `lane`, and a reduced distance that no other point of
    /// positive weight is below. It requires [`keeps_all_candidates`].
    pub fn get_candidates(&mut self, lane: usize) -> (&mut [Candidate], f64) {
        (&mut self.lists[lane].candidates, self.bounds[lane])
    }
}

/// [`for_each_query_tile`] on the exhaustive driver, in batches whose candidates fit in memory.
fn scan_query_tiles<T: Send>(
    search: &Search,
    rank: NeighborRank,
    progress: ProgressShare,
    get_lanes: &(dyn Fn(usize) -> LaneMask + Sync),
    outputs: impl IntoIterator<Item = T>,
    consume: impl Fn(&mut T, usize, LaneMask, &mut NearestNeighbors) + Sync,
) {
    let layout = search.layout();
    let max_rank = MAX_UNBATCHED_RANK.max(MIN_BATCH_CANDIDATES / layout.rows.len().max(1) as u64);
    let batch_len = layout.tasks().count().div_ceil(rank.min_samples.div_ceil(max_rank) as usize);
    let mut tasks = layout.tasks().zip(outputs).peekable();
    while let Some(start) = tasks.peek().map(|(tiles, _)| tiles.start) {
        let batch: Vec<_> = tasks.by_ref().take(batch_len).collect();
        let tiles = start..batch[batch.len() - 1].0.end;
        let queries = tiles.clone().flat_map(|tile| {
            get_lanes(tile).iter().map(move |lane| (layout.start(tile) + lane) as u32)
        });
        let batch_progress = progress.scale(tiles.len() as f64 / layout.len() as f64);
        let lists = CandidateLists::find(
            search,
            rank,
            layout.span(tiles),
            &buffer::collect_all(queries),
            batch_progress,
        );
        parallel::for_each(batch, |(tiles, mut output)| {
            let mut neighbors = NearestNeighbors::new(search, rank);
            for tile in tiles {
                neighbors.query_tile = tile;
                for (lane, query) in layout.range(tile).enumerate() {
                    (neighbors.lists[lane], neighbors.bounds[lane]) = lists.take(query);
                }
                consume(&mut output, tile, get_lanes(tile), &mut neighbors);
            }
        });
    }
}

/// Whether a search at `rank` keeps the neighbors before that rank too.
pub fn keeps_all_candidates(search: &Search, rank: NeighborRank) -> bool {
    search.strategy() == SearchStrategy::Exhaustive
        || rank.estimate_point_count().is_none_or(|count| count <= MAX_TOP_K)
}

/// Find the neighbors of the lanes of `get_lanes` in every query tile, and pass each tile's to
/// `consume`, with the traversal's item of `outputs`.
pub fn for_each_query_tile<T: Send>(
    search: &Search,
    rank: NeighborRank,
    progress: ProgressShare,
    get_lanes: impl Fn(usize) -> LaneMask + Sync,
    outputs: impl IntoIterator<Item = T>,
    consume: impl Fn(&mut T, usize, LaneMask, &mut NearestNeighbors) + Sync,
) {
    if search.strategy() == SearchStrategy::Exhaustive {
        return scan_query_tiles(search, rank, progress, &get_lanes, outputs, consume);
    }
    search.for_each_tile_range(progress, outputs, |traversal, tiles, mut output| {
        let mut neighbors = NearestNeighbors::new(search, rank);
        for tile in tiles {
            let lanes = get_lanes(tile);
            neighbors.search_all_references(traversal, tile, lanes);
            consume(&mut output, tile, lanes, &mut neighbors);
        }
    });
}
