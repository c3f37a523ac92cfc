//! The input of every algorithm for sparse rows. Each algorithm adds its method in its own module.

use super::attributes::RowAttributes;
use super::sparse::SparsePoints;
use crate::metric::sparse::SparseDistance;
use crate::{Metric, Result, Times};

/// Sparse points with a metric and attributes. Labels and distances equal those of a
/// [`Dataset`](crate::Dataset) of the same rows, and [`Algorithm`](crate::Algorithm) has no effect.
///
/// ```
/// use gridscan::{Metric, Params, Runner, SparseDataset, SparsePoints};
///
/// // The rows [1, 0, 0], [2, 0, 0] and [0, 0, 5].
/// let points = SparsePoints::new(&[0, 1, 2, 3], &[0, 0, 2], &[1.0, 2.0, 5.0], 3)?;
/// let dataset = SparseDataset::new(points, Metric::Cosine)?;
/// assert_eq!(dataset.cluster(&Params::new(0.1, 2)?, Runner::default())?.labels, [0, 0, -1]);
/// # Ok::<(), gridscan::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseDataset<'a> {
    pub(crate) points: SparsePoints<'a>,
    pub(crate) distance: SparseDistance,
    pub(crate) attributes: RowAttributes<'a>,
    pub(crate) skip_missing: bool,
}

impl<'a> SparseDataset<'a> {
    /// Points of weight 1, all in one group.
    ///
    /// # Errors
    /// Unless `metric` is Euclidean, Manhattan or cosine.
    pub fn new(points: SparsePoints<'a>, metric: Metric) -> Result<Self> {
        let attributes = RowAttributes::uniform(points.row_count());
        Ok(Self { points, distance: SparseDistance::new(metric)?, attributes, skip_missing: false })
    }

    /// Set the weights and the groups, as for [`RowAttributes::new`].
    ///
    /// # Errors
    /// As for [`RowAttributes::new`].
    pub fn with(self, weights: Option<&'a [f64]>, groups: Option<&'a [u32]>) -> Result<Self> {
        let attributes = RowAttributes::new(self.points.row_count(), weights, groups)?;
        Ok(Self { attributes: attributes.with_times(self.attributes.times)?, ..self })
    }

    /// Give the rows times, as for [`RowAttributes::with_times`]. Set the groups first.
    ///
    /// # Errors
    /// As for [`RowAttributes::with_times`].
    pub fn with_times(self, times: Option<Times<'a>>) -> Result<Self> {
        Ok(Self { attributes: self.attributes.with_times(times)?, ..self })
    }

    /// Whether a row with NaN or infinity is noise with no weight, instead of an error.
    #[must_use]
    pub fn skip_missing(self, skip_missing: bool) -> Self {
        Self { skip_missing, ..self }
    }
}
