//! The one step of the prefix filter that differs between instruction sets: the dot products of one
//! point with sixteen, modulo 2^16, over one word of four codes.

use fearless_simd::{i32x16, prelude::*, u16x16, u32x8};

use crate::index::storage::prefixes::OPERAND_OFFSET;

/// Put the even lanes before the odd ones, as [`ByteProducts::accumulate`] takes them. Its results
/// then come in order without a shuffle between lanes.
#[inline(always)]
pub fn deinterleave_lanes<S: Simd>(vector: i32x16<S>) -> i32x16<S> {
    let (low, high) = vector.split();
    let (even, odd) = low.deinterleave(high);
    even.combine(odd)
}

/// Running dot products. AVX2 keeps two 16-bit sums in each lane, which saves widening them.
#[derive(Clone, Copy)]
pub struct ByteProducts<S: Simd>(i32x16<S>);

impl<S: Simd> ByteProducts<S> {
    #[inline(always)]
    pub fn new(initial_values: u16x16<S>) -> Self {
        let pairs = initial_values.bitcast::<u32x8<S>>();
        Self((pairs & 0xFFFF).combine(pairs >> 16).bitcast())
    }

    /// Add the products of the signed codes of `word` with those of each lane of `vector`, each of
    /// which has [`OPERAND_OFFSET`] added.
    #[inline(always)]
    pub fn accumulate(self, vector: i32x16<S>, word: i32) -> Self {
        let (simd, mut sums) = (vector.simd, self.0);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = simd.level().as_avx512() {
            let sums = x86::accumulate_vnni(avx512, sums.into(), vector.into(), word);
            return Self(sums.simd_into(simd));
        } else if let Some(avx2) = simd.level().as_avx2() {
            let ((low, high), (low_vector, high_vector)) = (sums.split(), vector.split());
            let low = x86::accumulate_avx2(avx2, low.into(), low_vector.into(), word);
            let high = x86::accumulate_avx2(avx2, high.into(), high_vector.into(), word);
            return Self(simd.combine_i32x8(low.simd_into(simd), high.simd_into(simd)));
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(dot_product) = arm::DotProduct::detect() {
            let (mut sums, vector) = (sums.to_array(), vector.to_array());
            for (sums, vector) in sums.as_chunks_mut().0.iter_mut().zip(vector.as_chunks().0) {
                *sums = dot_product.accumulate(*sums, *vector, word);
            }
            return Self(sums.simd_into(simd));
        }
        for shift in [0, 8, 16, 24] {
            let codes = if OPERAND_OFFSET == 0 {
                vector << shift >> 24
            } else {
                vector << shift >> 24 & 0xFF
            };
            sums += codes * i32x16::splat(simd, word << shift >> 24);
        }
        Self(sums)
    }

    #[inline(always)]
    pub fn finish(self) -> u16x16<S> {
        let simd = self.0.simd;
        let (low, high) = self.0.split();
        #[cfg(target_arch = "x86_64")]
        if let (Some(avx2), None) = (simd.level().as_avx2(), simd.level().as_avx512()) {
            return x86::add_halves(avx2, low.into(), high.into()).simd_into(simd);
        }
        let _ = simd;
        (low & 0xFFFF | high << 16).bitcast()
    }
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

    fearless_simd::kernel!(
        /// The sums of the halves of the 32-bit lanes of `even` and `odd`, in alternation.
        #[inline(always)]
        pub fn add_halves(avx2: Avx2, even: __m256i, odd: __m256i) -> __m256i {
            let even = _mm256_add_epi16(even, _mm256_srli_epi32::<16>(even));
            let odd = _mm256_add_epi16(odd, _mm256_slli_epi32::<16>(odd));
            _mm256_blend_epi16::<0b1010_1010>(even, odd)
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
