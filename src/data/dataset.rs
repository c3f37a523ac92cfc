//! The input of every algorithm. Each algorithm adds its method in its own module.

use super::attributes::RowAttributes;
use crate::{Error, Metric, Points, Result, Times};

/// Dense points with a metric and optional weights, groups, times and periods.
#[derive(Clone, Debug)]
pub struct Dataset<'a> {
    pub(crate) points: Points<'a>,
    pub(crate) metric: Metric,
    pub(crate) attributes: RowAttributes<'a>,
    pub(crate) skip_missing: bool,
    /// The period of each column, or none for open space.
    pub(crate) periods: &'a [f64],
}

impl<'a> Dataset<'a> {
    /// Points of weight 1, all in one group.
    #[must_use]
    pub fn new(points: Points<'a>, metric: Metric) -> Self {
        let attributes = RowAttributes::uniform(points.rows());
        Self { points, metric, attributes, skip_missing: false, periods: &[] }
    }

    /// Give the rows weights or groups, as for [`RowAttributes::new`].
    ///
    /// # Errors
    /// As for [`RowAttributes::new`].
    pub fn with(self, weights: Option<&'a [f64]>, groups: Option<&'a [u32]>) -> Result<Self> {
        let attributes = RowAttributes::new(self.points.rows(), weights, groups)?;
        Ok(Self { attributes: attributes.with_times(self.attributes.times)?, ..self })
    }

    /// Give the rows times, as for [`RowAttributes::with_times`]. Set the groups first.
    ///
    /// # Errors
    /// As for [`RowAttributes::with_times`].
    pub fn with_times(self, times: Option<Times<'a>>) -> Result<Self> {
        Ok(Self { attributes: self.attributes.with_times(times)?, ..self })
    }

    /// Make space periodic, with one period for each column and 0 for an open axis. Coordinates are
    /// reduced modulo their period `L`, and a difference `d` becomes `min(d, L - d)`.
    ///
    /// # Errors
    /// If the length is wrong, a period is negative or not finite, or the metric is cosine, on
    /// bits or on a sphere.
    pub fn with_periods(self, periods: &'a [f64]) -> Result<Self> {
        if matches!(self.metric, Metric::Cosine | Metric::BitHamming)
            || self.metric.sphere_radius().is_some()
        {
            return Err(Error::PeriodicMetric);
        }
        if periods.len() != self.points.columns() {
            let value = periods.len() as f64;
            return Err(Error::Parameter { name: "periods", expected: "as long as a row", value });
        }
        match periods.iter().find(|period| !(0.0..f64::INFINITY).contains(period)) {
            Some(&value) => {
                Err(Error::Parameter { name: "periods", expected: "finite and at least 0", value })
            }
            None => Ok(Self { periods, ..self }),
        }
    }

    /// Whether a row with NaN or infinity is noise with no weight, instead of an error.
    #[must_use]
    pub fn skip_missing(self, skip_missing: bool) -> Self {
        Self { skip_missing, ..self }
    }

    /// The approximate number of values that a call processes. A Minkowski power costs about 16
    /// squares, and a byte holds 8 bits.
    pub(crate) fn work(&self) -> usize {
        let cost = match self.metric {
            Metric::Minkowski(_) => 16,
            Metric::BitHamming => 8,
            _ => 1,
        };
        (self.points.rows() * self.points.columns().max(2)).saturating_mul(cost)
    }
}
