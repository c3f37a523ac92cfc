//! The density hierarchy, and the clusterings extracted from it.
//!
//! A minimum spanning forest under mutual reachability ([`boruvka`]) is sorted ([`edges`]) and
//! turned into a [`dendrogram`] once. Each HDBSCAN extraction then builds a [`condensed_tree`],
//! makes a [`selection`] of its clusters and computes the [`labels`]. A *level* is a value of `eps`
//! at which an edge or a row appears.

mod boruvka;
mod condensed_tree;
mod cut;
mod dendrogram;
mod dense;
mod edge_search;
mod edges;
mod exhaustive;
mod kruskal;
mod labels;
mod linkage;
mod model;
mod neighbor_lists;
mod node_summaries;
mod params;
mod predict;
mod reachability;
mod selection;
mod separated;
pub mod source;
pub mod source_predict;
mod sparse;
mod tree_export;

use self::condensed_tree::CondensedTree;
use self::dendrogram::Dendrogram;
pub use self::edges::Edge;
pub use self::labels::HdbscanClustering;
pub use self::model::HdbscanModel;
pub use self::params::{HdbscanParams, SelectionMethod};
pub use self::predict::HdbscanPredictor;
use self::selection::Selection;
pub use self::tree_export::ClusterTree;
use crate::data::attributes::RowAttributes;
use crate::{Clustering, Error, NO_GROUP, Params, Result, Runner};

/// The DBSCAN clusters of a data set, without borders, for every `eps`.
///
/// No result depends on the order of the edges or on which minimum spanning forest they form.
///
/// ```
/// use gridscan::{Edge, HdbscanParams, Hierarchy, Runner};
///
/// // The points 0, 1, 2, 5, 8, 9 and 10 on a line, with `min_samples` 1.
/// let gaps = [1.0, 1.0, 3.0, 3.0, 1.0, 1.0];
/// let edges = (0..).zip(gaps).map(|(row, level)| Edge { rows: [row, row + 1], level }).collect();
/// let hierarchy = Hierarchy::new(vec![0.0; 7], edges, None, None, Runner::default())?;
///
/// let clustering = hierarchy.extract_hdbscan(&HdbscanParams::new(3)?, Runner::default())?;
/// assert_eq!(clustering.labels, [0, 0, 0, -1, 1, 1, 1]);
/// assert_eq!(hierarchy.extract_dbscan(1.0, Runner::default())?.labels, [0, 0, 0, 1, 2, 2, 2]);
/// # Ok::<(), gridscan::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Hierarchy {
    core_distances: Vec<f64>,
    /// The edges of finite level, in ascending order of level.
    edges: Vec<Edge>,
    weights: Option<Vec<f64>>,
    groups: Option<Vec<u32>>,
    dendrogram: Dendrogram,
}

impl Hierarchy {
    /// The hierarchy of a minimum spanning forest under mutual reachability.
    ///
    /// A row whose core distance is NaN, or whose group is [`NO_GROUP`], is excluded. A row whose
    /// core distance is infinite is never a core. The `edges` may be in any order, and those of
    /// infinite level are discarded: components that no finite edge joins are infinitely far apart.
    ///
    /// # Errors
    /// If the array lengths differ; a core distance or a weight is negative; an edge has an invalid
    /// or excluded row, joins two groups, has a level below a core distance of its rows or closes a
    /// cycle; memory runs out; or the progress callback cancels.
    pub fn new(
        core_distances: Vec<f64>,
        edges: Vec<Edge>,
        weights: Option<Vec<f64>>,
        groups: Option<Vec<u32>>,
        runner: Runner,
    ) -> Result<Self> {
        let work = core_distances.len().max(edges.len());
        runner.run(work, || Self::from_forest(core_distances, edges, weights, groups))
    }

    /// [`Self::new`] for a caller that is already inside a job.
    pub(crate) fn from_forest(
        mut core_distances: Vec<f64>,
        edges: Vec<Edge>,
        weights: Option<Vec<f64>>,
        groups: Option<Vec<u32>>,
    ) -> Result<Self> {
        validate_rows(&core_distances, weights.as_deref(), groups.as_deref())?;
        for (core_distance, &group) in core_distances.iter_mut().zip(groups.iter().flatten()) {
            if group == NO_GROUP {
                *core_distance = f64::NAN;
            }
        }
        edges::validate_edges(&edges, &core_distances, groups.as_deref())?;
        let mut edges = edges::sort_edges(edges);
        edges.truncate(edges.partition_point(|edge| edge.level.is_finite()));
        let dendrogram =
            Dendrogram::build(&core_distances, &edges, weights.as_deref(), groups.as_deref())?;
        Ok(Self { core_distances, edges, weights, groups, dendrogram })
    }

    /// The number of rows, including the excluded ones.
    #[must_use]
    pub fn row_count(&self) -> usize {
        self.core_distances.len()
    }

    /// The core distance of each row, NaN if it is excluded.
    #[must_use]
    pub fn core_distances(&self) -> &[f64] {
        &self.core_distances
    }

    /// The finite edges of the spanning forest, in ascending order of level.
    #[must_use]
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// The weight of each row, if the rows are weighted.
    #[must_use]
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// The group id of each row, if the rows are grouped.
    #[must_use]
    pub fn groups(&self) -> Option<&[u32]> {
        self.groups.as_deref()
    }

    /// Select clusters by HDBSCAN.
    ///
    /// # Errors
    /// If memory runs out or the progress callback cancels.
    pub fn extract_hdbscan(
        &self,
        params: &HdbscanParams,
        runner: Runner,
    ) -> Result<HdbscanClustering> {
        runner.run(self.row_count(), || Ok(self.compute_hdbscan(params)))
    }

    /// [`Self::extract_hdbscan`] for a caller that is already inside a job.
    pub(crate) fn compute_hdbscan(&self, params: &HdbscanParams) -> HdbscanClustering {
        let (tree, row_exits) = CondensedTree::build(self, params.min_cluster_size);
        let selection = Selection::new(&tree, params);
        labels::label_rows(&tree, &selection, row_exits, &self.core_distances)
    }

    /// The condensed tree from which [`Self::extract_hdbscan`] selects, for plotting.
    ///
    /// # Errors
    /// If memory runs out or the progress callback cancels.
    pub fn extract_cluster_tree(
        &self,
        params: &HdbscanParams,
        runner: Runner,
    ) -> Result<ClusterTree> {
        runner.run(self.row_count(), || {
            let (tree, row_exits) = CondensedTree::build(self, params.min_cluster_size);
            Ok(ClusterTree::new(&tree, &Selection::new(&tree, params), &row_exits))
        })
    }

    /// The result of DBSCAN at `eps` with [`Border::Noise`](crate::Border::Noise).
    ///
    /// # Errors
    /// If `eps` is not positive, memory runs out or the progress callback cancels.
    pub fn extract_dbscan(&self, eps: f64, runner: Runner) -> Result<Clustering> {
        Params::new(eps, 1)?;
        runner.run(self.row_count(), || Ok(cut::cut_at_level(self, eps)))
    }

    /// The linkage matrix of `scipy.cluster.hierarchy`: `row_count - 1` merges, each with two
    /// cluster ids, the level and the number of rows. Groups, disconnected components and excluded
    /// rows merge at infinity. Merges of equal level are ordered by their first rows.
    ///
    /// # Errors
    /// If memory runs out or the progress callback cancels.
    pub fn to_linkage(&self, runner: Runner) -> Result<Vec<[f64; 4]>> {
        runner.run(self.row_count(), || linkage::build_linkage(self))
    }

    /// The level of a dendrogram node.
    #[inline]
    fn get_node_level(&self, node: usize) -> f64 {
        self.edges.get(node).map_or(f64::INFINITY, |edge| edge.level)
    }
}

fn validate_rows(
    core_distances: &[f64],
    weights: Option<&[f64]>,
    groups: Option<&[u32]>,
) -> Result<()> {
    RowAttributes::new(core_distances.len(), weights, groups)?;
    if let Some(&value) = core_distances.iter().find(|&&distance| distance < 0.0) {
        return Err(Error::Parameter { name: "core_distances", expected: "non-negative", value });
    }
    match weights.unwrap_or_default().iter().enumerate().find(|&(_, &weight)| weight < 0.0) {
        Some((row, &value)) => Err(Error::NegativeWeight { row, value }),
        None => Ok(()),
    }
}
