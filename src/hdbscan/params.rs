//! The parameters of an HDBSCAN extraction.

use crate::{Error, Result};

/// How clusters are selected from the condensed tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SelectionMethod {
    /// Keep a cluster unless the best selection among its descendants has a greater total stability.
    #[default]
    ExcessOfMass,
    /// Keep the clusters that never split.
    Leaf,
}

/// Validated parameters of HDBSCAN. The size of a cluster is the sum of the weights of its rows.
#[derive(Clone, Copy, Debug)]
pub struct HdbscanParams {
    pub(super) min_cluster_size: f64,
    pub(super) max_cluster_size: f64,
    pub(super) selection_method: SelectionMethod,
    pub(super) selection_epsilon: f64,
    pub(super) allow_single_cluster: bool,
}

impl HdbscanParams {
    /// Components smaller than `min_cluster_size` are not clusters.
    ///
    /// # Errors
    /// If `min_cluster_size` is 0.
    pub fn new(min_cluster_size: u64) -> Result<Self> {
        Ok(Self {
            min_cluster_size: validate_size("min_cluster_size", min_cluster_size)?,
            max_cluster_size: f64::INFINITY,
            selection_method: SelectionMethod::default(),
            selection_epsilon: 0.0,
            allow_single_cluster: false,
        })
    }

    /// Select clusters by `selection_method`.
    #[must_use]
    pub fn cluster_selection_method(self, selection_method: SelectionMethod) -> Self {
        Self { selection_method, ..self }
    }

    /// Replace a selected cluster born below `epsilon` by its nearest eligible ancestor born above
    /// `epsilon` or, if there is none, by its highest eligible ancestor.
    ///
    /// # Errors
    /// If `epsilon` is negative or NaN.
    pub fn cluster_selection_epsilon(self, epsilon: f64) -> Result<Self> {
        if epsilon >= 0.0 {
            Ok(Self { selection_epsilon: epsilon, ..self })
        } else {
            let name = "cluster_selection_epsilon";
            Err(Error::Parameter { name, expected: "non-negative", value: epsilon })
        }
    }

    /// Keep [`SelectionMethod::ExcessOfMass`] from selecting clusters above `max_cluster_size`.
    ///
    /// # Errors
    /// If `max_cluster_size` is 0.
    pub fn max_cluster_size(self, max_cluster_size: u64) -> Result<Self> {
        Ok(Self { max_cluster_size: validate_size("max_cluster_size", max_cluster_size)?, ..self })
    }

    /// Whether the root of a group is eligible for selection.
    #[must_use]
    pub fn allow_single_cluster(self, allow_single_cluster: bool) -> Self {
        Self { allow_single_cluster, ..self }
    }
}

fn validate_size(name: &'static str, size: u64) -> Result<f64> {
    match size {
        0 => Err(Error::Parameter { name, expected: "at least 1", value: 0.0 }),
        _ => Ok(size as f64),
    }
}
