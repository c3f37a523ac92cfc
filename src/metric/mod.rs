//! The metrics that the engine computes.

pub mod distance;
pub mod embedding;
mod filter;
pub mod norm;
pub mod predicate;
pub mod sparse;

/// The mean radius of the Earth in metres, which [`Metric::Geo`] uses.
pub const EARTH_RADIUS: f64 = 6_371_008.8;

/// How far apart two rows are. Every distance is computed in `f64`, in column order and without
/// fused multiply-add.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// The root of the sum of squared differences.
    #[default]
    Euclidean,
    /// The sum of absolute differences.
    Manhattan,
    /// The largest absolute difference.
    Chebyshev,
    /// The `p`-th root of the sum of absolute differences to the `p`, for a finite `p` above 0.
    Minkowski(f64),
    /// Half the squared distance of the normalised rows. A zero row is at 1 from every other row.
    Cosine,
    /// Radians between (latitude, longitude) in radians.
    Haversine,
    /// Metres between (latitude, longitude) in degrees.
    Geo,
    /// The number of differing bits between rows of `u8`.
    BitHamming,
}

impl Metric {
    /// The radius, if the rows are positions on a sphere.
    pub(crate) fn sphere_radius(self) -> Option<f64> {
        match self {
            Self::Haversine => Some(1.0),
            Self::Geo => Some(EARTH_RADIUS),
            _ => None,
        }
    }
}
