//! Exact DBSCAN on all cores, in memory linear in the points.
//!
//! One input has one answer, whatever the index, the number of threads or the processor, and it is
//! scikit-learn's: clusters are numbered by their first core, and a border joins the lowest.
//!
//! ```
//! use gridscan::{Dataset, Metric, Params, Points, Runner};
//!
//! let coordinates = [0.0, 0.0, 0.5, 0.5, 9.0, 9.0, 9.0, 9.5, 50.0, 50.0];
//! let data = Dataset::new(Points::new(&coordinates, 2)?, Metric::Euclidean);
//! let params = Params::new(1.0, 2)?;
//!
//! let found = data.cluster(&params, Runner::default())?;
//! assert_eq!(found.labels, [0, 0, 1, 1, -1]);
//!
//! let predictor = data.predictor(&found.labels, &found.is_core, &params, Runner::default())?;
//! let new = Points::new(&[8.5, 9.0], 2)?;
//! assert_eq!(predictor.predict(&new, None, Runner::default())?, [1]);
//! # Ok::<(), gridscan::Error>(())
//! ```
//!
//! For sparse rows, see [`SparseDataset`]. For distances of your own, implement
//! [`queue::Neighbourhoods`] or see [`source`].

#![deny(unsafe_code)]

mod core_distances;
mod data;
mod dbscan;
mod deduplication;
mod error;
mod hdbscan;
mod index;
mod metric;
mod nearest;
mod neighbor_sources;
#[cfg(feature = "python")]
mod python;
mod runtime;
mod search;
mod summary;
mod util;

pub use data::dataset::Dataset;
pub use data::elements::Coordinate;
pub use data::points::{Points, Real};
pub use data::sparse::SparsePoints;
pub use data::sparse_dataset::SparseDataset;
pub use data::times::Times;
pub use dbscan::params::{Border, Clustering, Params};
pub use dbscan::predict::Predictor;
pub use dbscan::source as queue;
pub use dbscan::sparse::SparsePredictor;
pub use deduplication::NearDuplicates;
pub use error::{Error, Result, SourceError};
pub use hdbscan::source_predict::SparseHdbscanPredictor;
pub use hdbscan::{
    ClusterTree, Edge, HdbscanClustering, HdbscanModel, HdbscanParams, HdbscanPredictor, Hierarchy,
    SelectionMethod,
};
pub use index::Algorithm;
pub use metric::{EARTH_RADIUS, Metric};
pub use nearest::NearestRows;
#[cfg(target_os = "linux")]
pub use runtime::allocator::HugePages;
pub use runtime::executor::{ProgressCallback, Runner};
pub use summary::Summary;

// For the Python binding, the tests and the benchmarks. These may change in any release.
#[doc(hidden)]
pub use {
    dbscan::params::renumbering,
    runtime::executor::load_thread_limit,
    runtime::simd::{list_simd_levels, set_simd_level},
    summary::rows_by_cluster,
    util::components::find_components,
};

/// The other algorithms over distances of your own, which [`queue::expand`] clusters.
pub mod source {
    pub use crate::core_distances::source::compute_k_distances;
    pub use crate::data::attributes::RowAttributes;
    pub use crate::dbscan::source_predict::SourcePredictor;
    pub use crate::deduplication::source::find_duplicates;
    pub use crate::hdbscan::source::build_hierarchy;
    pub use crate::hdbscan::source_predict::SourceHdbscanPredictor;
    pub use crate::nearest::source::find_nearest;
    pub use crate::neighbor_sources::callback::{
        Batching, CallbackSource, Diagonal, DistanceRequest,
    };
    pub use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource};
}

/// The most rows that one call takes.
pub const MAX_ROWS: usize = 2_000_000_000;

/// The group of a row that takes no part.
pub const NO_GROUP: u32 = u32::MAX;
