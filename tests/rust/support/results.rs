//! The results of every call on one case, from the references or from the engine.

use gridscan::{
    Algorithm, Clustering, HdbscanClustering, HdbscanModel, HdbscanParams, Hierarchy,
    NearDuplicates, NearestRows, Result, Runner,
};

use super::arguments::Arguments;
use super::case::Case;
use super::dbscan_reference::DbscanReference;
use super::distances::{DistanceMatrix, Distances};
use super::hierarchy_reference::HierarchyReference;
use super::query_reference;

#[derive(Clone)]
pub struct Results {
    pub clustering: Clustering,
    predicted: Vec<i64>,
    duplicates: NearDuplicates,
    /// Within the case's `eps`, and at any distance.
    nearest: [NearestRows; 2],
    /// `None` if a weight is negative.
    pub hierarchy: Option<HierarchyResults>,
}

#[derive(Clone)]
pub struct HierarchyResults {
    pub k_distances: Vec<f64>,
    core_distances: Vec<f64>,
    /// It determines the hierarchy, and is the same for every minimum spanning forest.
    linkage: Vec<[f64; 4]>,
    pub cut: Clustering,
    hdbscan: HdbscanClustering,
    predicted: Vec<i64>,
}

impl Results {
    pub fn compute_reference(case: &Case) -> Result<Self> {
        let matrix = DistanceMatrix::new(case, &Distances::new(case)?);
        let dbscan = DbscanReference::new(case, &matrix);
        let clustering = dbscan.cluster();
        let compute_hierarchy = || {
            let (weights, mut groups) = (case.collect_weights(), case.collect_groups());
            groups.iter_mut().for_each(|groups| groups.truncate(case.fitted_row_count));
            let HierarchyReference { core_distances, edges, .. } = HierarchyReference::new(
                case.fitted_row_count,
                |row, other| matrix.get_row(row)[other],
                case.min_samples,
                weights.as_deref(),
                groups.as_deref(),
            );
            // tests/rust/hierarchy.rs compares the extractions from a given forest with the reference.
            let hierarchy =
                Hierarchy::new(core_distances.clone(), edges, weights, groups, Runner::default())?;
            HierarchyResults::extract(case, &hierarchy, core_distances, Runner::default, |model| {
                Ok(query_reference::predict_hdbscan(case, &matrix, model))
            })
        };
        Ok(Self {
            predicted: dbscan.predict(&clustering),
            clustering,
            duplicates: query_reference::find_duplicates(case, &matrix),
            nearest: [case.eps, f64::INFINITY]
                .map(|eps| query_reference::find_nearest(case, &matrix, eps)),
            hierarchy: case.has_hierarchy().then(compute_hierarchy).transpose()?,
        })
    }

    pub fn compute_dense(
        case: &Case,
        arguments: &Arguments,
        algorithm: Algorithm,
        runner: impl Fn() -> Runner<'static>,
    ) -> Result<Self> {
        let (dataset, queries) = (arguments.create_dataset()?, arguments.create_queries()?);
        let points = arguments.create_points(case.rows.len())?;
        let params = case.create_params()?.algorithm(algorithm);
        let clustering = dataset.cluster(&params, runner())?;
        let predictor =
            dataset.predictor(&clustering.labels, &clustering.is_core, &params, runner())?;
        let visit_order = case.collect_visit_order();
        let compute_hierarchy = || {
            let k_distances = dataset.k_distances(case.min_samples, None, algorithm, runner())?;
            let hierarchy = dataset.build_hierarchy(case.min_samples, algorithm, runner())?;
            HierarchyResults::extract(case, &hierarchy, k_distances, &runner, |model| {
                let predictor = dataset.hdbscan_predictor(model, algorithm, runner())?;
                predictor.predict(&points, queries, runner())
            })
        };
        let find_nearest = |eps| dataset.find_nearest(&points, queries, eps, algorithm, runner());
        // Without an `eps`, these two build the same index as `Tree`.
        let is_distinct = !matches!(algorithm, Algorithm::Grid | Algorithm::Queue);
        Ok(Self {
            predicted: predictor.predict_with_attributes(&points, queries, runner())?,
            clustering,
            duplicates: dataset.find_duplicates(
                case.eps,
                visit_order.as_deref(),
                algorithm,
                runner(),
            )?,
            nearest: [find_nearest(case.eps)?, find_nearest(f64::INFINITY)?],
            hierarchy: (case.has_hierarchy() && is_distinct).then(compute_hierarchy).transpose()?,
        })
    }

    pub fn compute_sparse(
        case: &Case,
        arguments: &Arguments,
        runner: impl Fn() -> Runner<'static>,
    ) -> Result<Self> {
        let (dataset, queries) = (arguments.create_sparse_dataset()?, arguments.create_queries()?);
        let points = arguments.create_sparse_points(case.rows.len())?;
        let params = case.create_params()?;
        let clustering = dataset.cluster(&params, runner())?;
        let predictor =
            dataset.predictor(&clustering.labels, &clustering.is_core, &params, runner())?;
        let visit_order = case.collect_visit_order();
        let compute_hierarchy = || {
            let k_distances = dataset.k_distances(case.min_samples, None, runner())?;
            let hierarchy = dataset.build_hierarchy(case.min_samples, runner())?;
            HierarchyResults::extract(case, &hierarchy, k_distances, &runner, |model| {
                dataset.hdbscan_predictor(model, runner())?.predict(&points, queries, runner())
            })
        };
        let find_nearest = |eps| dataset.find_nearest(&points, queries, eps, runner());
        Ok(Self {
            predicted: predictor.predict(&points, queries, runner())?,
            clustering,
            duplicates: dataset.find_duplicates(case.eps, visit_order.as_deref(), runner())?,
            nearest: [find_nearest(case.eps)?, find_nearest(f64::INFINITY)?],
            hierarchy: case.has_hierarchy().then(compute_hierarchy).transpose()?,
        })
    }

    pub fn assert_equal(&self, expected: &Self, context: &str) {
        assert_eq!(self.clustering, expected.clustering, "cluster, {context}");
        assert_eq!(self.predicted, expected.predicted, "predict, {context}");
        assert_eq!(self.duplicates, expected.duplicates, "find_duplicates, {context}");
        assert_eq!(self.nearest, expected.nearest, "find_nearest, {context}");
        let Some((actual, expected)) = self.hierarchy.as_ref().zip(expected.hierarchy.as_ref())
        else {
            return;
        };
        for (name, actual, expected) in [
            ("k_distances", &actual.k_distances, &expected.k_distances),
            ("core_distances", &actual.core_distances, &expected.core_distances),
            ("probabilities", &actual.hdbscan.probabilities, &expected.hdbscan.probabilities),
            ("outlier_scores", &actual.hdbscan.outlier_scores, &expected.hdbscan.outlier_scores),
        ] {
            assert_floats_equal(actual, expected, &format!("{name}, {context}"));
        }
        assert_eq!(actual.linkage, expected.linkage, "to_linkage, {context}");
        assert_eq!(actual.cut, expected.cut, "extract_dbscan, {context}");
        assert_eq!(actual.hdbscan.labels, expected.hdbscan.labels, "extract_hdbscan, {context}");
        assert_eq!(actual.predicted, expected.predicted, "HDBSCAN predict, {context}");
    }
}

impl HierarchyResults {
    fn extract(
        case: &Case,
        hierarchy: &Hierarchy,
        k_distances: Vec<f64>,
        runner: impl Fn() -> Runner<'static>,
        predict: impl FnOnce(HdbscanModel) -> Result<Vec<i64>>,
    ) -> Result<Self> {
        let params = HdbscanParams::new(case.min_cluster_size)?
            .allow_single_cluster(case.allow_single_cluster);
        let hdbscan = hierarchy.extract_hdbscan(&params, runner())?;
        let predicted = predict(HdbscanModel {
            min_samples: case.min_samples,
            core_distances: hierarchy.core_distances(),
            labels: &hdbscan.labels,
            reachability_thresholds: &hdbscan.reachability_thresholds,
        })?;
        Ok(Self {
            k_distances,
            core_distances: hierarchy.core_distances().to_vec(),
            linkage: hierarchy.to_linkage(runner())?,
            cut: hierarchy.extract_dbscan(case.eps, runner())?,
            hdbscan,
            predicted,
        })
    }
}

/// NaN equals NaN.
pub fn assert_floats_equal(actual: &[f64], expected: &[f64], context: &str) {
    assert_eq!(actual.len(), expected.len(), "{context}");
    for (row, (a, b)) in actual.iter().zip(expected).enumerate() {
        assert!(a == b || (a.is_nan() && b.is_nan()), "{context}: {a:?} != {b:?} in row {row}");
    }
}
