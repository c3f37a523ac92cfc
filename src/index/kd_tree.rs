//! k-d tree construction, for any column count and any value distribution.
//!
//! The tree recursively bisects the widest axis of a bounding box. To avoid moving the points once
//! per level, each pass derives many levels from one box, encodes each point's branches as a Morton
//! code, and sorts by it. Points with equal codes get another pass with a tighter box. The last few
//! levels use median splits.

use super::bvh::Bvh;
use super::groups::GroupPartition;
use super::layout::TileLayout;
use super::storage::tiles::PREFETCH_DISTANCE;
use crate::data::bounds::BoundingBox;
use crate::data::elements::with_values;
use crate::data::points::{Points, Real, fast_max, fast_min, get_row, prefetch_rows};
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::LANES;
use crate::util::radix_sort::{Bits, sort};
use crate::util::sampling::sample_indices;

/// Ranges of at most this many points are too small to benefit from another thread.
const PARALLEL_THRESHOLD: usize = 4096;
/// Ranges of at most this many points fit in cache and use median splits, which cost more than
/// radix splits but produce full tiles.
const MEDIAN_SPLIT_THRESHOLD: usize = 256;
/// From this depth on, the values span so many magnitudes that only median splits make progress.
const MAX_RADIX_DEPTH: u8 = 160;
const MAX_PASSES: u8 = 6;
/// A range of more points does not stay in cache, so its code uses every bit to save another pass.
const MAX_SHORT_CODE_LEN: usize = 1 << 15;
/// Tree levels that a pass encodes beyond those that uniform data would need.
const EXTRA_CODE_BITS: u32 = 8;
const BOUNDS_SAMPLE_SIZE: usize = 32;

/// Sort `points` into tiles by their first `axis_count` columns. `scratch` has two elements per row.
pub fn sort_points(
    points: &Points,
    axis_count: usize,
    partition: &GroupPartition,
    scratch: &mut [u64],
) -> (TileLayout, Bvh) {
    let (keys, scratch) = scratch.split_at_mut(partition.len());
    parallel::for_each_row_chunk(keys, 1, |range, keys| {
        keys.iter_mut().zip(range).for_each(|(key, index)| *key = partition.row(index) as u64);
    });
    let row_bits = points.rows().bit_width();
    let mut split_depths = buffer::zeroed::<u8>(keys.len());
    with_values!(points.to_values(), values => {
        let builder = KdTreeBuilder { values, column_count: points.columns(), axis_count, row_bits };
        let groups = partition.split(keys).zip(partition.split(scratch));
        let tasks = groups.zip(partition.split(&mut split_depths));
        parallel::for_each(tasks, |((keys, scratch), split_depths)| {
            split_depths[0] = 1;
            let root = PointRange { keys, scratch, split_depths, depth: 1, pass_count: 0 };
            builder.build_subtree(root);
        });
    });

    let starts = parallel::map(parallel::ranges(split_depths.len(), parallel::CHUNK), |range| {
        let mut starts = vec![0; range.len() + 1];
        let mut tile_count = 0;
        for sorted_index in range {
            starts[tile_count] = sorted_index as u32;
            tile_count += usize::from(split_depths[sorted_index] != 0);
        }
        starts[..tile_count].to_vec()
    });
    let rows =
        buffer::from_fn(keys.len(), |sorted_index| extract_row(keys[sorted_index], row_bits));
    let tile_count = starts.iter().map(Vec::len).sum();
    let layout = TileLayout::new(rows, partition, tile_count, starts.into_iter().flatten());
    let depths = buffer::from_fn(layout.len(), |tile| split_depths[layout.start(tile)]);
    let bvh = Bvh::new(&layout, &|tiles| {
        let split_candidates = &depths[tiles.start + 1..tiles.end];
        let min_depth = split_candidates.iter().copied().fold(u8::MAX, u8::min);
        tiles.start + 1 + split_candidates.iter().take_while(|&&depth| depth != min_depth).count()
    });
    (layout, bvh)
}

#[inline(always)]
fn extract_row(key: u64, row_bits: u32) -> u32 {
    (key & ((1 << row_bits) - 1)) as u32
}

/// A range of points that remains to be split.
struct PointRange<'a> {
    /// The latest Morton code, above the row index.
    keys: &'a mut [u64],
    scratch: &'a mut [u64],
    /// At the first sorted index of a tile, the depth of the internal node that separates it from
    /// the previous tile. Elsewhere 0.
    split_depths: &'a mut [u8],
    depth: u8,
    pass_count: u8,
}

struct KdTreeBuilder<'a, T> {
    values: &'a [T],
    column_count: usize,
    axis_count: usize,
    /// The width of the row index in a key.
    row_bits: u32,
}

/// One axis of a bounding box, and the Morton code bit of each of its bisections, in order.
struct AxisEncoding {
    axis: usize,
    low: f64,
    width: f64,
    code_bits: Vec<u32>,
}

impl<T: Real> KdTreeBuilder<'_, T> {
    fn build_subtree(&self, mut point_range: PointRange) {
        let len = point_range.keys.len();
        let get_code = |key: u64| key >> self.row_bits;
        let get_differing_bits = |keys: &[u64]| get_code(keys[0] ^ keys[len - 1]);
        if len <= MEDIAN_SPLIT_THRESHOLD {
            self.prefetch_points(point_range.keys);
            return self.split_at_median(point_range);
        }
        while get_differing_bits(point_range.keys) == 0 {
            if point_range.pass_count == MAX_PASSES || point_range.depth >= MAX_RADIX_DEPTH {
                return self.split_at_median(point_range);
            }
            point_range.pass_count += 1;
            if !self.sort_by_morton_code(&mut point_range) {
                return point_range.split_duplicates();
            }
        }
        let bit = 1 << get_differing_bits(point_range.keys).ilog2();
        let middle = point_range.keys.partition_point(|&key| get_code(key) & bit == 0);
        let [left, right] = point_range.split(middle);
        parallel::join(
            len > PARALLEL_THRESHOLD,
            || self.build_subtree(left),
            || self.build_subtree(right),
        );
    }

    /// Split recursively at the median. Every resulting tile is full except the last.
    fn split_at_median(&self, point_range: PointRange) {
        let len = point_range.keys.len();
        if len <= LANES {
            return;
        }
        let (axis, center) = self.find_max_deviation_axis(point_range.keys);
        for key in &mut *point_range.keys {
            let bits = (self.get_point(*key)[axis].into() - center).to_bits();
            let sortable_bits = if bits >> 63 == 0 { bits | 1 << 63 } else { !bits };
            *key = sortable_bits >> 32 << 32 | u64::from(extract_row(*key, self.row_bits));
        }
        let middle = len.div_ceil(LANES) / 2 * LANES;
        point_range.keys.select_nth_unstable(middle);
        let [left, right] = point_range.split(middle);
        parallel::join(
            len > PARALLEL_THRESHOLD,
            || self.split_at_median(left),
            || self.split_at_median(right),
        );
    }

    /// Return the axis with the largest absolute deviation in a sample of `keys`, and the sample
    /// mean on that axis. `keys` has more than `LANES` elements.
    fn find_max_deviation_axis(&self, keys: &[u64]) -> (usize, f64) {
        let points: [&[T]; LANES] =
            std::array::from_fn(|i| self.get_point(keys[i * keys.len() / LANES]));
        let gather_column =
            |axis: usize| -> [f64; LANES] { std::array::from_fn(|i| points[i][axis].into()) };
        let mut best = (-1.0, 0, 0.0);
        for axis in 0..self.axis_count {
            let values = gather_column(axis);
            let mean = sum_pairwise(values) / LANES as f64;
            let deviation = sum_pairwise(std::array::from_fn(|i| (values[i] - mean).abs()));
            best = if deviation > best.0 { (deviation, axis, mean) } else { best };
        }
        (best.1, best.2)
    }

    /// Run one sort pass. Return `false` if all points are equal.
    fn sort_by_morton_code(&self, point_range: &mut PointRange) -> bool {
        let bit_count = match point_range.keys.len() {
            len @ ..=MAX_SHORT_CODE_LEN => len.ilog2() + EXTRA_CODE_BITS,
            _ => 64 - self.row_bits,
        };
        let Some(encodings) = self.plan_axis_encodings(point_range.keys, bit_count) else {
            return false;
        };
        self.write_morton_codes(point_range.keys, &encodings);
        let bits =
            Bits { required: 64, optional: self.row_bits, max_tie_count: MEDIAN_SPLIT_THRESHOLD };
        sort(point_range.keys, point_range.scratch, bits);
        true
    }

    #[inline(always)]
    fn get_point(&self, key: u64) -> &[T] {
        &get_row(self.values, self.column_count, extract_row(key, self.row_bits) as usize)
            [..self.axis_count]
    }

    #[inline(always)]
    fn prefetch_points(&self, keys: &[u64]) {
        prefetch_rows(
            self.values,
            self.column_count,
            keys.iter().map(|&key| extract_row(key, self.row_bits)),
        );
    }

    /// Assign `bit_count` bisections to axes, or return `None` if all points are equal. The
    /// bounding box is computed from a sample, so distant outliers rarely enlarge it.
    fn plan_axis_encodings(&self, keys: &[u64], bit_count: u32) -> Option<Vec<AxisEncoding>> {
        let sample_sizes = [BOUNDS_SAMPLE_SIZE, keys.len()];
        let (low, mut widths) = sample_sizes.into_iter().find_map(|sample_size| {
            let mut bounds = BoundingBox::empty(self.axis_count);
            vectorized!(_ => for point in sample_indices(keys.len(), sample_size)
                .map(|index| self.get_point(keys[index]))
            {
                bounds.include(point, point);
            });
            let widths = bounds.low.iter().zip(&bounds.high).map(|(low, high)| high - low);
            let widths: Vec<f64> = widths.map(|width| width.min(f64::MAX)).collect();
            widths.iter().any(|&width| width > 0.0).then_some((bounds.low, widths))
        })?;
        let mut encodings: Vec<AxisEncoding> =
            Vec::with_capacity(self.axis_count.min(bit_count as usize));
        for bit in (self.row_bits..self.row_bits + bit_count).rev() {
            let max_width = widths.iter().copied().fold(0.0, fast_max);
            let axis = widths.iter().take_while(|&&width| width != max_width).count();
            match encodings.iter_mut().find(|encoding| encoding.axis == axis) {
                Some(encoding) => encoding.code_bits.push(bit),
                None => encodings.push(AxisEncoding {
                    axis,
                    low: low[axis],
                    width: max_width,
                    code_bits: vec![bit],
                }),
            }
            widths[axis] /= 2.0;
        }
        Some(encodings)
    }

    fn write_morton_codes(&self, keys: &mut [u64], encodings: &[AxisEncoding]) {
        let write_chunk = |keys: &mut [u64]| {
            vectorized!(_ => for batch in parallel::ranges(keys.len(), LANES) {
                let start = if batch.start == 0 { 0 } else { batch.start + PREFETCH_DISTANCE };
                let end = keys.len().min(batch.end + PREFETCH_DISTANCE);
                self.prefetch_points(&keys[start.min(end)..end]);
                self.write_morton_code_batch(&mut keys[batch], encodings);
            });
        };
        match keys.len() {
            ..=parallel::CHUNK => write_chunk(keys),
            _ => parallel::for_each(keys.chunks_mut(parallel::CHUNK), write_chunk),
        }
    }

    #[inline(always)]
    fn write_morton_code_batch(&self, keys: &mut [u64], encodings: &[AxisEncoding]) {
        // Adding 2^20 to a value in [0, 1) leaves its first 32 fraction bits in the low word.
        const FIXED_POINT_BIAS: f64 = (1 << 20) as f64;
        let last_index = keys.len() - 1;
        let row_offsets: [usize; LANES] = std::array::from_fn(|lane| {
            extract_row(keys[lane.min(last_index)], self.row_bits) as usize * self.column_count
        });
        let mut codes = [0u64; LANES];
        for encoding in encodings {
            let mut lane_fractions = [0u64; LANES];
            let mut values = [0.0; LANES];
            for (value, row_offset) in values.iter_mut().zip(row_offsets) {
                *value = self.values[row_offset + encoding.axis].into();
            }
            let scale = encoding.width.recip();
            for (fraction_bits, value) in lane_fractions.iter_mut().zip(values) {
                let fraction = fast_min(1.0 - 1e-9, fast_max(0.0, (value - encoding.low) * scale));
                *fraction_bits = (fraction + FIXED_POINT_BIAS).to_bits() << 32;
            }
            for bit in &encoding.code_bits {
                for (code, fraction_bits) in codes.iter_mut().zip(&mut lane_fractions) {
                    *code |= *fraction_bits >> 63 << bit;
                    *fraction_bits <<= 1;
                }
            }
        }
        for (key, code) in keys.iter_mut().zip(codes) {
            *key = code | u64::from(extract_row(*key, self.row_bits));
        }
    }
}

/// Sum pairwise, because that order vectorizes.
#[inline(always)]
fn sum_pairwise(mut values: [f64; LANES]) -> f64 {
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|i| values[i] += values[i + half]);
    }
    values[0]
}

impl PointRange<'_> {
    /// Split a range of identical points into tiles.
    fn split_duplicates(self) {
        let tile_count = self.keys.len().div_ceil(LANES);
        if tile_count > 1 {
            self.split(tile_count / 2 * LANES).into_iter().for_each(Self::split_duplicates);
        }
    }

    /// Split before index `middle`. The depth fits in `u8`: below `MAX_RADIX_DEPTH` come at most
    /// the 48 radix splits of one pass, and 31 balanced splits.
    fn split(self, middle: usize) -> [Self; 2] {
        let (depth, pass_count) = (self.depth + 1, self.pass_count);
        self.split_depths[middle] = depth;
        let keys = self.keys.split_at_mut(middle);
        let scratch = self.scratch.split_at_mut(middle);
        let split_depths = self.split_depths.split_at_mut(middle);
        [
            Self {
                keys: keys.0,
                scratch: scratch.0,
                split_depths: split_depths.0,
                depth,
                pass_count,
            },
            Self {
                keys: keys.1,
                scratch: scratch.1,
                split_depths: split_depths.1,
                depth,
                pass_count,
            },
        ]
    }
}
