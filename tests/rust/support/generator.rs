//! Deterministic generation of an edge case from bytes.

use gridscan::{Border, Metric, NO_GROUP};

use super::byte_source::ByteSource;
use super::case::{Case, Row, TimeRule};
use super::distances::Distances;

/// The number of rows that are predicted but not fitted.
const NEW_ROW_COUNT: usize = 8;
/// From this column count on, the engine filters pairs with projected or quantized rows.
const MIN_WIDE_COLUMN_COUNT: usize = 64;

/// A case of at most `row_limit` fitted rows.
pub fn generate_case(bytes: &[u8], row_limit: usize) -> Case {
    use Metric::{Chebyshev, Cosine, Euclidean, Geo, Haversine, Manhattan, Minkowski};
    let mut source = ByteSource::new(bytes);
    let minkowski = Minkowski(source.choose(&[0.5, 1.5, 2.7, 3.0, 7.0]));
    let metric = source.choose(&[
        Euclidean, Euclidean, Euclidean, Manhattan, Chebyshev, Cosine, minkowski, Geo, Haversine,
    ]);
    let column_count = match metric {
        Geo | Haversine => 2,
        Minkowski(_) => source.choose(&[1, 2, 2, 3, 3, 5, 9, 17]),
        _ if source.draw_one_in(if matches!(metric, Euclidean | Cosine) { 3 } else { 12 }) => {
            MIN_WIDE_COLUMN_COUNT + source.draw_below(137)
        }
        _ => source.choose(&[1, 2, 2, 2, 3, 3, 3, 4, 5, 9, 17, 40]),
    };
    let is_wide = column_count >= MIN_WIDE_COLUMN_COUNT;
    let max_row_count = match (source.draw_one_in(40), is_wide) {
        (true, _) => 900,
        (false, true) => source.choose(&[20, 200, 200]),
        (false, false) => source.choose(&[3, 20, 80, 80, 200]),
    };
    let fitted_row_count = 1 + source.draw_below(row_limit.min(max_row_count));
    let row_count = fitted_row_count + NEW_ROW_COUNT;
    let (is_f32, has_extreme_values) = (source.draw_one_in(4), source.draw_one_in(10));
    let (has_weights, has_groups) = (source.draw_one_in(4), source.draw_one_in(4));
    let large_min_samples = (1 + source.draw_below(fitted_row_count + 1)) as u64;
    let min_samples = source.choose(&[1, 2, 3, 5, 5, 10, 17, large_min_samples, large_min_samples]);
    let border = source.choose(&[Border::First, Border::First, Border::Nearest, Border::Noise]);
    let weight_sets: [&[f64]; 3] =
        [&[0.0, 1.0, 2.0, 5.0], &[0.1, 0.2, 0.7], &[-1.0, -0.1, 1.0, 2.1]];
    let weights = source.choose(&weight_sets);

    let mut points = if column_count > 3 && source.draw_below(8) < if is_wide { 7 } else { 2 } {
        source.generate_blobs(row_count, column_count)
    } else {
        source.generate_lattice(row_count, column_count, metric)
    };
    let is_sparse = matches!(metric, Euclidean | Manhattan | Cosine) && source.draw_one_in(4);
    if is_sparse {
        let stride = source.choose(&[1, 2, column_count.div_ceil(3)]);
        points
            .iter_mut()
            .flatten()
            .filter(|_| !source.draw_one_in(stride))
            .for_each(|value| *value = 0.0);
    }
    source.add_anomalies(&mut points, metric, has_extreme_values);
    let (time_count, eps_time) = (source.choose(&[2, 10, 60, 1000]), source.choose(&[0, 1, 3, 20]));
    let time_rule = source.choose(&[TimeRule::Integer { eps_time }, TimeRule::Float { eps_time }]);
    let time_rule = source.draw_one_in(4).then_some(time_rule);
    let is_periodic =
        !is_sparse && !matches!(metric, Cosine | Geo | Haversine) && source.draw_one_in(4);
    let periods = is_periodic.then(|| source.choose_periods(&points));
    let rows = points.into_iter().map(|values| Row {
        values: values
            .into_iter()
            .map(|value| if is_f32 { f64::from(value as f32) } else { value })
            .collect(),
        weight: source.choose(weights),
        group: source.choose(&[0, 0, 1, 7, 7, NO_GROUP]),
        time: source.draw_below(time_count) as i64 - 5,
        priority: source.draw_below(8),
    });
    let case = Case {
        rows: rows.collect(),
        fitted_row_count,
        metric,
        eps: 1.0,
        min_samples,
        border,
        min_cluster_size: source.choose(&[1, 2, 3, 5, 12]),
        allow_single_cluster: source.draw_one_in(3),
        thread_count: source.choose(&[1, 2, 3]),
        forces_parallelism: false,
        is_f32,
        is_sparse,
        has_priorities: source.draw_one_in(2),
        has_weights,
        has_groups,
        time_rule,
        periods,
        has_extreme_values,
    };
    Case {
        eps: source.choose_eps(&case).unwrap_or(case.eps),
        forces_parallelism: source.draw_one_in(2),
        ..case
    }
}

impl ByteSource<'_> {
    /// A pairwise distance of `case` or a float next to it, so that the last bit decides.
    fn choose_eps(&mut self, case: &Case) -> Option<f64> {
        let (row_count, min_samples) = (case.fitted_row_count, case.min_samples as usize);
        let k = self.choose(&[1, min_samples, min_samples, 3 * min_samples, row_count / 2]);
        let (query, ulp_offset) = (self.draw_below(row_count), self.choose(&[0, 0, -1, 1 << 45]));
        let distances = Distances::new(case).ok()?;
        let mut candidates: Vec<f64> =
            (0..row_count).map(|row| distances.compute(query, row)).collect();
        candidates.retain(|distance| (1e-320..1e308).contains(distance));
        candidates.sort_by(f64::total_cmp);
        let distance = candidates.get(k.saturating_sub(1)).or(candidates.last())?;
        Some(f64::from_bits(distance.to_bits().saturating_add_signed(ulp_offset)))
    }

    /// Cubes of lattice points along the diagonal, in which tied distances are common.
    fn generate_lattice(
        &mut self,
        row_count: usize,
        column_count: usize,
        metric: Metric,
    ) -> Vec<Vec<f64>> {
        let (side, cube_count) = (self.choose(&[2, 3, 8, 30, 60_000]), self.choose(&[1, 1, 3, 9]));
        let (step, offset) = match metric {
            Metric::Geo => (self.choose(&[1e-5, 9.0]) / side as f64, self.choose(&[0.0, -90.0])),
            Metric::Haversine => (self.choose(&[1e-7, 0.15]) / side as f64, 0.0),
            _ => self.choose_scale_and_offset(),
        };
        let generate_point = |_| {
            let corner = self.draw_below(cube_count) * side;
            (0..column_count)
                .map(|_| offset + step * (corner + self.draw_below(side)) as f64)
                .collect()
        };
        (0..row_count).map(generate_point).collect()
    }

    /// Blobs that strain the error bounds of quantized and projected rows.
    fn generate_blobs(&mut self, row_count: usize, column_count: usize) -> Vec<Vec<f64>> {
        let has_heavy_tails = self.draw_one_in(3);
        // A radius of 0 gives exact duplicates, and the tiny ones give near-equal rows.
        let radius = self.choose(&[1.0, 1.0, 0.3, 0.01, 1e-7, 1e-15, 0.0]);
        let (scale, offset) = self.choose_scale_and_offset();
        let mut column_scales = vec![scale; column_count];
        column_scales[self.draw_below(column_count)] *= self.choose(&[1.0, 1.0, 300.0, 1e6]);
        let center_count = self.choose(&[1, 3, 9, 30]);
        let draw_vector = |source: &mut Self| -> Vec<f64> {
            let exponent = if has_heavy_tails { -1 } else { 1 };
            (0..column_count).map(|_| source.draw_uniform().powi(exponent)).collect()
        };
        let centers: Vec<Vec<f64>> = (0..center_count).map(|_| draw_vector(self)).collect();
        let generate_point = |_| {
            let (center, noise) = (&centers[self.draw_below(center_count)], draw_vector(self));
            (0..column_count)
                .map(|column| {
                    offset + column_scales[column] * (center[column] + radius * noise[column])
                })
                .collect()
        };
        (0..row_count).map(generate_point).collect()
    }

    /// Periods on the scale of the data, which some rows exceed.
    fn choose_periods(&mut self, points: &[Vec<f64>]) -> Vec<f64> {
        let choose_period = |column: usize| {
            let values = [0; 4].map(|_| points[self.draw_below(points.len())][column].abs());
            let period =
                values.into_iter().fold(0.0, f64::max) * self.choose(&[0.0, 0.3, 1.0, 1.0, 1.1]);
            if period.is_finite() { period } else { 0.0 }
        };
        (0..points[0].len()).map(choose_period).collect()
    }

    fn choose_scale_and_offset(&mut self) -> (f64, f64) {
        let scale = self.choose(&[1.0, 1.0, 0.1, 0.3e-20, 7e20]);
        (scale, self.choose(&[0.0, 0.0, 0.0, -1.0, 6e5, 1.7e9]))
    }

    /// Add missing values, sentinel rows, duplicates and, if requested, extreme values.
    fn add_anomalies(&mut self, points: &mut [Vec<f64>], metric: Metric, has_extreme_values: bool) {
        const EXTREME_VALUES: [f64; 10] =
            [f64::MAX, f64::MIN, 1e300, 1e160, -1e-160, 1e-300, 5e-324, -0.0, 1e39, 1e-46];
        let sentinel = match metric {
            Metric::Geo => 90.0,
            Metric::Haversine => -1.5,
            _ => self.choose(&[0.0, 0.0, 1e7, -1e12, -3.4e38]),
        };
        if has_extreme_values {
            let scale = self.choose(&[1.0, 1e150, 1e-150, 1e-310, 1e290]);
            points.iter_mut().flatten().for_each(|value| *value *= scale);
        }
        let duplicates_per_64_rows = self.choose(&[8, 8, 8, 48]);
        for row in 0..points.len() {
            let column = self.draw_below(points[row].len());
            match self.draw_below(64) {
                63 => points[row][column] = self.choose(&[f64::NAN, f64::INFINITY]),
                62 => points[row].fill(sentinel),
                56..62 if has_extreme_values => points[row][column] = self.choose(&EXTREME_VALUES),
                roll if row > 0 && roll < duplicates_per_64_rows => {
                    points[row] = points[row - 1].clone();
                }
                _ => {}
            }
        }
    }
}
