//! Choosing, from a sample of the data, how to sort the points and what to store of them.

use ndarray::{Array2, s};

use super::cost_model::{estimate_spacing, is_f32_too_coarse, plan_quantization};
use super::grid::{self, Grid};
use super::groups::GroupPartition;
use super::storage::approximate::{self, AffineTransform};
use super::storage::pca;
use super::storage::quantized::{self, Quantizer};
use super::storage::tiles::{MAX_PROJECTED_BOX_AXES, TileShape};
use super::{Algorithm, IndexOptions, MAX_QUERY_ROWS};
use crate::data::points::Points;
use crate::metric::distance::Formula;
use crate::metric::embedding::EmbeddedPoints;
use crate::metric::norm::Norm;
use crate::metric::predicate::NeighborPredicate;
use crate::runtime::simd::has_fast_dot_product;
use crate::util::sampling::sample_indices;

/// Up to this many rows, brute force is faster than sorting.
const MAX_BRUTE_FORCE_ROWS: usize = 64;
/// With fewer rows, comparing them all is faster than finding their principal directions.
const MIN_ROTATED_ROWS: usize = 3000;
const MIN_QUANTIZED_ROWS: usize = 800;
/// With more columns, a full rotation costs more than it saves.
const MAX_ROTATED_COLUMNS: usize = 128;
const MIN_QUANTIZED_COLUMNS: usize = 24;
/// Quantized tiles are padded to full size, which smaller groups would waste.
const MIN_QUANTIZED_GROUP_SIZE: usize = 64;

/// How the points are sorted.
pub enum IndexKind {
    Grid(Grid),
    Tree,
    /// Input order, so that every pair of tiles is a candidate.
    Brute,
}

/// What the tiles store. A basis holds principal directions, one in each row.
pub enum StorageKind {
    /// The coordinates in `f64`.
    Exact,
    /// Centered coordinates in `f32`, sorted along `sort_basis` if there is one.
    Centered { transform: AffineTransform, sort_basis: Option<Array2<f32>> },
    /// Coordinates in `f32` along a complete basis, so that boxes prune and sums end early.
    Rotated { transform: AffineTransform, basis: Array2<f32> },
    /// Centered coordinates in `i8`, with boxes along the leading principal directions.
    Quantized {
        transform: AffineTransform,
        basis: Array2<f32>,
        quantizer: Quantizer,
        do_boxes_prune: bool,
    },
}

/// Everything that decides the speed, and nothing that decides the answer.
pub struct IndexConfig {
    pub kind: IndexKind,
    pub storage: StorageKind,
    /// The norm that the kernel computes.
    pub norm: Norm,
}

/// Whether the kernel is sure to compute the reference distance itself.
pub fn has_exact_filter(embedded: &EmbeddedPoints, predicate: &NeighborPredicate) -> bool {
    embedded.columns() <= grid::MAX_COLUMNS
        && matches!(predicate.distance.formula, Formula::Norm(_))
}

/// Up to this many columns, `f64` tiles are faster than `f32` tiles and their verification. A
/// nearest-neighbor search verifies more pairs than a search within a radius.
fn get_max_exact_columns(predicate: &NeighborPredicate) -> usize {
    let is_norm = matches!(predicate.distance.formula, Formula::Norm(_));
    if is_norm && predicate.search_radius.is_none() { 10 } else { grid::MAX_COLUMNS }
}

impl IndexConfig {
    pub fn choose(
        embedded: &EmbeddedPoints,
        partition: &GroupPartition,
        predicate: &NeighborPredicate,
        options: &IndexOptions,
    ) -> Self {
        let row_count = partition.len();
        let is_tiny = options.algorithm == Algorithm::Auto && row_count <= MAX_BRUTE_FORCE_ROWS;
        let key_capacity =
            embedded.rows().max(if options.is_self_join { 0 } else { MAX_QUERY_ROWS });
        let kind = match options.algorithm {
            Algorithm::Brute => IndexKind::Brute,
            _ if is_tiny => IndexKind::Brute,
            Algorithm::Tree => IndexKind::Tree,
            _ => predicate
                .search_radius
                .and_then(|radius| Grid::new(embedded, partition, radius, key_capacity))
                .map_or(IndexKind::Tree, IndexKind::Grid),
        };
        // Centering and rotation do not preserve periods.
        let needs_exact_storage =
            embedded.is_periodic() || embedded.columns() <= get_max_exact_columns(predicate);
        let selector =
            StorageSelector { embedded, partition, predicate, algorithm: options.algorithm };
        let approximate =
            (!needs_exact_storage && !is_tiny && row_count > 0).then(|| selector.choose_storage());
        let storage = approximate.flatten().unwrap_or(StorageKind::Exact);
        let norm = predicate.distance.kernel_norm(!matches!(storage, StorageKind::Exact));
        Self { kind, storage, norm }
    }
}

impl StorageKind {
    /// The shape of the floating-point tiles.
    pub fn get_tile_shape(&self, column_count: usize) -> TileShape {
        let (axis_count, box_axis_count) = (column_count, column_count);
        match self {
            Self::Exact => TileShape { axis_count, box_axis_count, width: column_count },
            Self::Centered { .. } => {
                TileShape { axis_count, box_axis_count, width: axis_count + 1 }
            }
            Self::Rotated { basis, .. } | Self::Quantized { basis, .. } => {
                TileShape::projected(basis.nrows())
            }
        }
    }

    /// The coordinates along the principal directions, if this kind has any.
    pub fn project(&self, embedded: &EmbeddedPoints) -> Option<Points<'static>> {
        match self {
            Self::Exact | Self::Centered { sort_basis: None, .. } => None,
            Self::Centered { transform, sort_basis: Some(basis) }
            | Self::Rotated { transform, basis }
            | Self::Quantized { transform, basis, .. } => {
                Some(transform.project(embedded, basis.view()))
            }
        }
    }

    pub fn is_quantized(&self) -> bool {
        matches!(self, Self::Quantized { .. })
    }

    /// Whether box tests tell too little to be worth ordering a search by.
    pub fn has_weak_boxes(&self) -> bool {
        match self {
            Self::Centered { sort_basis: Some(basis), .. } => basis.ncols() > MAX_ROTATED_COLUMNS,
            Self::Quantized { do_boxes_prune, .. } => !do_boxes_prune,
            _ => false,
        }
    }
}

/// Draws samples of the rows to index.
struct StorageSelector<'a> {
    embedded: &'a EmbeddedPoints<'a>,
    partition: &'a GroupPartition,
    predicate: &'a NeighborPredicate,
    algorithm: Algorithm,
}

impl StorageSelector<'_> {
    fn sample_rows(&self, size: usize) -> impl ExactSizeIterator<Item = usize> {
        sample_indices(self.partition.len(), size).map(|index| self.partition.row(index))
    }

    /// The fastest approximate storage that leaves few pairs undecided, if there is one.
    fn choose_storage(&self) -> Option<StorageKind> {
        let Self { embedded, partition, predicate, .. } = *self;
        let (row_count, column_count) = (partition.len(), embedded.columns());
        let rows: Vec<usize> = self.sample_rows(31).collect();
        let transform =
            AffineTransform::new(embedded, &rows, predicate.search_radius.unwrap_or(0.0))?;
        let radius = predicate.search_radius.map(|radius| (radius * transform.scale) as f32);
        // A set of outliers that this sample misses has only O(n) pairs.
        let centered = transform.center_rows(embedded, self.sample_rows(row_count.isqrt().max(31)));
        let typical_radius = radius.unwrap_or_else(|| estimate_spacing(centered.view()));
        let is_too_coarse = is_f32_too_coarse(centered.view(), typical_radius);
        // An algorithm that is requested by name uses every stage, even on few rows.
        let is_requested = matches!(self.algorithm, Algorithm::Tree | Algorithm::Brute);
        let has_rows =
            |min_count| row_count >= if is_requested { MAX_BRUTE_FORCE_ROWS } else { min_count };
        let is_euclidean = predicate.distance.kernel_norm(true) == Norm::SquaredL2;
        let may_rotate = column_count > MAX_PROJECTED_BOX_AXES && has_rows(MIN_ROTATED_ROWS);
        let may_quantize = is_euclidean
            && (MIN_QUANTIZED_COLUMNS..=quantized::MAX_COLUMNS).contains(&column_count)
            && has_rows(MIN_QUANTIZED_ROWS)
            && row_count >= MIN_QUANTIZED_GROUP_SIZE * partition.list.len()
            && (has_fast_dot_product() || is_requested);
        // Quantization tolerates coarse rows as long as their pairs are a small share of all.
        if is_too_coarse && !may_quantize {
            return None;
        }
        if !may_rotate && !may_quantize {
            return Some(StorageKind::Centered { transform, sort_basis: None });
        }

        let centered = transform.center_rows(
            embedded,
            self.sample_rows(if is_euclidean && column_count <= MAX_ROTATED_COLUMNS {
                512
            } else {
                256
            }),
        );
        let basis = pca::compute_principal_directions(centered.view(), MAX_PROJECTED_BOX_AXES);
        let subsample = centered.slice(s![..;centered.nrows().div_ceil(96), ..]);
        if may_quantize {
            let projected = approximate::project(subsample, basis.view());
            if let Some((quantizer, do_boxes_prune)) =
                plan_quantization(subsample, projected.view(), radius)
            {
                return Some(StorageKind::Quantized {
                    transform,
                    basis,
                    quantizer,
                    do_boxes_prune,
                });
            }
        }
        if is_too_coarse {
            return None;
        }
        if may_rotate && is_euclidean && column_count <= MAX_ROTATED_COLUMNS {
            let basis = pca::compute_principal_directions(centered.view(), column_count);
            if !is_f32_too_coarse(
                approximate::project(subsample, basis.view()).view(),
                typical_radius,
            ) {
                return Some(StorageKind::Rotated { transform, basis });
            }
        }
        Some(StorageKind::Centered { transform, sort_basis: may_rotate.then_some(basis) })
    }
}
