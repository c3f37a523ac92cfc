//! The hot loop: which pairs of two tiles have prefixes within their limits.
//!
//! In each segment, half a squared distance is `|a|²/2 + |b|²/2 - a·b`, modulo 2^16. A distance that
//! wraps around only looks smaller, so the test loses no pair, and no sum needs more than 16 bits.

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*, u16x16, u16x32, u32x16};

use super::byte_product::{ByteProducts, QueryWords, get_batch_len};
use crate::index::storage::prefixes::{COLUMNS_PER_WORD, PrefixTerms, SEGMENT_LEN};
use crate::index::storage::quantized::Words;
use crate::util::mask::{LANES, PairMask, truncate};

const SEGMENT_WORDS: usize = SEGMENT_LEN / COLUMNS_PER_WORD;
/// Slots are compared two at a time, as a *couple*.
const COUPLE_COUNT: usize = LANES / 2;
/// Flipping this bit maps the order of `u16` to that of `i16`, which AVX2 can compare.
const SIGN_BIT: u16 = 1 << 15;

/// For each point, the largest half squared distance between prefixes that matters to it, shifted by
/// [`get_shift`] and with [`SIGN_BIT`] flipped.
pub type PrefixLimits = [u16; LANES];

#[inline(always)]
pub fn compute_limits<S: Simd>(radii: f32x16<S>, column_count: usize) -> PrefixLimits {
    let (radii, unit) = (radii.max(0.0), 1.0 / (1 << get_shift(column_count)) as f32);
    // In each segment, the two half norms are rounded up by at most 1 in all.
    let limits = (radii * radii).mul_add(0.5 * unit, 1.1).min(f32::from(u16::MAX));
    (truncate(limits.to_int::<i32x16<S>>().bitcast()) ^ SIGN_BIT).to_array()
}

/// The number of bits to drop from each segment's distance, so that their sum fits 16 bits.
#[inline(always)]
fn get_shift(column_count: usize) -> u32 {
    ((column_count - 1) / SEGMENT_LEN).bit_width()
}

/// Each query's value twice, once for each slot of a couple.
#[inline(always)]
fn spread_queries<S: Simd>(simd: S, values: &[u16; LANES]) -> u16x32<S> {
    let values = u16x16::load_array_ref(simd, values);
    let (low, high) = values.interleave(values);
    low.combine(high)
}

/// The values of a couple of slots, for each query.
#[inline(always)]
fn broadcast_couple<S: Simd>(simd: S, values: &[u16; LANES], couple: usize) -> u16x32<S> {
    u32x16::splat(simd, bytemuck::cast(values.as_chunks::<2>().0[couple % COUPLE_COUNT])).bitcast()
}

/// The prefixes of a query tile up to a checkpoint, ready to be compared with many reference tiles.
pub struct PrefixFilter<'a, S: Simd> {
    words: &'a [QueryWords],
    terms: &'a [PrefixTerms],
    /// The number of words between checkpoints, as a power of two.
    step_bits: u32,
    limits: i16x32<S>,
    /// The sums that a prefix of one segment starts from.
    initial_sums: ByteProducts<S>,
}

impl<'a, S: Simd> PrefixFilter<'a, S> {
    /// `words` and `terms` end at the checkpoint. `limits` also cover those of every reference.
    #[inline(always)]
    pub fn new(
        simd: S,
        words: &'a [QueryWords],
        terms: &'a [PrefixTerms],
        limits: &PrefixLimits,
    ) -> Self {
        let half_norms = spread_queries(simd, &terms[terms.len() - 1].half_norms);
        Self {
            words,
            terms,
            step_bits: (words.len() / terms.len()).trailing_zeros(),
            limits: spread_queries(simd, limits).bitcast(),
            initial_sums: ByteProducts::new(SIGN_BIT - half_norms),
        }
    }

    /// Write the distances to a tile of references, and return whether any is within the limits.
    /// `words` and `terms` may go on beyond the checkpoint.
    #[inline(always)]
    pub fn measure(
        &self,
        simd: S,
        words: &[Words],
        terms: &[PrefixTerms],
        out: &mut PrefixDistances<S>,
    ) -> bool {
        let (batch_len, word_count) = (get_batch_len(simd), self.words.len());
        let (words, terms) = (&words[..word_count], &terms[..self.terms.len()]);
        let mut least = i16x32::splat(simd, i16::MAX);
        for first in (0..COUPLE_COUNT / batch_len).map(|batch| batch * batch_len) {
            let mut distances = [u16x32::splat(simd, SIGN_BIT); COUPLE_COUNT];
            if word_count <= SEGMENT_WORDS {
                distances = measure_segment(
                    simd,
                    self.initial_sums,
                    self.words,
                    words,
                    &terms[terms.len() - 1],
                    first,
                );
            } else {
                let (shift, mut start) = (get_shift(word_count * COLUMNS_PER_WORD), 0);
                while start < word_count {
                    let end = word_count.min(start + SEGMENT_WORDS);
                    let checkpoint = (end >> self.step_bits) - 1;
                    let sums = ByteProducts::new(
                        0 - spread_queries(simd, &self.terms[checkpoint].half_norms),
                    );
                    let parts = measure_segment(
                        simd,
                        sums,
                        &self.words[start..end],
                        &words[start..end],
                        &terms[checkpoint],
                        first,
                    );
                    for i in 0..batch_len {
                        distances[i] += parts[i] >> shift;
                    }
                    start = end;
                }
            }
            for i in 0..batch_len {
                out.0[first + i] = distances[i].bitcast();
                least = least.min(out.0[first + i]);
            }
        }
        !least.simd_gt(self.limits).all_true()
    }
}

/// The distances between the prefixes of two tiles, by couple, in the form of [`PrefixLimits`].
pub struct PrefixDistances<S: Simd>([i16x32<S>; COUPLE_COUNT]);

impl<S: Simd> PrefixDistances<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self([i16x32::splat(simd, 0); COUPLE_COUNT])
    }

    /// The pairs that are within the limit of the query or that of the reference.
    #[inline(always)]
    pub fn find_within(
        &self,
        simd: S,
        query_limits: &PrefixLimits,
        reference_limits: &PrefixLimits,
    ) -> PairMask {
        let query_limits = spread_queries(simd, query_limits).bitcast::<i16x32<S>>();
        let (mut pairs, zero) = (i16x32::splat(simd, 0), i16x32::splat(simd, 0));
        for couple in 0..COUPLE_COUNT {
            let limits = query_limits
                .max(broadcast_couple(simd, reference_limits, couple).bitcast::<i16x32<S>>());
            pairs |=
                self.0[couple].simd_gt(limits).select(zero, i16x32::splat(simd, 1 << (2 * couple)));
        }
        let pairs = pairs.bitcast::<u32x16<S>>();
        PairMask(truncate(pairs | pairs >> 15).to_array())
    }
}

/// The half squared distances in one segment, between all queries and a batch of couples from `first` on.
#[inline(always)]
fn measure_segment<S: Simd>(
    simd: S,
    initial_sums: ByteProducts<S>,
    queries: &[QueryWords],
    references: &[Words],
    reference_terms: &PrefixTerms,
    first: usize,
) -> [u16x32<S>; COUPLE_COUNT] {
    let (batch_len, references) = (get_batch_len(simd), &references[..queries.len()]);
    let mut sums = [initial_sums; COUPLE_COUNT];
    for word in 0..queries.len() {
        let couples = references[word].0.as_chunks::<2>().0;
        for i in 0..batch_len {
            sums[i] = sums[i].accumulate(simd, &queries[word], &couples[first + i]);
        }
    }
    let mut distances = [u16x32::splat(simd, 0); COUPLE_COUNT];
    for i in 0..batch_len {
        distances[i] = broadcast_couple(simd, &reference_terms.offset_half_norms, first + i)
            - sums[i].finish(simd);
    }
    distances
}
