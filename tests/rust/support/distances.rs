//! The reference distance between two rows of a case.

use gridscan::{Dataset, EARTH_RADIUS, Metric, NO_GROUP, Points, Result, Runner};

use super::case::{Case, Row, TimeRule};

/// The distance from every row to each fitted row.
pub struct DistanceMatrix(Vec<Vec<f64>>);

impl DistanceMatrix {
    pub fn new(case: &Case, distances: &Distances) -> Self {
        let compute_row =
            |row| (0..case.fitted_row_count).map(|other| distances.compute(row, other)).collect();
        Self((0..case.rows.len()).map(compute_row).collect())
    }

    pub fn get_row(&self, row: usize) -> &[f64] {
        &self.0[row]
    }

    /// The distances of `row` as a new row. Under cosine, a zero row is at 1 from its fitted copy.
    pub fn get_query_row(&self, case: &Case, row: usize) -> Vec<f64> {
        let mut distances = self.0[row].clone();
        let is_zero_row = case.rows[row].values.iter().all(|&value| value == 0.0);
        if case.metric == Metric::Cosine && is_zero_row && row < distances.len() {
            distances[row] += 1.0;
        }
        distances
    }
}

pub struct Distances {
    metric: Metric,
    /// The rows in row-major order: unit vectors under the cosine and spherical metrics.
    embedded: Vec<f64>,
    column_count: usize,
    /// `None` for a row that has a missing value or no group.
    groups: Vec<Option<u32>>,
    times: Vec<i64>,
    time_rule: Option<TimeRule>,
    periods: Vec<f64>,
}

impl Distances {
    pub fn new(case: &Case) -> Result<Self> {
        let values = case.collect_values();
        let dataset = Dataset::new(Points::new(&values, case.column_count())?, case.metric);
        let (embedded, column_count) = dataset.skip_missing(true).embedded(Runner::default())?;
        let get_group = |row: &Row| {
            let group = if case.has_groups { row.group } else { 0 };
            (group != NO_GROUP && row.values.iter().all(|value| value.is_finite())).then_some(group)
        };
        let groups = case.rows.iter().map(get_group).collect();
        let times = case.rows.iter().map(|row| row.time).collect();
        let periods = case.periods.clone().unwrap_or(vec![0.0; column_count]);
        Ok(Self {
            metric: case.metric,
            embedded,
            column_count,
            groups,
            times,
            time_rule: case.time_rule,
            periods,
        })
    }

    /// NaN, which is within no `eps`, if the rows are in different groups or time windows, or one
    /// is excluded.
    pub fn compute(&self, query: usize, reference: usize) -> f64 {
        let [a, b] = [query, reference].map(|row| self.times[row]);
        let is_in_window = self.time_rule.is_none_or(|rule| match rule {
            TimeRule::Integer { eps_time } => a.abs_diff(b) <= eps_time,
            TimeRule::Float { eps_time } => {
                (0.1 * a as f64 - 0.1 * b as f64).abs() <= 0.1 * eps_time as f64
            }
        });
        if !is_in_window
            || self.groups[query].is_none()
            || self.groups[query] != self.groups[reference]
        {
            return f64::NAN;
        }
        let [a, b] = [query, reference]
            .map(|row| &self.embedded[row * self.column_count..][..self.column_count]);
        let differences = a.iter().zip(b).zip(&self.periods).map(|((a, b), &period)| {
            if period == 0.0 {
                return (a - b).abs();
            }
            let difference = (a.rem_euclid(period) - b.rem_euclid(period)).abs();
            difference.min(period - difference)
        });
        let sum_squares =
            || differences.clone().map(|difference| difference * difference).sum::<f64>();
        let compute_angle = || 2.0 * libm::asin((sum_squares().sqrt() / 2.0).min(1.0));
        match self.metric {
            _ if query == reference => 0.0,
            Metric::Euclidean => sum_squares().sqrt(),
            Metric::Manhattan => differences.sum(),
            Metric::Chebyshev => differences.fold(0.0, f64::max),
            Metric::Minkowski(p) => {
                libm::pow(differences.map(|difference| libm::pow(difference, p)).sum(), 1.0 / p)
            }
            Metric::Cosine if [a, b].iter().any(|row| row.iter().all(|&value| value == 0.0)) => 1.0,
            Metric::Cosine => (sum_squares() / 2.0).min(2.0),
            Metric::Haversine => compute_angle(),
            Metric::Geo => EARTH_RADIUS * compute_angle(),
            other => panic!("{other:?} has no reference distance"),
        }
    }
}
