//! Which pairs the phases of a pruned search record for later phases, within memory linear in the points.

use super::cores::CorePredicate;
use crate::Border;
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::adjacency::{TileAdjacency, TraversalCost};

/// In fewer columns, nearly every tile that passes the box test holds a neighbor.
const MIN_ADJACENCY_COLUMNS: usize = 3;
/// Beyond this mean degree, following an adjacency is no faster than a traversal.
const MAX_DEGREE: usize = 1024;
/// An adjacency may always have this many edges for each column, which is little memory.
const MIN_EDGES_PER_COLUMN: usize = 1 << 15;
/// One query tile in this many estimates the cost of a traversal, up to [`MAX_SAMPLE_LEN`].
const SAMPLE_STRIDE: usize = 32;
const MAX_SAMPLE_LEN: usize = 16;

pub struct PairRecords {
    /// Whether a pass has compared each pair of tiles once, before the phases.
    pub has_prepass: bool,
    /// What that pass found, unless it found too many edges.
    pub adjacency: Option<TileAdjacency>,
    /// The capacity of [`BorderPairs`](super::border_pairs::BorderPairs) for each tile.
    pub border_records_per_tile: usize,
}

impl PairRecords {
    /// Build an adjacency if a sample shows that it saves time, and leave the rest to border pairs.
    pub fn plan(
        search: &Search,
        predicate: &CorePredicate,
        border: Border,
        progress: ProgressShare,
    ) -> Self {
        let column_count = search.queries.embedded.columns();
        let max_degree = choose_max_degree(search, predicate);
        let adjacency =
            max_degree.and_then(|max_degree| TileAdjacency::build(search, max_degree, progress));
        // The degree of an adjacency grows with the number of columns.
        let has_memory = adjacency.is_none() || column_count == MIN_ADJACENCY_COLUMNS;
        let mut border_records_per_tile = 0;
        if has_memory && border == Border::First && predicate.visits_all_border_pairs() {
            // Together they take at most about as much memory as the coordinates.
            let time_axis_count = 2 * usize::from(search.queries.times.is_some());
            border_records_per_tile = 2 * (column_count.min(16) + time_axis_count) + 2;
        }
        Self { has_prepass: max_degree.is_some(), adjacency, border_records_per_tile }
    }
}

/// The largest mean degree of an adjacency, or `None` if building one would not save time.
fn choose_max_degree(search: &Search, predicate: &CorePredicate) -> Option<usize> {
    let (tile_count, column_count) = (search.layout().len(), search.queries.embedded.columns());
    if column_count < MIN_ADJACENCY_COLUMNS || tile_count == 0 {
        return None;
    }
    // Cap the degree so that the adjacency is smaller than the points, or than a stated minimum.
    let max_degree = (48 + 5 * column_count)
        .max(column_count * MIN_EDGES_PER_COLUMN / tile_count)
        .min(MAX_DEGREE);
    let sample_len = ((tile_count + SAMPLE_STRIDE * 3 / 4) / SAMPLE_STRIDE).min(MAX_SAMPLE_LEN);
    let required_count = predicate.required_neighbor_count;
    let cost = TraversalCost::estimate(search, sample_len, required_count, max_degree * 3 / 2);
    // The pass costs half a traversal, and the phases then compare each edge.
    let is_cheaper = 2 * cost.until_cores_known > cost.total + cost.degree;
    (is_cheaper && cost.degree <= sample_len * (max_degree * 3 / 4)).then_some(max_degree)
}
