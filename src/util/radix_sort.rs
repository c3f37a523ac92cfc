//! A parallel radix sort of `u64` keys by their high bits only.
//!
//! `rdst` is about 20% faster on random keys, but it aborts when its internal allocations fail and
//! cannot be cancelled. Here the caller provides the scratch space, so the failure is an error.

use crate::runtime::parallel::{self, CHUNK, split_by_lengths};

/// Up to this many keys, a comparison sort is faster.
const MAX_COMPARISON_SORT_LEN: usize = 48;
/// Up to this many keys fit in the L2 cache together with their scratch space.
const MAX_IN_CACHE_LEN: usize = 2 * CHUNK;
const MAX_DIGIT_WIDTH: u32 = 11;

/// Which bits of the keys to sort by.
#[derive(Clone, Copy)]
pub struct Bits {
    /// Keys are fully sorted by the bits at or above this index.
    pub required: u32,
    /// Bits down to this index are used only to split long runs of ties.
    pub optional: u32,
    /// A run of ties up to this length may remain unsorted by the optional bits.
    pub max_tie_count: usize,
}

impl Bits {
    /// The upper 32 bits of each key.
    pub const HIGH_WORD: Self = Self::from_bit(32);

    /// All bits from the index `bit` up.
    pub const fn from_bit(bit: u32) -> Self {
        Self { required: bit, optional: bit, max_tie_count: 2 }
    }
}

/// Sort `keys`, overwriting `keys.len()` values of `scratch`.
pub fn sort(keys: &mut [u64], scratch: &mut [u64], bits: Bits) {
    if keys.len() <= MAX_COMPARISON_SORT_LEN {
        return keys.sort_unstable();
    }
    let scratch = &mut scratch[..keys.len()];
    let end_bit = find_varying_bits(keys).bit_width();
    if end_bit <= bits.optional {
    } else if keys.len() > MAX_IN_CACHE_LEN {
        sort_in_buckets(keys, scratch, end_bit, bits);
    } else {
        let lowest_sorted_bit = sort_two_digits(keys, scratch, end_bit, bits.optional);
        if lowest_sorted_bit > bits.optional {
            sort_ties(keys, scratch, lowest_sorted_bit, bits);
        }
    }
}

fn find_varying_bits(keys: &[u64]) -> u64 {
    let find_in_chunk = |chunk: &[u64]| chunk.iter().fold(0, |bits, key| bits | (key ^ keys[0]));
    if keys.len() <= MAX_IN_CACHE_LEN {
        return find_in_chunk(keys);
    }
    parallel::map(keys.chunks(CHUNK), find_in_chunk).into_iter().fold(0, |a, b| a | b)
}

/// Partition by the most significant digit and sort each bucket. Each chunk is partitioned separately
/// and each bucket then gathers its range of every chunk, which avoids false sharing.
fn sort_in_buckets(keys: &mut [u64], scratch: &mut [u64], end_bit: u32, bits: Bits) {
    let width = (keys.len().ilog2() - 11).min(MAX_DIGIT_WIDTH).min(end_bit - bits.optional);
    let digit = Digit { shift: end_bit - width, width };
    let chunk_len = CHUNK.max(64 << width);
    let chunks = keys.chunks(chunk_len).zip(scratch.chunks_mut(chunk_len));
    let ends = parallel::map(chunks, |(keys, sorted)| {
        let mut counts = vec![0; digit.radix()];
        keys.iter().for_each(|&key| counts[digit.extract(key)] += 1);
        digit.scatter(keys, sorted, &mut counts);
        counts
    });
    let get_bucket_range = |ends: &[u32], bucket: usize| {
        bucket.checked_sub(1).map_or(0, |previous| ends[previous] as usize)..ends[bucket] as usize
    };
    let mut sizes = vec![0; digit.radix()];
    for ends in &ends {
        sizes
            .iter_mut()
            .enumerate()
            .for_each(|(bucket, size)| *size += get_bucket_range(ends, bucket).len());
    }

    let sizes = || sizes.iter().copied();
    parallel::for_each(split_by_lengths(keys, sizes()).enumerate(), |(bucket, keys)| {
        let ranges = || ends.iter().map(|ends| get_bucket_range(ends, bucket));
        let sources = scratch.chunks(chunk_len).zip(ranges());
        for (target, (chunk, range)) in
            split_by_lengths(keys, ranges().map(|range| range.len())).zip(sources)
        {
            target.copy_from_slice(&chunk[range]);
        }
    });
    let buckets = split_by_lengths(keys, sizes()).zip(split_by_lengths(scratch, sizes()));
    parallel::for_each(buckets, |(keys, scratch)| sort(keys, scratch, bits));
}

/// Sort by the two digits below `end_bit`, through `scratch`, and return the lowest bit covered.
fn sort_two_digits(keys: &mut [u64], scratch: &mut [u64], end_bit: u32, start_bit: u32) -> u32 {
    let width =
        (keys.len().ilog2() - 1).min(MAX_DIGIT_WIDTH).min((end_bit - start_bit).div_ceil(2));
    let low = Digit { shift: end_bit.saturating_sub(2 * width), width };
    let high = Digit { shift: low.shift + width, width };
    let mut counts = vec![0; 2 * low.radix()];
    let (low_counts, high_counts) = counts.split_at_mut(low.radix());
    for &key in &*keys {
        low_counts[low.extract(key)] += 1;
        high_counts[high.extract(key)] += 1;
    }
    low.scatter(keys, scratch, low_counts);
    high.scatter(scratch, keys, high_counts);
    low.shift
}

/// Sort each run of keys whose bits at or above `lowest_sorted_bit` are equal.
fn sort_ties(keys: &mut [u64], scratch: &mut [u64], lowest_sorted_bit: u32, bits: Bits) {
    let step = if lowest_sorted_bit > bits.required { 1 } else { bits.max_tie_count / 2 };
    let mut index = 0;
    while index + step < keys.len() {
        let prefix = keys[index] >> lowest_sorted_bit;
        let is_tied = |key: &&u64| *key >> lowest_sorted_bit == prefix;
        if is_tied(&&keys[index + step]) {
            let start = index - keys[..index].iter().rev().take_while(is_tied).count();
            index += keys[index..].iter().take_while(is_tied).count();
            sort(&mut keys[start..index], scratch, bits);
        } else {
            index += step;
        }
    }
}

#[derive(Clone, Copy)]
struct Digit {
    shift: u32,
    width: u32,
}

impl Digit {
    fn radix(self) -> usize {
        1 << self.width
    }

    fn extract(self, key: u64) -> usize {
        (key >> self.shift) as usize & (self.radix() - 1)
    }

    /// A stable counting sort, which replaces each of `counts` by the end index of its bucket.
    fn scatter(self, keys: &[u64], sorted: &mut [u64], counts: &mut [u32]) {
        let mut total = 0;
        for count in &mut *counts {
            total += std::mem::replace(count, total);
        }
        for &key in keys {
            let next = &mut counts[self.extract(key)];
            sorted[*next as usize] = key;
            *next += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_a_permutation_sorted_by_the_required_bits() {
        let mut state = 1u64;
        for len in [0, 1, MAX_COMPARISON_SORT_LEN + 1, 1000, 3 * MAX_IN_CACHE_LEN] {
            for (skew, required) in [(1, 0), (1, 61), (64, 0), (64, 20), (30, 40)] {
                let mut keys: Vec<u64> = (0..len as u64)
                    .map(|i| {
                        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                        state >> (i % skew)
                    })
                    .collect();
                let mut expected = keys.clone();
                sort(
                    &mut keys,
                    &mut vec![0; len],
                    Bits { required, optional: required / 2, max_tie_count: 32 },
                );
                assert!(keys.is_sorted_by_key(|key| key >> required));
                keys.sort_unstable();
                expected.sort_unstable();
                assert_eq!(keys, expected);
            }
        }
    }
}
