//! `find_duplicates`, `find_nearest` and HDBSCAN's `predict` from their definitions, on a full
//! distance matrix.

use gridscan::{HdbscanModel, NearDuplicates, NearestRows};

use super::case::Case;
use super::distances::DistanceMatrix;
use super::hierarchy_reference::find_k_distance;

pub fn find_duplicates(case: &Case, matrix: &DistanceMatrix) -> NearDuplicates {
    let row_count = case.fitted_row_count;
    let visit_order = case.collect_visit_order().unwrap_or((0..row_count as u32).collect());
    let mut result = NearDuplicates::default();
    result.duplicate_of = (0..row_count as i64).collect();
    result.distances = vec![0.0; row_count];
    let mut kept_rows: Vec<usize> = Vec::new();
    for row in visit_order.into_iter().map(|row| row as usize) {
        let distances = matrix.get_row(row);
        let neighbors = kept_rows.iter().copied().filter(|&other| distances[other] <= case.eps);
        match neighbors.min_by_key(|&other| distances[other].to_bits()) {
            Some(nearest) => {
                result.duplicate_of[row] = nearest as i64;
                result.distances[row] = distances[nearest];
            }
            None => kept_rows.push(row),
        }
    }
    result
}

/// The nearest fitted row of every row, fitted or not.
pub fn find_nearest(case: &Case, matrix: &DistanceMatrix, eps: f64) -> NearestRows {
    let mut result = NearestRows::default();
    for row in 0..case.rows.len() {
        let distances = matrix.get_query_row(case, row);
        let neighbors = (0..distances.len()).filter(|&other| distances[other] <= eps);
        let nearest = neighbors.min_by_key(|&other| distances[other].to_bits());
        result.indices.push(nearest.map_or(-1, |other| other as i64));
        result.distances.push(nearest.map_or(f64::INFINITY, |other| distances[other]));
    }
    result
}

/// The label of every row, fitted or not, as a new row.
pub fn predict_hdbscan(case: &Case, matrix: &DistanceMatrix, model: HdbscanModel) -> Vec<i64> {
    let weights = case.collect_weights().unwrap_or(vec![1.0; case.fitted_row_count]);
    let predict_row = |row: usize| {
        let distances = matrix.get_query_row(case, row);
        let candidates = (0..distances.len()).filter(|&other| !distances[other].is_nan());
        // Under cosine, zero rows are equal although their distance is 1.
        let is_equal = |&other: &usize| {
            (distances[other] == 0.0 || case.rows[row].values == case.rows[other].values)
                && case.is_same_time(row, other)
        };
        if let Some(equal_row) = candidates.clone().find(is_equal) {
            return model.labels[equal_row];
        }
        let neighbors = candidates.clone().map(|other| (distances[other], weights[other]));
        let core_distance = find_k_distance(neighbors.chain([(0.0, 1.0)]), case.min_samples);
        let compute_reachability =
            |other: usize| distances[other].max(model.core_distances[other]).max(core_distance);
        let get_sort_key =
            |&other: &usize| [compute_reachability(other), distances[other]].map(f64::to_bits);
        let best_row = candidates.min_by_key(get_sort_key).filter(|&other| {
            let threshold = model.reachability_thresholds.get(model.labels[other] as usize);
            threshold.is_some_and(|&threshold| compute_reachability(other) <= threshold)
        });
        best_row.map_or(-1, |other| model.labels[other])
    };
    (0..case.rows.len()).map(predict_row).collect()
}
