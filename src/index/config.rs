//! Choosing, from a sample of the data, how to sort the points and what to store of them.

use super::grid::{self, Grid};
use super::groups::GroupPartition;
use super::storage::StorageKind;
use super::storage_selector::{MAX_BRUTE_FORCE_ROWS, StorageSelector};
use super::{Algorithm, IndexOptions, MAX_QUERY_ROWS};
use crate::metric::distance::Formula;
use crate::metric::embedding::EmbeddedPoints;
use crate::metric::norm::Norm;
use crate::metric::predicate::NeighborPredicate;

/// How a search finds its pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchStrategy {
    /// Each tile of queries descends the tree of boxes, in a `Traversal`.
    Pruned,
    /// Boxes would prune little, so a `PairScan` filters nearly all pairs, in blocks.
    Exhaustive,
}

/// How the points are sorted.
pub enum IndexKind {
    Grid(Grid),
    Tree,
    /// Input order, so that every pair of tiles is a candidate.
    Brute,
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
        let selector = StorageSelector { embedded, partition, predicate, options };
        let approximate =
            (!needs_exact_storage && !is_tiny && row_count > 0).then(|| selector.choose_storage());
        let storage = approximate.flatten().unwrap_or(StorageKind::Exact);
        let norm = predicate.distance.kernel_norm(!matches!(storage, StorageKind::Exact));
        Self { kind, storage, norm }
    }

    pub fn strategy(&self) -> SearchStrategy {
        match self.storage {
            StorageKind::Quantized { .. } => SearchStrategy::Exhaustive,
            _ => SearchStrategy::Pruned,
        }
    }
}
