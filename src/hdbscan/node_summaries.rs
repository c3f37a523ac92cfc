//! What bounds the match keys of a node's fitted rows, for a query that is equally far from all.

use bytemuck::Zeroable;

use crate::index::points::IndexedPoints;

/// The fitted rows of one node.
#[derive(Clone, Copy, Zeroable)]
pub struct NodeSummary {
    pub min_core_distance: f64,
    pub min_input_row: u32,
    pub has_equal_coordinates: bool,
    /// Under cosine.
    pub has_zero_row: bool,
}

/// A summary for each node of `points`. `core_distances` are by sorted index.
pub fn summarize_nodes(points: &IndexedPoints, core_distances: &[f64]) -> Vec<NodeSummary> {
    let get_coordinates = |row: u32| points.embedded.points.get_row(row as usize);
    let summarize_point = |sorted_index: usize| NodeSummary {
        min_core_distance: core_distances[sorted_index],
        min_input_row: points.layout.rows[sorted_index],
        has_equal_coordinates: true,
        has_zero_row: points.embedded.is_zero_row(points.layout.rows[sorted_index] as usize),
    };
    let merge = |a: NodeSummary, b: NodeSummary| NodeSummary {
        min_core_distance: a.min_core_distance.min(b.min_core_distance),
        min_input_row: a.min_input_row.min(b.min_input_row),
        has_equal_coordinates: a.has_equal_coordinates
            && b.has_equal_coordinates
            && get_coordinates(a.min_input_row) == get_coordinates(b.min_input_row),
        has_zero_row: a.has_zero_row || b.has_zero_row,
    };
    let summarize_tile = |tile| {
        points.layout.range(tile).map(summarize_point).reduce(merge).expect("no tile is empty")
    };
    points.bvh.reduce_nodes(summarize_tile, merge)
}
