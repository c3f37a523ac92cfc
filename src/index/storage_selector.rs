//! Choosing, from a sample of the rows, what an index stores of them.

use ndarray::{Array2, s};

use super::cost_model::{PairSample, PrefixPlanner, estimate_spacing, is_f32_too_coarse};
use super::groups::GroupPartition;
use super::storage::approximate::{self, AffineTransform};
use super::storage::pca::{PrincipalDirections, compute_principal_directions};
use super::storage::prefixes::{PrefixEncoder, get_checkpoint_step};
use super::storage::projected_box::BOX_AXES;
use super::storage::tiles::MAX_PROJECTED_BOX_AXES;
use super::storage::{MAX_ROTATED_COLUMNS, StorageKind, quantized};
use super::{Algorithm, IndexOptions};
use crate::metric::distance::Formula;
use crate::metric::embedding::EmbeddedPoints;
use crate::metric::norm::Norm;
use crate::metric::predicate::NeighborPredicate;
use crate::runtime::parallel;
use crate::runtime::simd::has_fast_dot_product;
use crate::util::sampling::sample_indices;

/// Up to this many rows, brute force is faster than sorting.
pub const MAX_BRUTE_FORCE_ROWS: usize = 64;
/// With fewer rows, comparing them all is faster than finding their principal directions.
const MIN_ROTATED_ROWS: usize = 3000;
/// For fewer queries, comparing them all is faster than sorting the rows.
const MIN_SORTED_QUERIES: usize = 256;
const MIN_QUANTIZED_ROWS: usize = 200;
const MIN_QUANTIZED_COLUMNS: usize = 24;
/// A scan loads whole tiles of one group, which smaller groups would waste.
const MIN_QUANTIZED_GROUP_SIZE: usize = 32;
/// Principal directions are found this many at a time, until more would not pay.
const DIRECTION_BATCH_LEN: usize = 32;
/// Finding a direction costs as much for each training row as projecting this many rows onto it.
const TRAINING_COST: usize = 16;
/// So many columns cost little to store, and serve the queries with the largest thresholds.
const MIN_COLUMN_PREFIX_LEN: usize = 64;
/// Directions must show this many times the variance of as many columns to be worth more batches.
const MIN_VARIANCE_GAIN: f32 = 1.25;
/// The mean cost of a pair in a scan whose boxes prune nearly everything, in the cost model's unit.
const MIN_SCAN_COST: f32 = 6.0;
/// Of 16 sampled pairs, this many at one distance indicate a categorical column.
const MIN_TIED_PAIRS: usize = 4;

/// Draws samples of the rows to index.
pub struct StorageSelector<'a> {
    pub embedded: &'a EmbeddedPoints<'a>,
    pub partition: &'a GroupPartition,
    pub predicate: &'a NeighborPredicate,
    pub options: &'a IndexOptions<'a>,
}

impl StorageSelector<'_> {
    /// The fastest approximate storage that leaves few pairs undecided, if there is one.
    pub fn choose_storage(&self) -> Option<StorageKind> {
        let Self { embedded, partition, predicate, .. } = *self;
        let rows: Vec<usize> = self.sample_rows(31).collect();
        if self.has_chebyshev_ties(&rows) {
            return None;
        }
        let transform =
            AffineTransform::new(embedded, &rows, predicate.search_radius.unwrap_or(0.0))?;
        let radius = predicate.search_radius.map(|radius| (radius * transform.scale) as f32);
        if self.may_scan()
            && let Some(encoder) = self.plan_scan(&transform, radius)
        {
            return Some(StorageKind::Quantized { transform, encoder });
        }

        // A set of outliers that this sample misses has only O(n) pairs.
        let centered = self.center_sample(&transform, partition.len().isqrt().max(31));
        let typical_radius = radius.unwrap_or_else(|| estimate_spacing(centered.view()));
        if is_f32_too_coarse(centered.view(), typical_radius) {
            return None;
        }
        let column_count = embedded.columns();
        if column_count <= MAX_PROJECTED_BOX_AXES || !self.has_rows(MIN_ROTATED_ROWS) {
            return Some(StorageKind::Centered { transform, sort_basis: None });
        }
        let may_rotate = self.is_euclidean() && column_count <= MAX_ROTATED_COLUMNS;
        let centered = self.center_sample(&transform, if may_rotate { 512 } else { 256 });
        if may_rotate {
            let basis = compute_principal_directions(centered.view(), column_count);
            let subsample = centered.slice(s![..;centered.nrows().div_ceil(96), ..]);
            let projected = approximate::project(subsample, basis.view());
            if !is_f32_too_coarse(projected.view(), typical_radius) {
                return Some(StorageKind::Rotated { transform, basis });
            }
        }
        let sort_basis = compute_principal_directions(centered.view(), MAX_PROJECTED_BOX_AXES);
        Some(StorageKind::Centered { transform, sort_basis: Some(sort_basis) })
    }

    /// Whether a nearest-neighbor search under Chebyshev finds one distance between many pairs of
    /// `rows`, as a categorical column causes. Only exact boxes prune points that tie with a bound.
    fn has_chebyshev_ties(&self, rows: &[usize]) -> bool {
        let distance = self.predicate.distance;
        if distance.formula != Formula::Norm(Norm::LInf) || self.predicate.search_radius.is_some() {
            return false;
        }
        let mut distances: Vec<f64> = (rows.iter().zip(&rows[rows.len() / 2..]))
            .map(|(&a, &b)| distance.compute_reduced((self.embedded, a), (self.embedded, b)))
            .collect();
        distances.sort_unstable_by(f64::total_cmp);
        distances.chunk_by(f64::eq).any(|run| run[0] > 0.0 && run.len() >= MIN_TIED_PAIRS)
    }

    fn sample_rows(&self, size: usize) -> impl ExactSizeIterator<Item = usize> {
        sample_indices(self.partition.len(), size).map(|index| self.partition.row(index))
    }

    fn center_sample(&self, transform: &AffineTransform, size: usize) -> Array2<f32> {
        transform.center_rows(self.embedded, self.sample_rows(size))
    }

    fn is_euclidean(&self) -> bool {
        self.predicate.distance.kernel_norm(true) == Norm::SquaredL2
    }

    /// An algorithm that is requested by name uses every stage, even on few rows.
    fn has_rows(&self, min_count: usize) -> bool {
        let is_requested = matches!(self.options.algorithm, Algorithm::Tree | Algorithm::Brute);
        self.partition.len() >= if is_requested { MAX_BRUTE_FORCE_ROWS } else { min_count }
    }

    fn may_scan(&self) -> bool {
        let (row_count, column_count) = (self.partition.len(), self.embedded.columns());
        let is_worthwhile = match self.options.algorithm {
            Algorithm::Queue => false,
            Algorithm::Brute => row_count > 1,
            _ => {
                column_count >= MIN_QUANTIZED_COLUMNS
                    && self.has_rows(MIN_QUANTIZED_ROWS)
                    && row_count >= MIN_QUANTIZED_GROUP_SIZE * self.partition.list.len()
                    && has_fast_dot_product()
            }
        };
        is_worthwhile && self.is_euclidean() && column_count <= quantized::MAX_COLUMNS
    }

    /// The encoder of the cheapest exhaustive search, unless a pruned one is cheaper still.
    fn plan_scan(&self, transform: &AffineTransform, radius: Option<f32>) -> Option<PrefixEncoder> {
        let (row_count, column_count) = (self.partition.len(), self.embedded.columns());
        let centered = self.center_sample(transform, row_count.isqrt().clamp(16, 192));
        let neighbor_count = self.options.merge_rule.map_or(1, |rule| rule.min_samples);
        let mut sample =
            PairSample::new(centered.view(), radius, neighbor_count as f32 / row_count as f32);
        sample.limit_radius(
            (self.predicate.distance.to_length(self.predicate.threshold) * transform.scale) as f32,
        );
        let training_len = (self.count_pairs().sqrt() as usize / 12).clamp(192, 8192);
        let pairs_per_direction = self.count_pairs()
            / (row_count + self.options.query_count.unwrap_or(0) + TRAINING_COST * training_len)
                as f32;
        let mut columns = PrefixPlanner::new(&sample, false, pairs_per_direction);
        let step = get_checkpoint_step(column_count).max(BOX_AXES);
        while columns.column_count < MIN_COLUMN_PREFIX_LEN.min(column_count)
            || columns.may_improve(step, f32::INFINITY)
        {
            let start = columns.column_count;
            columns.extend(centered.slice(s![.., start..column_count.min(start + step)]));
        }
        let mut projections = PrefixPlanner::new(&sample, true, pairs_per_direction);
        let is_sorted = self.has_rows(MIN_ROTATED_ROWS)
            && self.options.query_count.is_none_or(|count| count >= MIN_SORTED_QUERIES);
        if !is_sorted && !projections.may_improve(2 * DIRECTION_BATCH_LEN, columns.get_cost() / 2.0)
        {
            return Some(PrefixEncoder::new(
                columns.get_plan(),
                Array2::zeros((0, column_count)).view(),
            ));
        }

        let training_rows = self.center_sample(transform, training_len);
        let mut directions =
            PrincipalDirections::new(training_rows.view(), if training_len > 1024 { 2 } else { 1 });
        let column_variance = columns.get_mean_square() / columns.column_count as f32;
        loop {
            let batch =
                directions.extend(DIRECTION_BATCH_LEN.min(column_count - projections.column_count));
            let projected = approximate::project(centered.view(), batch.view());
            if projections.column_count == 0
                && self.options.algorithm != Algorithm::Brute
                && sample.estimate_pruned_cost(projected.view())
                    < MIN_SCAN_COST + sample.estimate_verification_cost()
            {
                return None;
            }
            for axes in parallel::ranges(batch.nrows(), BOX_AXES) {
                projections.extend(projected.slice(s![.., axes]));
            }
            let variance = projections.get_mean_square() / projections.column_count as f32;
            if !projections.may_improve(DIRECTION_BATCH_LEN * 3 / 4, columns.get_cost())
                || variance < MIN_VARIANCE_GAIN * column_variance
            {
                break;
            }
        }
        let plan = if projections.get_cost() < columns.get_cost() {
            projections.get_plan()
        } else {
            columns.get_plan()
        };
        let used_count = if plan.is_projected { plan.column_count() } else { BOX_AXES };
        Some(PrefixEncoder::new(
            plan,
            directions.basis.slice(s![..used_count.min(directions.basis.nrows()), ..]),
        ))
    }

    /// The number of pairs that a scan compares.
    fn count_pairs(&self) -> f32 {
        let row_count = self.partition.len() as f32;
        let sizes = self.partition.list.iter().map(|group| group.range.len() as f32);
        let mean_group_size = sizes.map(|size| size * size).sum::<f32>() / row_count;
        mean_group_size * self.options.query_count.map_or(row_count / 2.0, |count| count as f32)
    }
}
