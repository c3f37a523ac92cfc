//! The hot loop: which pairs of two tiles have prefixes within their limits.
//!
//! In each segment, half a squared distance is `|a|²/2 + |b|²/2 - a·b`, modulo 2^16. A distance that
//! wraps around only looks smaller, so the test loses no pair, and no sum needs more than 16 bits.

use bytemuck::Zeroable;
use fearless_simd::{f32x16, i16x16, i32x16, prelude::*, u16x16, u32x8};

use super::byte_product::ByteProducts;
use super::visitor::Role;
use crate::index::storage::prefixes::{COLUMNS_PER_WORD, SEGMENT_LEN};
use crate::index::storage::quantized::Words;
use crate::util::mask::{LANES, PairMask, truncate};

const SEGMENT_WORDS: usize = SEGMENT_LEN / COLUMNS_PER_WORD;
/// The most slots whose products are summed at once.
const MAX_BATCH_LEN: usize = 8;
/// Flipping this bit maps the order of `u16` to that of `i16`, which AVX2 can compare.
const SIGN_BIT: u16 = 1 << 15;

/// A 16-bit value for each point of a tile. Those of queries are one vector. Those of references
/// each stand twice, because a 32-bit broadcast takes no arithmetic unit.
#[derive(Clone, Copy, Zeroable)]
#[repr(align(64))]
pub struct LaneValues([u32; LANES]);

impl LaneValues {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, values: &[u16; LANES], role: Role) -> Self {
        let values = u16x16::load_array_ref(simd, values);
        let (low, high) =
            if role == Role::Query { (values, values) } else { values.interleave(values) };
        Self(bytemuck::cast([low.to_array(), high.to_array()]))
    }

    #[inline(always)]
    fn load_queries<S: Simd>(&self, simd: S) -> u16x16<S> {
        u32x8::from_slice(simd, &self.0[..LANES / 2]).bitcast()
    }

    #[inline(always)]
    fn broadcast_reference<S: Simd>(&self, simd: S, slot: usize) -> u16x16<S> {
        u32x8::splat(simd, self.0[slot]).bitcast()
    }
}

/// For each point, the largest half squared distance between prefixes of `column_count` that matters
/// to it, shifted by [`get_shift`] and with [`SIGN_BIT`] flipped.
#[inline(always)]
pub fn compute_limits<S: Simd>(radii: f32x16<S>, column_count: usize, role: Role) -> LaneValues {
    let (radii, unit) = (radii.max(0.0), 1.0 / (1 << get_shift(column_count)) as f32);
    // In each segment, the two half norms are rounded up by at most 1 in all.
    let limits = (radii * radii).mul_add(0.5 * unit, 1.1).min(f32::from(u16::MAX));
    let limits = truncate(limits.to_int::<i32x16<S>>().bitcast()) ^ SIGN_BIT;
    LaneValues::new(radii.simd, &limits.to_array(), role)
}

/// The number of bits to drop from each segment's distance, so that their sum fits 16 bits.
#[inline(always)]
fn get_shift(column_count: usize) -> u32 {
    ((column_count - 1) / SEGMENT_LEN).bit_width()
}

/// The prefixes of a tile, up to a checkpoint.
pub struct TilePrefixes<'a> {
    pub words: &'a [Words],
    /// For each checkpoint, the term of the tile's role.
    pub terms: &'a [LaneValues],
    /// The number of columns between checkpoints, a power of two.
    pub step: usize,
    pub limits: &'a LaneValues,
}

/// The pairs that are within the limit of the query or that of the reference.
#[inline(always)]
pub fn filter_tiles<S: Simd>(
    simd: S,
    queries: &TilePrefixes,
    references: &TilePrefixes,
) -> PairMask {
    // As many sums as fit in the registers hide the latency of the multiplications.
    let batch_len = match S::i32s::LEN {
        LANES => MAX_BATCH_LEN,
        8 => 6,
        _ => 2,
    };
    let (mut rejected, batch_count) = (i16x16::splat(simd, 0), LANES / batch_len);
    if batch_count * batch_len < LANES {
        rejected =
            filter_slots(queries, references, batch_count * batch_len, LANES % batch_len, rejected);
    }
    for batch in (0..batch_count).rev() {
        rejected = filter_slots(queries, references, batch * batch_len, batch_len, rejected);
    }
    PairMask((!rejected).bitcast::<u16x16<S>>().to_array())
}

/// Shift into each lane of `rejected`, from below, a bit for each of `batch_len` slots from `first` on.
#[inline(always)]
fn filter_slots<S: Simd>(
    queries: &TilePrefixes,
    references: &TilePrefixes,
    first: usize,
    batch_len: usize,
    mut rejected: i16x16<S>,
) -> i16x16<S> {
    let (simd, word_count) = (rejected.simd, queries.words.len());
    let mut distances = [u16x16::splat(simd, SIGN_BIT); MAX_BATCH_LEN];
    if word_count <= SEGMENT_WORDS {
        distances = measure_segment(queries, references, 0, first, batch_len, distances[0]);
    } else {
        let (shift, mut start) = (get_shift(word_count * COLUMNS_PER_WORD), 0);
        while start < word_count {
            let parts = measure_segment(
                queries,
                references,
                start,
                first,
                batch_len,
                u16x16::splat(simd, 0),
            );
            for i in 0..batch_len {
                distances[i] += parts[i] >> shift;
            }
            start += SEGMENT_WORDS;
        }
    }
    let query_limits = queries.limits.load_queries(simd).bitcast::<i16x16<S>>();
    for i in (0..batch_len).rev() {
        let limits = query_limits
            .max(references.limits.broadcast_reference(simd, first + i).bitcast::<i16x16<S>>());
        let is_beyond = distances[i].bitcast::<i16x16<S>>().simd_gt(limits);
        rejected =
            rejected + rejected - is_beyond.select(i16x16::splat(simd, -1), i16x16::splat(simd, 0));
    }
    rejected
}

/// `bias` plus the half squared distances of all queries from `batch_len` slots from `first` on, in
/// the segment that begins at the word `start`.
#[inline(always)]
fn measure_segment<S: Simd>(
    queries: &TilePrefixes,
    references: &TilePrefixes,
    start: usize,
    first: usize,
    batch_len: usize,
    bias: u16x16<S>,
) -> [u16x16<S>; MAX_BATCH_LEN] {
    let (simd, end) = (bias.simd, queries.words.len().min(start + SEGMENT_WORDS));
    let checkpoint = ((end * COLUMNS_PER_WORD) >> queries.step.trailing_zeros()) - 1;
    let (vectors, scalars) = (&queries.words[start..end], &references.words[start..end]);
    let initial = u16x16::splat(simd, 0) - bias - queries.terms[checkpoint].load_queries(simd);
    let mut products = [ByteProducts::new(initial); MAX_BATCH_LEN];
    for word in 0..vectors.len() {
        let vector = i32x16::load_array_ref(simd, &vectors[word].0);
        for i in 0..batch_len {
            products[i] = products[i].accumulate(vector, scalars[word].0[first + i]);
        }
    }
    let mut distances = [bias; MAX_BATCH_LEN];
    for i in 0..batch_len {
        distances[i] = references.terms[checkpoint].broadcast_reference(simd, first + i)
            - products[i].finish();
    }
    distances
}
