//! Which neighbor a nearest-neighbor search finds, and the weights that define it.

use crate::data::attributes::RowAttributes;
use crate::index::SpatialIndex;
use crate::index::bvh::Node;

/// Up to this weight, a sum over all rows is an exact `f64`.
const MAX_INTEGER_WEIGHT: u32 = 1 << 20;

/// The neighbor at which the weights, nearest first, reach `min_samples`.
#[derive(Clone, Copy)]
pub struct NeighborRank<'a> {
    pub min_samples: u64,
    /// `None` for weights of 1.
    pub weights: Option<&'a SortedWeights>,
}

impl<'a> NeighborRank<'a> {
    /// The weights by sorted index, unless all are 1.
    #[inline(always)]
    pub fn get_weight_values(self) -> Option<&'a [f64]> {
        self.weights.map(|weights| &weights.values[..])
    }

    #[inline(always)]
    pub fn get_weight(self, sorted_index: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights.values[sorted_index])
    }

    /// Whether some point of `node` has a positive weight.
    #[inline(always)]
    pub fn has_weight(self, node: Node) -> bool {
        self.weights.is_none_or(|weights| weights.has_weight_by_node[node.index()])
    }

    /// The typical number of points up to this rank, if all weights are integers.
    pub fn estimate_point_count(self) -> Option<u64> {
        let mean_weight = self.weights.map_or(Some(1), |weights| weights.mean_integer_weight);
        mean_weight.map(|weight| self.min_samples / weight)
    }
}

/// The non-negative weights of indexed points.
pub struct SortedWeights {
    values: Vec<f64>,
    has_weight_by_node: Vec<bool>,
    /// The rounded mean, at least 1. `None` unless all weights are integers up to [`MAX_INTEGER_WEIGHT`].
    mean_integer_weight: Option<u64>,
}

impl SortedWeights {
    /// `None` if every indexed point has weight 1.
    pub fn new(index: &SpatialIndex, attributes: RowAttributes) -> Option<Self> {
        let points = &index.points;
        let values = points.sort_values(index.get_weights(attributes)?);
        if values.iter().all(|&weight| weight == 1.0) {
            return None;
        }
        let has_weight =
            |tile| values[points.layout.range(tile)].iter().any(|&weight| weight > 0.0);
        let has_weight_by_node = points.bvh.reduce_nodes(has_weight, |a, b| a || b);
        let is_integer =
            |&weight: &f64| f64::from((weight as u32).min(MAX_INTEGER_WEIGHT)) == weight;
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let mean_integer_weight =
            values.iter().all(is_integer).then_some(mean.round().max(1.0) as u64);
        Some(Self { values, has_weight_by_node, mean_integer_weight })
    }
}
