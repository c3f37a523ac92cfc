//! DBSCAN on the exhaustive driver, usually in one scan of the pairs.
//!
//! The scan counts neighbors on both sides, and unions a pair at once if both are known cores. Any
//! other pair is recorded. It adds to the count of a point that is not yet a core, so there are few.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::exhaustive_borders::find_border_labels;
use super::labels::assign_labels;
use super::row_labels::PackedClustering;
use super::{CORE_FLAG, NO_LABEL};
use crate::runtime::buffer;
use crate::runtime::parallel::{self, lock};
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::exhaustive::{BoundedPair, PairScan, PairVisitor, Role};
use crate::util::exact_sum::ExactSum;
use crate::util::union_find::UnionFind;
use crate::{Border, Params};

/// Pairs are recorded up to this many for each value of the input, which takes as much memory as
/// the input in `f32`. With more, the pairs are scanned again.
const MAX_PAIRS_PER_VALUE: f64 = 0.5;

/// `weights` are by row.
pub fn cluster(
    search: &Search,
    params: &Params,
    weights: Option<&[f64]>,
    progress: ProgressShare,
) -> PackedClustering {
    let (layout, points) = (search.layout(), search.queries);
    let [core_progress, union_progress, border_progress] = progress.split([0.9, 0.05, 0.05]);
    let mut parents = buffer::from_fn(layout.rows.len(), |point| point as u32);
    let sets =
        UnionFind { parents: AtomicU32::from_mut_slice(&mut parents), priorities: &layout.rows };
    let cores = CoreCounter::new(search, params, weights);
    let max_pair_count =
        (layout.rows.len() * points.embedded.columns()) as f64 * MAX_PAIRS_PER_VALUE;
    let scan = CoreScan {
        search,
        cores,
        sets,
        max_pair_count: max_pair_count as usize,
        pairs: Some(Vec::new()).into(),
    };
    PairScan::triangle(search, &layout.list_points(|_| true), core_progress).run(&scan);

    let (is_core, pairs) = (scan.cores.finish(), lock(&scan.pairs).take());
    if let Some(pairs) = &pairs {
        for_each_pair(pairs, |a, b| {
            if is_core[a] && is_core[b] {
                sets.union(a as u32, b as u32);
            }
        });
    } else {
        let cores = layout.list_points(|point| is_core[point]);
        PairScan::triangle(search, &cores, union_progress).run(&CoreUnions { search, sets });
    }
    drop(scan);
    let mut labels =
        buffer::from_fn(
            parents.len(),
            |point| if is_core[point] { parents[point] } else { NO_LABEL },
        );
    let cluster_count = assign_labels(layout, |_| true, &mut labels);

    let border_labels =
        label_borders(search, &labels, pairs.as_deref(), params.border, border_progress);
    let mut packed_labels = buffer::zeroed(points.embedded.rows());
    for (point, &row) in layout.rows.iter().enumerate() {
        packed_labels[row as usize] = if is_core[point] {
            labels[point] + 1
        } else {
            border_labels[point].wrapping_add(1) & !CORE_FLAG
        };
    }
    PackedClustering { packed_labels, cluster_count }
}

/// For each non-core, its label or [`NO_LABEL`]. `pairs` has all its neighbors, if it is given.
fn label_borders(
    search: &Search,
    core_labels: &[u32],
    pairs: Option<&[[u32; 2]]>,
    border: Border,
    progress: ProgressShare,
) -> Vec<u32> {
    let mut labels = buffer::from_fn(core_labels.len(), |_| NO_LABEL);
    if border == Border::Noise {
        return labels;
    }
    let is_non_core = |point: usize| core_labels[point] == NO_LABEL;
    let Some(pairs) = pairs else {
        return find_border_labels(search, core_labels, &is_non_core, border, progress);
    };
    let least_labels = &*AtomicU32::from_mut_slice(&mut labels);
    for_each_pair(pairs, |a, b| {
        least_labels[a].fetch_min(core_labels[b], Relaxed);
        least_labels[b].fetch_min(core_labels[a], Relaxed);
    });
    if border == Border::First {
        return labels;
    }
    let is_border = |point: usize| is_non_core(point) && labels[point] != NO_LABEL;
    find_border_labels(search, core_labels, &is_border, border, progress)
}

fn for_each_pair(pairs: &[[u32; 2]], visit: impl Fn(usize, usize) + Sync) {
    parallel::for_each(pairs.chunks(parallel::CHUNK), |pairs| {
        pairs.iter().for_each(|&[a, b]| visit(a as usize, b as usize));
    });
}

/// Each point's neighbors so far.
enum NeighborTotals {
    Counts(Vec<AtomicU32>),
    Weights { weights: Vec<f64>, sums: Vec<Mutex<ExactSum>>, has_negative: bool },
}

/// Recognizes the cores as their neighbors arrive. Arrays are by sorted index.
struct CoreCounter<'a> {
    min_samples: u64,
    totals: NeighborTotals,
    rows: &'a [u32],
    /// By row.
    may_be_core: Option<&'a [bool]>,
    is_known_core: Vec<AtomicBool>,
}

impl<'a> CoreCounter<'a> {
    fn new(search: &Search<'a>, params: &Params<'a>, weights: Option<&[f64]>) -> Self {
        let rows = &search.layout().rows;
        let totals = match weights.map(|weights| search.queries.sort_values(weights)) {
            None => NeighborTotals::Counts(buffer::zeroed(rows.len())),
            Some(weights) => NeighborTotals::Weights {
                sums: buffer::collect_exact(rows.iter().map(|_| Mutex::default())),
                has_negative: weights.iter().any(|&weight| weight < 0.0),
                weights,
            },
        };
        let (min_samples, may_be_core) = (params.min_samples, params.may_be_core);
        let counter = Self {
            min_samples,
            totals,
            rows,
            may_be_core,
            is_known_core: buffer::zeroed(rows.len()),
        };
        parallel::for_each(parallel::ranges(rows.len(), parallel::CHUNK), |points| {
            points.for_each(|point| counter.add_neighbor(point, point));
        });
        counter
    }

    fn is_known_core(&self, point: usize) -> bool {
        self.is_known_core[point].load(Relaxed)
    }

    fn is_eligible(&self, point: usize) -> bool {
        self.may_be_core.is_none_or(|mask| mask[self.rows[point] as usize])
    }

    fn add_neighbor(&self, point: usize, neighbor: usize) {
        if self.is_known_core(point) {
            return;
        }
        let is_sufficient = match &self.totals {
            NeighborTotals::Counts(counts) => {
                u64::from(counts[point].fetch_add(1, Relaxed)) + 1 >= self.min_samples
            }
            NeighborTotals::Weights { weights, sums, has_negative } => {
                let mut sum = lock(&sums[point]);
                sum.add(weights[neighbor]);
                !has_negative && sum.value() >= self.min_samples as f64
            }
        };
        if is_sufficient && self.is_eligible(point) {
            self.is_known_core[point].store(true, Relaxed);
        }
    }

    /// The cores, once all neighbors are added.
    fn finish(&self) -> Vec<bool> {
        buffer::from_fn(self.rows.len(), |point| match &self.totals {
            NeighborTotals::Counts(_) => self.is_known_core(point),
            NeighborTotals::Weights { sums, .. } => {
                self.is_eligible(point) && lock(&sums[point]).value() >= self.min_samples as f64
            }
        })
    }
}

/// The first scan, of all points.
struct CoreScan<'a> {
    search: &'a Search<'a>,
    cores: CoreCounter<'a>,
    sets: UnionFind<'a>,
    /// The pairs that were not unioned, or `None` once they exceed `max_pair_count`.
    pairs: Mutex<Option<Vec<[u32; 2]>>>,
    max_pair_count: usize,
}

impl PairVisitor for CoreScan<'_> {
    fn get_threshold(&self, _: usize) -> f64 {
        self.search.threshold
    }

    fn get_component(&self, point: usize, _: Role) -> u32 {
        self.sets.find(point as u32)
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        let mut deferred = Vec::with_capacity(pairs.len());
        for pair in pairs {
            let (a, b) = (pair.query as usize, pair.reference as usize);
            let are_cores = || self.cores.is_known_core(a) && self.cores.is_known_core(b);
            if are_cores() {
                union_neighbors(self.search, self.sets, pair);
            } else if pair.are_neighbors(self.search) {
                self.cores.add_neighbor(a, b);
                self.cores.add_neighbor(b, a);
                deferred.push([pair.query, pair.reference]);
            }
        }
        if !deferred.is_empty() {
            let mut recorded = lock(&self.pairs);
            recorded.take_if(|recorded| recorded.len() + deferred.len() > self.max_pair_count);
            if let Some(recorded) = &mut *recorded {
                buffer::reserve(recorded, deferred.len());
                recorded.extend(deferred);
            }
        }
    }
}

/// A second scan, of the cores.
struct CoreUnions<'a> {
    search: &'a Search<'a>,
    sets: UnionFind<'a>,
}

impl PairVisitor for CoreUnions<'_> {
    fn get_threshold(&self, _: usize) -> f64 {
        self.search.threshold
    }

    fn get_component(&self, point: usize, _: Role) -> u32 {
        self.sets.find(point as u32)
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        pairs.iter().for_each(|pair| union_neighbors(self.search, self.sets, pair));
    }
}

/// An uncertain pair of cores is verified only if it would merge two components.
fn union_neighbors(search: &Search, sets: UnionFind, pair: &BoundedPair) {
    let (a, b) = (sets.find(pair.query), sets.find(pair.reference));
    if a != b && pair.are_neighbors(search) {
        sets.union(a, b);
    }
}
