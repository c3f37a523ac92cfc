//! Bit masks over the lanes of a tile, and over the lane pairs of two tiles.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

use bytemuck::Zeroable;
use fearless_simd::{f64x8, mask16x16, mask32x16, prelude::*, u16x16, u32x16};

/// Maximum number of points in a tile.
pub const LANES: usize = 16;

/// A subset of the lanes of a tile, one bit per lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
pub struct LaneMask(pub u16);

impl LaneMask {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u16::MAX);

    #[inline(always)]
    pub fn from_lane_count(count: usize) -> Self {
        debug_assert!(count <= LANES);
        Self(((1u32 << count) - 1) as u16)
    }

    #[inline(always)]
    pub fn from_lane(lane: usize) -> Self {
        Self(1 << lane)
    }

    #[inline(always)]
    pub fn from_simd<S: Simd>(mask: impl SimdMask<S>) -> Self {
        Self(mask.to_bitmask() as u16)
    }

    #[inline(always)]
    pub fn to_simd<S: Simd>(self, simd: S) -> mask32x16<S> {
        mask32x16::from_bitmask(simd, self.0.into())
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline(always)]
    pub fn contains(self, lane: usize) -> bool {
        self.0 >> lane & 1 == 1
    }

    #[inline(always)]
    pub fn first(self) -> Option<usize> {
        (self.0 != 0).then_some(self.0.trailing_zeros() as usize % LANES)
    }

    /// Remove and return the lowest lane.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<usize> {
        let first = self.first();
        self.0 &= self.0.wrapping_sub(1);
        first
    }

    /// Remove up to `count` lanes from a non-empty mask. The last is repeated if there are too few.
    #[inline(always)]
    pub fn pop_batch<const N: usize>(&mut self, count: usize) -> [usize; N] {
        let (mut batch, mut last) = ([0; N], 0);
        for lane in batch.iter_mut().take(count) {
            last = self.pop().unwrap_or(last);
            *lane = last;
        }
        batch
    }

    #[inline(always)]
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || self.pop())
    }

    /// Return the lanes that satisfy `predicate`.
    #[inline(always)]
    pub fn filter(self, mut predicate: impl FnMut(usize) -> bool) -> Self {
        let (mut remaining, mut bits) = (self, 0);
        while let Some(lane) = remaining.pop() {
            bits |= u16::from(predicate(lane)) << lane;
        }
        Self(bits)
    }
}

impl BitAnd for LaneMask {
    type Output = Self;
    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for LaneMask {
    type Output = Self;
    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for LaneMask {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOrAssign for LaneMask {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl SubAssign for LaneMask {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// Point pairs of two tiles: for each query lane, a mask of reference lanes.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct PairMask(pub [u16; LANES]);

impl PairMask {
    /// Restrict `pairs` to `query_lanes` and `reference_lanes`.
    #[inline(always)]
    pub fn restricted<S: Simd>(
        pairs: u16x16<S>,
        query_lanes: LaneMask,
        reference_lanes: LaneMask,
    ) -> Self {
        let query_mask = mask16x16::from_bitmask(pairs.simd, query_lanes.0.into());
        Self(query_mask.select(pairs & reference_lanes.0, u16x16::splat(pairs.simd, 0)).to_array())
    }

    #[inline(always)]
    #[expect(clippy::wrong_self_convention, reason = "it loads from the mask's memory")]
    pub fn to_simd<S: Simd>(&self, simd: S) -> u16x16<S> {
        u16x16::load_array_ref(simd, &self.0)
    }

    /// Return the query lanes paired with any of `reference_lanes`.
    #[inline(always)]
    pub fn find_paired_lanes<S: Simd>(&self, simd: S, reference_lanes: LaneMask) -> LaneMask {
        LaneMask::ALL - LaneMask::from_simd((self.to_simd(simd) & reference_lanes.0).simd_eq(0))
    }

    /// Return the reference lanes paired with any of `query_lanes`.
    #[inline(always)]
    pub fn find_paired_slots<S: Simd>(&self, simd: S, query_lanes: LaneMask) -> LaneMask {
        let Self(rows) = Self::restricted(self.to_simd(simd), query_lanes, LaneMask::ALL);
        LaneMask(rows.iter().fold(0, |bits, row| bits | row))
    }
}

/// The values from `start` on, padded with zeros at the end of `values`.
#[inline(always)]
pub fn load_lanes<S: Simd>(simd: S, values: &[u32], start: usize) -> u32x16<S> {
    match values[start..].first_chunk() {
        Some(chunk) => u32x16::load_array_ref(simd, chunk),
        None => u32x16::from_fn(simd, |lane| values.get(start + lane).copied().unwrap_or(0)),
    }
}

#[inline(always)]
pub fn load_halves<S: Simd>(simd: S, values: &[f64; LANES]) -> [f64x8<S>; 2] {
    [f64x8::from_slice(simd, &values[..LANES / 2]), f64x8::from_slice(simd, &values[LANES / 2..])]
}

/// The lanes whose value is below their bound.
#[inline(always)]
pub fn find_below<S: Simd>(simd: S, values: &[f64; LANES], bounds: &[f64; LANES]) -> LaneMask {
    let (values, bounds) = (load_halves(simd, values), load_halves(simd, bounds));
    let (low, high) = (values[0].simd_lt(bounds[0]), values[1].simd_lt(bounds[1]));
    LaneMask((low.to_bitmask() | high.to_bitmask() << 8) as u16)
}

/// The low 16 bits of each lane.
#[inline(always)]
pub fn truncate<S: Simd>(values: u32x16<S>) -> u16x16<S> {
    let (low, high) = values.split();
    low.narrow(high)
}
