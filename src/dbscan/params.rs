//! The parameters and the result of DBSCAN.

use crate::{Algorithm, Error, Result};

/// The label of a border: a point that is within `eps` of a core and is not a core itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Border {
    /// It joins the lowest-numbered of their clusters.
    #[default]
    First,
    /// It joins the nearest core's cluster, and on a tie the lower-numbered.
    Nearest,
    /// It is noise.
    Noise,
}

/// Checked parameters of DBSCAN.
#[derive(Clone, Copy, Debug)]
pub struct Params<'a> {
    pub(crate) eps: f64,
    pub(crate) min_samples: u64,
    pub(crate) algorithm: Algorithm,
    pub(crate) border: Border,
    pub(crate) may_be_core: Option<&'a [bool]>,
}

impl<'a> Params<'a> {
    /// Points within `eps` are neighbors, and one with `min_samples` of them, itself included, is
    /// a core.
    ///
    /// # Errors
    /// Unless both are above 0.
    pub fn new(eps: f64, min_samples: u64) -> Result<Self> {
        for (name, value) in [("eps", eps), ("min_samples", min_samples as f64)] {
            if value.is_nan() || value <= 0.0 {
                return Err(Error::Parameter { name, expected: "above 0", value });
            }
        }
        let (algorithm, border) = Default::default();
        Ok(Self { eps, min_samples, algorithm, border, may_be_core: None })
    }

    /// Use this index.
    #[must_use]
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// Label borders by this rule.
    #[must_use]
    pub fn border(self, border: Border) -> Self {
        Self { border, ..self }
    }

    /// Let only these rows be cores. The others still count as neighbors: this is for the halo of
    /// a region of a larger data set, where not all neighbors are present.
    #[must_use]
    pub fn may_be_core(self, rows: &'a [bool]) -> Self {
        Self { may_be_core: Some(rows), ..self }
    }
}

/// The result of DBSCAN.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Clustering {
    /// Each row's cluster, or -1 for noise. Clusters are numbered by their first core.
    pub labels: Vec<i64>,
    /// Whether each row is a core.
    pub is_core: Vec<bool>,
    /// The number of clusters.
    pub clusters: usize,
}

/// Each cluster's label after those with fewer than `min_size` rows are removed, or -1.
#[must_use]
pub fn renumbering(sizes: &[i64], min_size: i64) -> Vec<i64> {
    let mut labels = 0..;
    sizes
        .iter()
        .map(|&size| if size < min_size { -1 } else { labels.next().unwrap_or(-1) })
        .collect()
}
