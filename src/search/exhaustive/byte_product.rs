//! The one step of the prefix filter that differs between instruction sets: the dot products of 16
//! queries with two references, modulo 2^16, over one word of four codes.
//!
//! AVX2 sums only two codes at once, into 16 bits. So it takes half a word at a time, with the two
//! references side by side in each lane. The others sum a whole word into 32 bits for each reference.

use bytemuck::Zeroable;
use fearless_simd::{i32x16, prelude::*, u8x64, u16x32, u32x16};

use crate::index::storage::prefixes::OPERAND_OFFSET;
use crate::index::storage::quantized::Words;
use crate::util::mask::LANES;

#[inline(always)]
fn sums_half_words<S: Simd>(simd: S) -> bool {
    let _ = simd;
    cfg_select! {
        target_arch = "x86_64" => simd.level().as_avx2().is_some() && simd.level().as_avx512().is_none(),
        _ => false,
    }
}

/// The number of [`ByteProducts`] that fit in registers, which hides the multiplications' latency.
#[inline(always)]
pub fn get_batch_len<S: Simd>(simd: S) -> usize {
    if sums_half_words(simd) {
        4
    } else if S::i32s::LEN == LANES {
        8
    } else {
        1
    }
}

/// One word of 16 queries, with [`OPERAND_OFFSET`] added to each code.
#[derive(Clone, Copy, Zeroable)]
pub struct QueryWords([Words; 2]);

impl QueryWords {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, words: &Words) -> Self {
        let codes = i32x16::load_array_ref(simd, &words.0).bitcast::<u8x64<S>>() + OPERAND_OFFSET;
        let words = codes.bitcast::<u32x16<S>>();
        let (low, high) = (words & 0xFFFF, words >> 16);
        let (first, second) = if sums_half_words(simd) {
            (low | low << 16, high | high << 16)
        } else {
            (words, words)
        };
        Self(bytemuck::cast([first.to_array(), second.to_array()]))
    }
}

/// Rearrange one word of 16 references for [`ByteProducts::accumulate`].
#[inline(always)]
pub fn arrange_references<S: Simd>(simd: S, words: &mut Words) {
    if sums_half_words(simd) {
        for halves in bytemuck::cast_mut::<_, [[u16; 4]; LANES / 2]>(words) {
            *halves = [halves[0], halves[2], halves[1], halves[3]];
        }
    }
}

/// Running dot products.
#[derive(Clone, Copy)]
pub struct ByteProducts<S: Simd>([i32x16<S>; 2]);

impl<S: Simd> ByteProducts<S> {
    /// `initial_values` are arranged as [`Self::finish`] returns them.
    #[inline(always)]
    pub fn new(initial_values: u16x32<S>) -> Self {
        let values = initial_values.bitcast::<i32x16<S>>();
        Self([values, values >> 16])
    }

    #[inline(always)]
    #[expect(
        clippy::trivially_copy_pass_by_ref,
        reason = "a copy is loaded as one integer, and then split"
    )]
    pub fn accumulate(self, simd: S, queries: &QueryWords, references: &[i32; 2]) -> Self {
        let mut sums = self.0;
        for i in 0..2 {
            let (sum, operand) = if sums_half_words(simd) { (0, i) } else { (i, 0) };
            let vector = i32x16::load_array_ref(simd, &queries.0[operand].0);
            sums[sum] = multiply_add(simd, sums[sum], vector, references[i]);
        }
        Self(sums)
    }

    /// For each query, its product with the first reference and then with the second.
    #[inline(always)]
    pub fn finish(self, simd: S) -> u16x32<S> {
        let [first, second] = self.0;
        (if sums_half_words(simd) { first } else { first & 0xFFFF | second << 16 }).bitcast()
    }
}

#[inline(always)]
fn multiply_add<S: Simd>(simd: S, mut sums: i32x16<S>, vector: i32x16<S>, word: i32) -> i32x16<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        return x86::accumulate_vnni(avx512, sums.into(), vector.into(), word).simd_into(simd);
    } else if let Some(avx2) = simd.level().as_avx2() {
        let ((low, high), (low_vector, high_vector)) = (sums.split(), vector.split());
        let low = x86::accumulate_avx2(avx2, low.into(), low_vector.into(), word);
        let high = x86::accumulate_avx2(avx2, high.into(), high_vector.into(), word);
        return simd.combine_i32x8(low.simd_into(simd), high.simd_into(simd));
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(dot_product) = arm::DotProduct::detect() {
        let (mut sums, vector) = (sums.to_array(), vector.to_array());
        for (sums, vector) in sums.as_chunks_mut().0.iter_mut().zip(vector.as_chunks().0) {
            *sums = dot_product.accumulate(*sums, *vector, word);
        }
        return sums.simd_into(simd);
    }
    for shift in [0, 8, 16, 24] {
        let signed = vector << shift >> 24;
        let codes = if OPERAND_OFFSET == 0 { signed } else { signed & 0xFF };
        sums += codes * i32x16::splat(simd, word << shift >> 24);
    }
    sums
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    #[allow(clippy::wildcard_imports, reason = "the intrinsics have prefixed names")]
    use std::arch::x86_64::*;

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn accumulate_vnni(
            avx512: Avx512,
            sums: __m512i,
            vector: __m512i,
            word: i32,
        ) -> __m512i {
            _mm512_dpbusd_epi32(sums, vector, _mm512_set1_epi32(word))
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn accumulate_avx2(avx2: Avx2, sums: __m256i, vector: __m256i, word: i32) -> __m256i {
            _mm256_add_epi16(sums, _mm256_maddubs_epi16(vector, _mm256_set1_epi32(word)))
        }
    );
}

#[cfg(target_arch = "aarch64")]
#[expect(unsafe_code, reason = "the intrinsic cannot be inlined into code without its feature")]
mod arm {
    use std::arch::aarch64::int32x4_t;

    /// Proof that the processor has the `dotprod` feature.
    #[derive(Clone, Copy)]
    pub struct DotProduct(());

    impl DotProduct {
        #[inline(always)]
        pub fn detect() -> Option<Self> {
            std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
        }

        #[inline(always)]
        #[expect(clippy::unused_self, reason = "it is the proof of the feature")]
        pub fn accumulate(self, sums: [i32; 4], vector: [i32; 4], word: i32) -> [i32; 4] {
            let [mut sums, vector, words]: [int32x4_t; 3] =
                [sums, vector, [word; 4]].map(bytemuck::cast);
            // SAFETY: `self` proves `dotprod`, and the instruction touches only its operands.
            unsafe {
                std::arch::asm!(
                    ".arch_extension dotprod",
                    "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                    inout(vreg) sums,
                    in(vreg) vector,
                    in(vreg) words,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            bytemuck::cast(sums)
        }
    }
}
