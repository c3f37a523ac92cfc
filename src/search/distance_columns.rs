//! Selection at a large rank for all lanes at once.
//!
//! Counting the distances below a value takes a few instructions for 16 lanes. A few such passes
//! confine each lane's answer to a narrow band, and only that band needs a scalar selection.

use fearless_simd::{f64x8, prelude::*};

use super::candidates::Candidate;
use crate::runtime::buffer;
use crate::util::mask::{LANES, LaneMask, find_below, load_halves};

/// The most counting passes while a search runs, and at its end.
const MAX_BOUND_PASSES: usize = 4;
const MAX_FINAL_PASSES: usize = 12;
/// A band of this many distances is narrow enough.
const BAND_LEN: f64 = 12.0;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct DistanceColumn([f64; LANES]);

/// For some points, bounds on their reduced distances to every lane.
#[derive(Default)]
pub struct DistanceColumns {
    /// Empty in an exact search, where it would equal `upper`.
    lower: Vec<DistanceColumn>,
    upper: Vec<DistanceColumn>,
    sorted_indices: Vec<u32>,
    /// Each column counts this many times. Empty for weights of 1.
    weights: Vec<u32>,
    total_weight: u64,
}

/// For each lane, fewer than `rank` values are at most `low`, and at least `rank` at most `high`.
struct Band {
    low: [f64; LANES],
    high: [f64; LANES],
}

impl DistanceColumns {
    pub fn clear(&mut self) {
        self.lower.clear();
        self.upper.clear();
        self.sorted_indices.clear();
        self.weights.clear();
        self.total_weight = 0;
    }

    pub fn get_total_weight(&self) -> u64 {
        self.total_weight
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        sorted_index: usize,
        weight: Option<u32>,
        lower: Option<&[f64; LANES]>,
        upper: &[f64; LANES],
    ) {
        if let Some(lower) = lower {
            buffer::push(&mut self.lower, DistanceColumn(*lower));
        }
        buffer::push(&mut self.upper, DistanceColumn(*upper));
        buffer::push(&mut self.sorted_indices, sorted_index as u32);
        if let Some(weight) = weight {
            buffer::push(&mut self.weights, weight);
        }
        self.total_weight += u64::from(weight.unwrap_or(1));
    }

    /// Lower each of `bounds` to a little above the distance at `rank`.
    #[inline(always)]
    pub fn tighten_bounds<S: Simd>(&self, simd: S, rank: u64, bounds: &mut [f64; LANES]) {
        let band_len = rank as f64 / 8.0;
        *bounds =
            find_band(simd, (&self.upper, &self.weights), rank, bounds, band_len, MAX_BOUND_PASSES)
                .high;
    }

    /// Pass to `consume` each lane's candidates within its bound. With a `rank`, omit most of those
    /// that are certainly before or after it, and return the weight of those before.
    #[inline(always)]
    pub fn extract_candidates<S: Simd>(
        &self,
        simd: S,
        rank: Option<u64>,
        bounds: &[f64; LANES],
        mut consume: impl FnMut(usize, Candidate),
    ) -> [u64; LANES] {
        let mut band = Band { low: [-1.0; LANES], high: *bounds };
        if let Some(rank) = rank {
            band = find_band(
                simd,
                (&self.upper, &self.weights),
                rank,
                bounds,
                BAND_LEN,
                MAX_FINAL_PASSES,
            );
            if !self.lower.is_empty() {
                band.low = find_band(
                    simd,
                    (&self.lower, &self.weights),
                    rank,
                    &band.high,
                    BAND_LEN,
                    MAX_FINAL_PASSES,
                )
                .low;
            }
        }
        let lowers = if self.lower.is_empty() { &self.upper } else { &self.lower };
        let high = band.high.map(|high| high.min(f64::MAX));
        for ((DistanceColumn(lower), DistanceColumn(upper)), &sorted_index) in
            lowers.iter().zip(&self.upper).zip(&self.sorted_indices)
        {
            for lane in (find_below(simd, &band.low, upper) - find_below(simd, &high, lower)).iter()
            {
                consume(lane, Candidate { lower: lower[lane], upper: upper[lane], sorted_index });
            }
        }
        count_within(simd, &self.upper, &self.weights, &band.low).map(|count| count as u64)
    }
}

/// Narrow a band by interpolation until it holds `band_len` values. Each of `bounds` is infinite, or
/// a valid `high`, or belongs to a lane whose result is ignored.
#[inline(always)]
fn find_band<S: Simd>(
    simd: S,
    (columns, weights): (&[DistanceColumn], &[u32]),
    rank: u64,
    bounds: &[f64; LANES],
    band_len: f64,
    max_pass_count: usize,
) -> Band {
    let (rank, mut band) = (rank as f64, Band { low: [-1.0; LANES], high: *bounds });
    let (mut low_counts, mut high_counts) = ([0.0; LANES], [f64::INFINITY; LANES]);
    let mut probes = *bounds;
    if bounds.contains(&f64::INFINITY) {
        probes = find_finite_maxima(simd, columns, bounds);
    }
    for _ in 0..max_pass_count {
        let (counts, mut undecided_lanes) =
            (count_within(simd, columns, weights, &probes), LaneMask::NONE);
        for lane in 0..LANES {
            if counts[lane] >= rank {
                (band.high[lane], high_counts[lane]) = (probes[lane], counts[lane]);
            } else {
                (band.low[lane], low_counts[lane]) = (probes[lane], counts[lane]);
            }
            let (low, high) = (band.low[lane].max(0.0), band.high[lane]);
            let (deficit, excess) = (rank - low_counts[lane], high_counts[lane] - rank);
            if deficit + excess > band_len && excess.is_finite() && low < high {
                // Overshooting `rank` toward the farther end of the band replaces that end.
                let aim = deficit + (band_len / 3.0).copysign(excess - deficit);
                probes[lane] =
                    high.min(low + (high - low) * (aim / (deficit + excess)).clamp(0.05, 0.95));
                undecided_lanes |= LaneMask::from_lane(lane);
            }
        }
        if undecided_lanes.is_empty() {
            break;
        }
    }
    band
}

/// Each lane's largest finite value, at least 0 and at most its bound.
#[inline(always)]
fn find_finite_maxima<S: Simd>(
    simd: S,
    columns: &[DistanceColumn],
    bounds: &[f64; LANES],
) -> [f64; LANES] {
    let mut maxima = [f64x8::splat(simd, 0.0); 2];
    for DistanceColumn(column) in columns {
        for (max, values) in maxima.iter_mut().zip(load_halves(simd, column)) {
            *max = (values.simd_gt(*max) & values.simd_lt(f64::INFINITY)).select(values, *max);
        }
    }
    std::array::from_fn(|lane| maxima[lane / 8][lane % 8].min(bounds[lane]))
}

/// Each lane's weighted count of values that are at most its threshold.
#[inline(always)]
fn count_within<S: Simd>(
    simd: S,
    columns: &[DistanceColumn],
    weights: &[u32],
    thresholds: &[f64; LANES],
) -> [f64; LANES] {
    if weights.is_empty() {
        sum_weights_within(simd, columns.iter().map(|column| (column, &1)), thresholds)
    } else {
        sum_weights_within(simd, columns.iter().zip(weights), thresholds)
    }
}

#[inline(always)]
fn sum_weights_within<'a, S: Simd>(
    simd: S,
    columns: impl Iterator<Item = (&'a DistanceColumn, &'a u32)>,
    thresholds: &[f64; LANES],
) -> [f64; LANES] {
    let (mut counts, thresholds) = ([0u64; LANES], load_halves(simd, thresholds));
    let mut halves = [fearless_simd::u64x8::splat(simd, 0); 2];
    for (DistanceColumn(column), &weight) in columns {
        let values = load_halves(simd, column);
        for half in 0..2 {
            halves[half] = values[half]
                .simd_le(thresholds[half])
                .select(halves[half] + u64::from(weight), halves[half]);
        }
    }
    halves[0].store_slice(&mut counts[..8]);
    halves[1].store_slice(&mut counts[8..]);
    counts.map(|count| count as f64)
}
