//! An optional pass before the phases that compares each pair of tiles once, where comparisons are
//! costly, and records which tiles the phases need to compare again.
//!
//! For wide rows it also counts neighbors on both sides and unions pairs of known cores at once. A
//! recorded pair then has a row that is not yet a known core, so dense neighborhoods record little.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, Ordering::Relaxed};

use fearless_simd::{prelude::*, u32x16};

use super::cores::CorePredicate;
use crate::index::layout::TileLayout;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel};
use crate::search::adjacency::{AllNeighbors, EdgeFinder, TileAdjacency, TileEdge, TraversalCost};
use crate::search::{Search, TileComparison, Traversal};
use crate::util::mask::{LANES, LaneMask};
use crate::util::union_find::UnionFind;

/// In fewer columns, nearly every tile that passes the box test holds a neighbor.
const MIN_COLUMNS: usize = 3;

#[derive(Default)]
pub struct Prepass {
    pub has_run: bool,
    /// `None` if the pass did not run or found too many edges.
    pub adjacency: Option<TileAdjacency>,
    known_cores: Option<KnownCores>,
}

impl Prepass {
    /// Run the pass if a sample shows that it saves time.
    pub fn run(search: &Search, predicate: &CorePredicate, progress: ProgressShare) -> Self {
        let (tile_count, column_count) = (search.layout().len(), search.queries.embedded.columns());
        if column_count < MIN_COLUMNS || tile_count == 0 {
            return Self::default();
        }
        // So many edges take less memory than the points do, or little at all.
        let max_degree = (48 + 5 * column_count).max((column_count << 15) / tile_count);
        let required_count = predicate.required_neighbor_count;
        if search.index.config.storage.is_quantized() && !predicate.has_negative_weights() {
            let cost = TraversalCost::estimate(
                search,
                (tile_count / 160).clamp(2, 8),
                required_count,
                256,
            );
            if 8 * cost.until_cores_known <= cost.total {
                return Self::default();
            }
            let known_cores = KnownCores::new(search.layout(), predicate);
            let adjacency = TileAdjacency::build(search, &known_cores, max_degree, progress);
            return Self { has_run: true, adjacency, known_cores: Some(known_cores) };
        }
        let (max_degree, sample_size) = (max_degree.min(1024), ((tile_count + 24) / 32).min(16));
        let cost = TraversalCost::estimate(search, sample_size, required_count, max_degree * 3 / 2);
        // The pass costs half a traversal, and the phases then compare each edge.
        let is_cheaper = 2 * cost.until_cores_known > cost.total + cost.degree;
        if !is_cheaper || cost.degree > sample_size * (max_degree * 3 / 4) {
            return Self::default();
        }
        let adjacency = TileAdjacency::build(search, &AllNeighbors, max_degree, progress);
        Self { has_run: true, adjacency, known_cores: None }
    }

    /// Whether the adjacency leaves no memory for other records of pairs. Its degree grows with the
    /// number of columns.
    pub fn has_large_adjacency(&self, search: &Search) -> bool {
        self.adjacency.is_some() && search.queries.embedded.columns() > MIN_COLUMNS
    }

    /// Cores of `tile` whose neighbors the adjacency may omit.
    #[inline(always)]
    pub fn get_known_cores(&self, tile: usize) -> LaneMask {
        self.known_cores.as_ref().map_or(LaneMask::NONE, |known| known.get_lanes(tile))
    }

    /// Repeat the unions of this pass in the forest of cores `parents`.
    pub fn apply_unions(&self, layout: &TileLayout, parents: &mut [u32]) {
        let Some(known) = &self.known_cores else { return };
        let sets =
            UnionFind { parents: AtomicU32::from_mut_slice(parents), priorities: &layout.rows };
        parallel::for_each(layout.tasks(), |tiles| {
            for sorted_index in layout.span(tiles) {
                let parent = known.parents[sorted_index].load(Relaxed);
                if parent as usize != sorted_index {
                    sets.union(sorted_index as u32, parent);
                }
            }
        });
    }
}

/// Points that are already known to be cores, and their components. Arrays are by sorted index.
struct KnownCores {
    /// Each weight in integer units, rounded down.
    units: Vec<u32>,
    required_units: u32,
    /// A lower bound on the units of each point's neighbors, until it reaches `required_units`.
    neighbor_units: Vec<AtomicU32>,
    eligible_lanes: Vec<LaneMask>,
    core_lanes: Vec<AtomicU16>,
    parents: Vec<AtomicU32>,
    /// For each tile, whether all its points are known to be cores of one component.
    is_single_component: Vec<AtomicBool>,
}

impl KnownCores {
    fn new(layout: &TileLayout, predicate: &CorePredicate) -> Self {
        let min_samples = predicate.min_samples as f64;
        // A power of two keeps whole weights exact, and sums by many threads far from overflow.
        let units_per_weight = 2f64.powi(16 - predicate.min_samples.ilog2() as i32);
        let point_count = layout.rows.len();
        let units = buffer::from_fn(point_count, |sorted_index| {
            (predicate.get_weight(sorted_index).min(min_samples) * units_per_weight) as u32
        });
        Self {
            required_units: (min_samples * units_per_weight).ceil() as u32,
            neighbor_units: buffer::from_fn(point_count, |sorted_index| units[sorted_index].into()),
            units,
            eligible_lanes: buffer::from_fn(layout.len(), |tile| {
                predicate.filter_eligible(tile, layout.lanes(tile))
            }),
            core_lanes: buffer::zeroed(layout.len()),
            parents: buffer::from_fn(point_count, |sorted_index| (sorted_index as u32).into()),
            is_single_component: buffer::zeroed(layout.len()),
        }
    }

    #[inline(always)]
    fn get_lanes(&self, tile: usize) -> LaneMask {
        LaneMask(self.core_lanes[tile].load(Relaxed))
    }

    /// Count `get_neighbors(lane)`, which are points of `other`, for each of `lanes` of `tile`.
    /// Returns the known cores of `tile`.
    #[inline(always)]
    fn count_neighbors(
        &self,
        layout: &TileLayout,
        (tile, other): (usize, usize),
        lanes: LaneMask,
        get_neighbors: impl Fn(usize) -> LaneMask,
    ) -> LaneMask {
        let cores = self.get_lanes(tile);
        let new_cores = ((lanes & self.eligible_lanes[tile]) - cores).filter(
            #[inline(always)]
            |lane| {
                let neighbors = get_neighbors(lane);
                let units =
                    neighbors.iter().map(|slot| self.units[layout.start(other) + slot]).sum();
                let previous =
                    self.neighbor_units[layout.start(tile) + lane].fetch_add(units, Relaxed);
                previous + units >= self.required_units
            },
        );
        if !new_cores.is_empty() {
            self.core_lanes[tile].fetch_or(new_cores.0, Relaxed);
        }
        cores | new_cores
    }

    /// Union the pairs among the known cores `lanes` and `slots`.
    #[inline(always)]
    fn union_cores<S: Simd>(
        &self,
        simd: S,
        traversal: &Traversal,
        (lanes, other, slots): (LaneMask, usize, LaneMask),
        masks: &TileComparison,
    ) {
        let layout = traversal.search().layout();
        let sets = UnionFind { parents: &self.parents, priorities: &layout.rows };
        let get_pairs = |lane: usize| {
            let uncertain =
                if masks.uncertain_lanes.contains(lane) { masks.uncertain.0[lane] } else { 0 };
            LaneMask(masks.certain.0[lane] | uncertain) & slots
        };
        let paired_slots =
            lanes.iter().fold(LaneMask::NONE, |paired, lane| paired | get_pairs(lane));
        let mut roots = [u32::MAX; LANES];
        for slot in paired_slots.iter() {
            roots[slot] = sets.find((layout.start(other) + slot) as u32);
        }
        let mut roots = u32x16::load_array_ref(simd, &roots);
        for lane in lanes.filter(|lane| !get_pairs(lane).is_empty()).iter() {
            let mut root = sets.find((layout.start(traversal.query_tile()) + lane) as u32);
            let mut pending = get_pairs(lane);
            while let Some(slot) = (pending & LaneMask::from_simd(roots.simd_ne(root))).first() {
                pending -= LaneMask::from_lane(slot);
                if LaneMask(masks.certain.0[lane]).contains(slot)
                    || traversal.verify_pair(lane, other, slot)
                {
                    let is_merged = roots.simd_eq(root) | roots.simd_eq(roots[slot]);
                    root = sets.union(root, roots[slot]).0;
                    roots = is_merged.select(u32x16::splat(simd, root), roots);
                }
            }
        }
        if (LaneMask::from_simd(roots.simd_eq(roots[0])) & paired_slots) == layout.lanes(other) {
            self.is_single_component[other].store(true, Relaxed);
        }
    }

    /// Whether both tiles are known to hold only cores of the same component.
    #[inline(always)]
    fn are_merged(&self, layout: &TileLayout, tile: usize, other: usize) -> bool {
        let sets = UnionFind { parents: &self.parents, priorities: &layout.rows };
        if !self.is_single_component[other].load(Relaxed)
            || self.get_lanes(tile) != layout.lanes(tile)
        {
            return false;
        }
        let root = sets.find(layout.start(other) as u32);
        layout.range(tile).all(|sorted_index| sets.find(sorted_index as u32) == root)
    }
}

impl EdgeFinder for KnownCores {
    #[inline(always)]
    fn find_edge<S: Simd>(
        &self,
        simd: S,
        traversal: &Traversal,
        other: usize,
        lanes: LaneMask,
        masks: &mut TileComparison,
    ) -> TileEdge {
        let (layout, tile) = (traversal.search().layout(), traversal.query_tile());
        let no_edge =
            TileEdge { other: other as u32, lanes: LaneMask::NONE, slots: LaneMask::NONE };
        if self.are_merged(layout, tile, other) {
            return no_edge;
        }
        traversal.compare(lanes, other, traversal.get_slots(other), masks);
        if (masks.certain.find_paired_lanes(simd, LaneMask::ALL) | masks.uncertain_lanes).is_empty()
        {
            return no_edge;
        }
        // An uncertain pair of known cores is verified only if it would merge two components.
        let (core_lanes, core_slots) = (self.get_lanes(tile), self.get_lanes(other));
        traversal.refine_pairs(other, masks, |lane, slot, _| {
            !(core_lanes.contains(lane) && core_slots.contains(slot))
        });

        let pairs = masks.certain;
        let (lanes, slots) = (
            pairs.find_paired_lanes(simd, LaneMask::ALL),
            pairs.find_paired_slots(simd, LaneMask::ALL),
        );
        let core_lanes =
            self.count_neighbors(layout, (tile, other), lanes, |lane| LaneMask(pairs.0[lane]));
        let core_slots = self.count_neighbors(
            layout,
            (other, tile),
            slots,
            #[inline(always)]
            |slot| pairs.find_paired_lanes(simd, LaneMask::from_lane(slot)),
        );
        self.union_cores(simd, traversal, (core_lanes, other, core_slots), masks);
        let (undecided_lanes, undecided_slots) = (lanes - core_lanes, slots - core_slots);
        TileEdge {
            lanes: undecided_lanes | pairs.find_paired_lanes(simd, undecided_slots),
            slots: undecided_slots | pairs.find_paired_slots(simd, undecided_lanes),
            ..no_edge
        }
    }
}
