//! Boxes around points, on the leading principal directions.

use fearless_simd::{f32x16, prelude::*};

use crate::data::points::{fast_max, fast_min};
use crate::util::mask::{LANES, LaneMask};

pub const BOX_AXES: usize = 16;

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
pub struct ProjectedBox {
    low: [f32; BOX_AXES],
    high: [f32; BOX_AXES],
}

impl ProjectedBox {
    pub const EMPTY: Self =
        Self { low: [f32::INFINITY; BOX_AXES], high: [f32::NEG_INFINITY; BOX_AXES] };

    #[inline(always)]
    pub fn around(point: [f32; BOX_AXES]) -> Self {
        Self { low: point, high: point }
    }

    #[inline(always)]
    pub fn include(&mut self, other: &Self) {
        for axis in 0..BOX_AXES {
            self.low[axis] = fast_min(self.low[axis], other.low[axis]);
            self.high[axis] = fast_max(self.high[axis], other.high[axis]);
        }
    }

    /// Whether a point of this box may be within `radius` of one of `other`.
    #[inline(always)]
    pub fn is_within<S: Simd>(&self, simd: S, other: &Self, radius: f32) -> bool {
        let below =
            f32x16::load_array_ref(simd, &self.low) - f32x16::load_array_ref(simd, &other.high);
        let above =
            f32x16::load_array_ref(simd, &other.low) - f32x16::load_array_ref(simd, &self.high);
        let gaps = below.max(above).max(0.0);
        (gaps * gaps).reduce_sum() <= radius * radius.abs()
    }

    /// A value that grows with the distance between the centers of two boxes.
    pub fn measure_center_offset(&self, other: &Self) -> f32 {
        let get_offset =
            |axis: usize| self.low[axis] + self.high[axis] - other.low[axis] - other.high[axis];
        (0..BOX_AXES).fold(0.0, |sum: f32, axis| sum.algebraic_add(get_offset(axis).powi(2)))
    }
}

/// One box and its center in each lane.
#[derive(Default)]
#[repr(align(64))]
pub struct BoxLanes {
    low: [[f32; LANES]; BOX_AXES],
    high: [[f32; LANES]; BOX_AXES],
    centers: [[f32; LANES]; BOX_AXES],
}

impl BoxLanes {
    pub fn set(&mut self, lane: usize, bounds: &ProjectedBox, center: &[f32; BOX_AXES]) {
        for axis in 0..BOX_AXES {
            self.centers[axis][lane] = center[axis];
            (self.low[axis][lane], self.high[axis][lane]) = (bounds.low[axis], bounds.high[axis]);
        }
    }

    /// Each lane's squared distance from `center`.
    #[inline(always)]
    pub fn measure_centers<S: Simd>(&self, simd: S, center: &[f32; BOX_AXES]) -> f32x16<S> {
        let mut squares = f32x16::splat(simd, 0.0);
        for (centers, &coordinate) in self.centers.iter().zip(center) {
            let offsets = f32x16::load_array_ref(simd, centers) - coordinate;
            squares = offsets.mul_add(offsets, squares);
        }
        squares
    }

    /// The lanes whose box may have a point within their radius of one of `other`.
    #[inline(always)]
    pub fn find_within<S: Simd>(&self, other: &ProjectedBox, radii: f32x16<S>) -> LaneMask {
        let mut squares = f32x16::splat(radii.simd, 0.0);
        for axis in 0..BOX_AXES {
            let below = f32x16::load_array_ref(radii.simd, &self.low[axis]) - other.high[axis];
            let above = other.low[axis] - f32x16::load_array_ref(radii.simd, &self.high[axis]);
            let gaps = below.max(above).max(0.0);
            squares = gaps.mul_add(gaps, squares);
        }
        LaneMask::from_simd(squares.simd_le(radii * radii.abs()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::vectorized;

    #[test]
    fn boxes_are_within_a_radius_from_their_exact_gap_on() {
        // The gap is 1 on every axis, on alternating sides.
        let create_point = |offset: f32| std::array::from_fn(|axis| offset * [1.0, -1.0][axis % 2]);
        let [mut first, mut second] =
            [0.0, 2.0].map(|offset| ProjectedBox::around(create_point(offset)));
        first.include(&ProjectedBox::around(create_point(1.0)));
        second.include(&ProjectedBox::around(create_point(3.0)));
        let mut lanes = BoxLanes::default();
        lanes.set(0, &first, &[0.0; BOX_AXES]);
        for (radius, expected) in [(4.0, true), (3.99, false), (-5.0, false)] {
            vectorized!(simd => {
                assert_eq!(first.is_within(simd, &second, radius), expected);
                assert_eq!(lanes.find_within(&second, f32x16::splat(simd, radius)).contains(0), expected);
            });
        }
    }
}
