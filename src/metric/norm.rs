//! The three norms that the SIMD kernels compute, each as a fold over axes into a reduced distance.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;

use crate::data::points::{Real, fast_max};

/// A sum of powers in this range has not overflowed, and has lost nothing significant to underflow.
pub const SAFE_SUM_RANGE: RangeInclusive<f64> = 1e-270..=1e290;

/// A norm in reduced form: the Euclidean norm stays squared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    SquaredL2,
    L1,
    LInf,
}

impl Norm {
    /// Accumulate the `difference` on one axis into `reduced`. This defines the reference distance.
    #[inline(always)]
    pub fn fold(self, reduced: f64, difference: f64) -> f64 {
        match self {
            Self::SquaredL2 => reduced + difference * difference,
            Self::L1 => reduced + difference.abs(),
            Self::LInf => fast_max(reduced, difference.abs()),
        }
    }

    /// Apply [`Self::fold`] to every lane. Only `f32`, which is already approximate, may use fused
    /// multiply-add.
    #[inline(always)]
    pub fn fold_lanes<S: Simd, V: SimdFloat<S, Element: Real>>(
        self,
        reduced: V,
        difference: V,
    ) -> V {
        match self {
            Self::SquaredL2 if V::Element::IS_EXACT => reduced + difference * difference,
            Self::SquaredL2 => difference.mul_add(difference, reduced),
            Self::L1 => reduced + difference.abs(),
            Self::LInf => reduced.max(difference.abs()),
        }
    }

    /// Combine the reduced distances `a` and `b` of two disjoint sets of axes.
    #[inline(always)]
    pub fn merge_lanes<S: Simd, V: SimdFloat<S>>(self, a: V, b: V) -> V {
        if self == Self::LInf { a.max(b) } else { a + b }
    }

    /// Convert a reduced distance to a distance.
    #[inline(always)]
    pub fn to_length(self, reduced: f64) -> f64 {
        if self == Self::SquaredL2 { reduced.sqrt() } else { reduced }
    }

    /// Convert a distance to a reduced distance.
    #[inline(always)]
    pub fn to_reduced(self, distance: f64) -> f64 {
        if self == Self::SquaredL2 { distance * distance } else { distance }
    }
}

/// A norm selected at compile time.
pub trait StaticNorm: 'static {
    const NORM: Norm;
}

pub struct SquaredL2;
pub struct L1;
pub struct LInf;

impl StaticNorm for SquaredL2 {
    const NORM: Norm = Norm::SquaredL2;
}
impl StaticNorm for L1 {
    const NORM: Norm = Norm::L1;
}
impl StaticNorm for LInf {
    const NORM: Norm = Norm::LInf;
}

/// Evaluate `$body` with `$static_norm` bound to the [`StaticNorm`] type of `$norm`.
macro_rules! with_norm {
    ($norm:expr, $static_norm:ident => $body:expr) => {{
        use $crate::metric::norm::{self, Norm};
        match $norm {
            Norm::SquaredL2 => {
                type $static_norm = norm::SquaredL2;
                $body
            }
            Norm::L1 => {
                type $static_norm = norm::L1;
                $body
            }

            Norm::LInf => {
                type $static_norm = norm::LInf;
                $body
            }
        }
    }};
}
pub(crate) use with_norm;
