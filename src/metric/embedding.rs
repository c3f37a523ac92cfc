//! Validated points, mapped to a space where their metric is a norm of differences: rows under
//! cosine and positions on a sphere become unit vectors, and bytes become their bits.

use std::f64::consts::FRAC_PI_2;

use super::Metric;
use super::norm::SAFE_SUM_RANGE;
use crate::data::bounds::BoundingBox;
use crate::data::elements::with_values;
use crate::data::points::{Points, Real};
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::{Dataset, Error, Result, Runner};

/// Rows of up to this many columns are copied to normalize, widen or select them. Wider ones are
/// converted when read.
const MAX_STORED_COLUMNS: usize = 32;

/// Points in the space where distances are computed.
pub struct EmbeddedPoints<'a> {
    pub metric: Metric,
    /// The coordinates, unless there are `factors`.
    pub points: Points<'a>,
    /// If not empty, the rows are not yet normalized, and multiplying by these normalizes them
    /// to within rounding.
    pub factors: Vec<f64>,
    /// Contains every row that is not missing.
    pub bounds: BoundingBox,
    /// Each axis's period, which is infinite if it is open. Empty if all are open.
    pub periods: Vec<f64>,
    missing_mask: Vec<bool>,
    zero_mask: Vec<bool>,
}

impl Dataset<'_> {
    /// The points in the space where the metric is a norm of their differences, row by row: unit
    /// vectors for cosine and on a sphere. Also returns the number of columns.
    ///
    /// # Errors
    /// As for [`Self::cluster`].
    #[doc(hidden)]
    pub fn embedded(&self, runner: Runner) -> Result<(Vec<f64>, usize)> {
        runner.run(self.work(), || {
            let embedded = self.embed()?;
            let column_count = embedded.columns();
            let read_row = |row, out: &mut [f64]| embedded.read(row, out);
            Ok((collect_rows(embedded.rows(), column_count, read_row), column_count))
        })
    }

    /// Check that the points suit the metric.
    ///
    /// # Errors
    /// As for [`Self::cluster`].
    pub fn validate(&self, runner: Runner) -> Result<()> {
        runner.run(self.work(), || self.embed().map(drop))
    }

    pub(crate) fn embed(&self) -> Result<EmbeddedPoints<'_>> {
        self.embed_points(self.points.borrowed())
    }

    /// Embed other `points`, such as a selection of the rows, in the same space.
    pub(crate) fn embed_points<'p>(&self, points: Points<'p>) -> Result<EmbeddedPoints<'p>> {
        Ok(EmbeddedPoints::new(points, self.metric, self.skip_missing)?.wrap_axes(self.periods))
    }
}

impl<'a> EmbeddedPoints<'a> {
    pub fn new(points: Points<'a>, metric: Metric, skip_missing: bool) -> Result<Self> {
        if let Metric::Minkowski(p) = metric
            && !(p > 0.0 && p.is_finite())
        {
            return Err(Error::Parameter { name: "p", expected: "finite and above 0", value: p });
        }
        let points = match (metric, points.columns()) {
            (Metric::BitHamming, _) => points.into_bits()?,
            (_, columns @ ..=MAX_STORED_COLUMNS) if points.is_packed() => {
                Points::owned(points.widen(), columns)
            }
            _ => points,
        };
        let squared_norms = (metric == Metric::Cosine).then(|| estimate_squared_norms(&points));
        // Finite norms prove that all values are finite, which saves a pass over them.
        let (bounds, is_finite) = match &squared_norms {
            Some(norms) => (BoundingBox::empty(0), norms.iter().all(|norm| norm.is_finite())),
            None => points.compute_bounds(),
        };
        let missing_mask =
            if is_finite { Vec::new() } else { flag_rows(&points, |x| !x.is_finite()) };
        if !skip_missing && let Some(row) = missing_mask.iter().position(|&is_missing| is_missing) {
            return Err(Error::NotFinite { row });
        }
        let mut embedded = Self {
            metric,
            points,
            factors: Vec::new(),
            bounds,
            periods: Vec::new(),
            missing_mask,
            zero_mask: Vec::new(),
        };
        if let Some(squared_norms) = squared_norms {
            embedded.normalize_rows(squared_norms);
        } else if metric.sphere_radius().is_some() {
            embedded.map_to_sphere()?;
        }
        Ok(embedded)
    }

    /// Make each axis periodic whose value in `periods` is positive and finite.
    pub fn wrap_axes(mut self, periods: &[f64]) -> Self {
        let periods: Vec<f64> = periods
            .iter()
            .map(|&period| if period > 0.0 { period } else { f64::INFINITY })
            .collect();
        let periodic_axes = (0..periods.len()).filter(|&axis| periods[axis].is_finite());
        if periodic_axes
            .clone()
            .any(|axis| self.bounds.low[axis] < 0.0 || self.bounds.high[axis] >= periods[axis])
        {
            self.replace_points(periods.len(), |points, row, out| {
                points.read(row, out);
                periodic_axes
                    .clone()
                    .for_each(|axis| out[axis] = out[axis].rem_euclid(periods[axis]));
            });
        }
        if periodic_axes.count() > 0 {
            self.periods = periods;
        }
        self
    }

    /// Some rows, which are not embedded again. Consecutive rows and wide ones are borrowed.
    pub fn select(&self, rows: &[u32]) -> EmbeddedPoints<'_> {
        fn gather<T: bytemuck::Zeroable + Copy + Send + Sync>(
            values: &[T],
            rows: &[u32],
        ) -> Vec<T> {
            if values.is_empty() { Vec::new() } else { buffer::gather(values, rows) }
        }
        let first = rows.first().map_or(0, |&row| row as usize);
        let is_consecutive =
            rows.iter().zip(first..).all(|(&row, expected)| row as usize == expected);
        EmbeddedPoints {
            metric: self.metric,
            points: if is_consecutive {
                self.points.slice(first..first + rows.len())
            } else if self.columns() > MAX_STORED_COLUMNS {
                self.points.view_rows(rows)
            } else {
                self.points.select(rows)
            },
            factors: gather(&self.factors, rows),
            bounds: self.bounds.clone(),
            periods: self.periods.clone(),
            missing_mask: gather(&self.missing_mask, rows),
            zero_mask: gather(&self.zero_mask, rows),
        }
    }

    pub fn is_periodic(&self) -> bool {
        !self.periods.is_empty()
    }

    pub fn rows(&self) -> usize {
        self.points.rows()
    }

    pub fn columns(&self) -> usize {
        self.points.columns()
    }

    pub fn has_missing(&self) -> bool {
        !self.missing_mask.is_empty()
    }

    pub fn is_missing(&self, row: usize) -> bool {
        self.missing_mask.get(row) == Some(&true)
    }

    /// Whether the metric is cosine and a row is all zeros. No coordinates give its distances.
    pub fn has_zero_rows(&self) -> bool {
        !self.zero_mask.is_empty()
    }

    pub fn is_zero_row(&self, row: usize) -> bool {
        self.zero_mask.get(row) == Some(&true)
    }

    /// The factor that turns a row of `points` into an estimate of the embedded row.
    #[inline(always)]
    pub fn factor(&self, row: usize) -> f64 {
        self.factors.get(row).copied().unwrap_or(1.0)
    }

    /// The exact coordinates of a row.
    #[inline(always)]
    pub fn read(&self, row: usize, out: &mut [f64]) {
        self.points.read(row, out);
        if !self.factors.is_empty() {
            normalize(out);
        }
    }

    /// Whether the square of some difference might overflow or underflow.
    pub fn has_extreme_values(&self) -> bool {
        let is_extreme = |x: f64| (x != 0.0) & x.is_finite() & !(1e-100..1e100).contains(&x.abs());
        // No `f32` is extreme, and cosine never rescales.
        self.points.is_f64()
            && self.metric != Metric::Cosine
            && flag_rows(&self.points, is_extreme).contains(&true)
    }

    fn normalize_rows(&mut self, mut squared_norms: Vec<f64>) {
        let column_count = self.columns();
        if squared_norms.contains(&0.0) {
            self.zero_mask = flag_rows(&self.points, |x| x != 0.0);
            self.zero_mask.iter_mut().for_each(|flag| *flag = !*flag);
        }
        let is_in_safe_range = |(row, squared_norm): (usize, &f64)| {
            SAFE_SUM_RANGE.contains(squared_norm) || self.is_zero_row(row) || self.is_missing(row)
        };
        if column_count > MAX_STORED_COLUMNS
            && squared_norms.iter().enumerate().all(is_in_safe_range)
        {
            for value in squared_norms.iter_mut().filter(|value| **value > 0.0) {
                *value = value.sqrt().recip();
            }
            self.factors = squared_norms;
            self.bounds =
                BoundingBox { low: vec![-1.0; column_count], high: vec![1.0; column_count] };
        } else {
            self.replace_points(column_count, |points, row, out| {
                points.read(row, out);
                normalize(out);
            });
        }
    }

    fn map_to_sphere(&mut self) -> Result<()> {
        if self.columns() != 2 && self.rows() > 0 {
            return Err(Error::NotLatLon { found: self.columns() });
        }
        let is_in_degrees = self.metric == Metric::Geo;
        // A pole that was rounded to `f32` is slightly past pi/2.
        let pole = if is_in_degrees { 90.0 } else { f64::from(FRAC_PI_2 as f32) };
        let read_lat_lon = |points: &Points, row| {
            let mut lat_lon = [0.0; 2];
            points.read(row, &mut lat_lon);
            lat_lon
        };
        if self.bounds.low[0] < -pole || self.bounds.high[0] > pole {
            let rows = (0..self.rows()).filter(|&row| !self.is_missing(row));
            let mut latitudes = rows.map(|row| (row, read_lat_lon(&self.points, row)[0]));
            if let Some((row, value)) = latitudes.find(|(_, value)| value.abs() > pole) {
                return Err(if is_in_degrees {
                    Error::Latitude { row, value }
                } else {
                    Error::Radians { row, value }
                });
            }
        }
        let sin_cos = if is_in_degrees { compute_sin_cos_degrees } else { libm::sincos };
        self.replace_points(3, |points, row, out| {
            let [latitude, longitude] = read_lat_lon(points, row).map(sin_cos);
            out.copy_from_slice(&[latitude.1 * longitude.1, latitude.1 * longitude.0, latitude.0]);
        });
        Ok(())
    }

    fn replace_points(
        &mut self,
        column_count: usize,
        map_row: impl Fn(&Points, usize, &mut [f64]) + Sync,
    ) {
        let values =
            collect_rows(self.rows(), column_count, |row, out| map_row(&self.points, row, out));
        self.points = Points::owned(values, column_count);
        self.bounds = self.points.compute_bounds().0;
    }
}

/// A row-major matrix whose rows `write_row` fills in parallel.
fn collect_rows(
    row_count: usize,
    column_count: usize,
    write_row: impl Fn(usize, &mut [f64]) + Sync,
) -> Vec<f64> {
    let mut values = buffer::zeroed(row_count * column_count);
    parallel::for_each_row_chunk(&mut values, column_count, |rows, chunk| {
        rows.zip(chunk.chunks_exact_mut(column_count)).for_each(|(row, out)| write_row(row, out));
    });
    values
}

/// For each row, whether any of its values passes `test`.
fn flag_rows(points: &Points, test: impl Fn(f64) -> bool + Sync) -> Vec<bool> {
    fn test_row<T: Real>(row: &[T], test: impl Fn(f64) -> bool) -> bool {
        row.iter().fold(false, |found, &value| found | test(value.into()))
    }
    buffer::from_fn(
        points.rows(),
        |row| with_values!(points.get_row(row), point => test_row(point, &test)),
    )
}

fn estimate_squared_norms(points: &Points) -> Vec<f64> {
    let mut squared_norms = buffer::zeroed(points.rows());
    let step = parallel::get_chunk_len().div_ceil(points.columns());
    let tasks = squared_norms.chunks_mut(step).zip(parallel::ranges(points.rows(), step));
    parallel::for_each(tasks, |(squared_norms, rows)| {
        with_values!(points.slice(rows).to_values(), values => vectorized!(_ => {
            for (out, row) in squared_norms.iter_mut().zip(values.chunks_exact(points.columns())) {
                *out = estimate_squared_norm(row);
            }
        }));
    });
    squared_norms
}

/// The sum of squares, in whichever order vectorizes.
#[inline(always)]
pub fn estimate_squared_norm<T: Real>(row: &[T]) -> f64 {
    row.iter().fold(0.0, |sum: f64, &value| sum.algebraic_add(value.into() * value.into()))
}

/// Divide a row by its length, unless it is zero.
pub fn normalize(row: &mut [f64]) {
    let sum_squares = |row: &[f64]| row.iter().map(|value| value * value).sum::<f64>();
    let mut squared_norm = sum_squares(row);
    if !SAFE_SUM_RANGE.contains(&squared_norm) {
        let largest = row.iter().fold(0.0, |largest, value| value.abs().max(largest));
        // Scaling by a power of two does not round.
        let exponent = libm::frexp(largest).1;
        row.iter_mut().for_each(|value| *value = libm::ldexp(*value, -exponent));
        squared_norm = sum_squares(row);
    }
    if squared_norm > 0.0 {
        let length = squared_norm.sqrt();
        row.iter_mut().for_each(|value| *value /= length);
    }
}

/// Multiples of 90 are removed exactly, so that 180 and -180 are one meridian and a pole one point.
fn compute_sin_cos_degrees(angle: f64) -> (f64, f64) {
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let angle = if angle.abs() > 360.0 { libm::fmod(angle, 360.0) } else { angle };
    let rounded = angle * (1.0 / 90.0) + ROUNDER;
    let (sin, cos) = libm::sincos((angle - 90.0 * (rounded - ROUNDER)).to_radians());
    let sines = [sin, cos, -sin, -cos];
    let quadrant = rounded.to_bits() as usize % 4;
    (sines[quadrant], sines[(quadrant + 1) % 4])
}
