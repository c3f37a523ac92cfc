//! DBSCAN for dense rows, sparse rows and any source of neighbors.

mod accumulator;
mod border_pairs;
mod borders;
mod component_runs;
mod components;
mod cores;
mod dense;
mod exhaustive;
mod exhaustive_borders;
mod labels;
mod pair_records;
pub mod params;
pub mod predict;
mod row_labels;
pub mod source;
pub mod source_predict;
pub mod sparse;

/// Marks the label of a core.
const CORE_FLAG: u32 = 1 << 31;
/// The label of a point in no cluster. It sorts after all others.
const NO_LABEL: u32 = u32::MAX;
