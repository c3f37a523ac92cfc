//! DBSCAN and `predict` from their definitions, on a full distance matrix.

use gridscan::{Border, Clustering};

use super::case::Case;
use super::distances::DistanceMatrix;

pub struct DbscanReference<'a> {
    case: &'a Case,
    matrix: &'a DistanceMatrix,
}

impl<'a> DbscanReference<'a> {
    pub fn new(case: &'a Case, matrix: &'a DistanceMatrix) -> Self {
        Self { case, matrix }
    }

    pub fn cluster(&self) -> Clustering {
        const SCALE: f64 = (1u64 << 60) as f64;
        let &Case { fitted_row_count: row_count, min_samples, eps, border, .. } = self.case;
        let weights = self.case.collect_weights().unwrap_or(vec![1.0; row_count]);
        let test_core = |row: usize| {
            let neighbors = find_neighbors(self.matrix.get_row(row), eps);
            let scaled_weight: i128 = neighbors.map(|other| (weights[other] * SCALE) as i128).sum();
            scaled_weight as f64 / SCALE >= min_samples as f64
        };
        let is_core: Vec<bool> = (0..row_count).map(test_core).collect();

        let mut clustering = Clustering::default();
        (clustering.labels, clustering.is_core) = (vec![-1; row_count], is_core);
        for seed in 0..row_count {
            if clustering.is_core[seed] && clustering.labels[seed] < 0 {
                let mut stack = vec![seed];
                while let Some(row) = stack.pop() {
                    if clustering.is_core[row] && clustering.labels[row] < 0 {
                        clustering.labels[row] = clustering.clusters as i64;
                        stack.extend(find_neighbors(self.matrix.get_row(row), eps));
                    }
                }
                clustering.clusters += 1;
            }
        }
        for row in 0..row_count {
            if !clustering.is_core[row] && border != Border::Noise {
                clustering.labels[row] =
                    self.assign_border(&clustering, row, self.matrix.get_row(row));
            }
        }
        clustering
    }

    /// The label of every row, fitted or not, as a new row.
    pub fn predict(&self, clustering: &Clustering) -> Vec<i64> {
        let predict_row =
            |row| self.assign_border(clustering, row, &self.matrix.get_query_row(self.case, row));
        (0..self.case.rows.len()).map(predict_row).collect()
    }

    fn assign_border(&self, clustering: &Clustering, row: usize, distances: &[f64]) -> i64 {
        // Rows at different times never coincide, although none can be nearer.
        let is_coincident =
            |core: usize| distances[core] == 0.0 && self.case.is_same_time(row, core);
        let get_sort_key = |core: usize| match self.case.border {
            Border::Nearest => distances[core].to_bits(),
            _ => u64::from(!is_coincident(core)),
        };
        let cores = find_neighbors(distances, self.case.eps).filter(|&core| {
            clustering.is_core[core] && (self.case.border != Border::Noise || is_coincident(core))
        });
        cores
            .map(|core| (get_sort_key(core), clustering.labels[core]))
            .min()
            .map_or(-1, |(_, label)| label)
    }
}

fn find_neighbors(distances: &[f64], eps: f64) -> impl Iterator<Item = usize> {
    (0..distances.len()).filter(move |&row| distances[row] <= eps)
}
