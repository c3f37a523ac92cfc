//! Squared distances between two quantized tiles, from integer dot products.
//!
//! One tile supplies vectors and the other scalars to broadcast, four points (a *quad*) at a time.
//! With AVX-512, a pair of tiles takes 16 accumulator registers and 5 loads for 16 multiply-adds.

use std::ops::Range;

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::dot_product::{self, QUAD, QuadSums};
use crate::index::storage::approximate::MAX_RELIABLE_LENGTH;
use crate::index::storage::quantized::{PREFIX, QuantizedTile, WHOLE_ROW};
use crate::util::mask::{LANES, LaneMask};

/// `|a|² + |b|² - 2 a·b` takes nine roundings in `f32`, each at most 2^-24 of `|a|² + |b|²`.
pub const CANCELLATION_ERROR: f32 = 1.0 / (1 << 20) as f32;

type TileSums<S> = [QuadSums<S>; LANES / QUAD];
/// A radius for each point of the scalars and of the vectors. Only pairs within their sum matter.
type Radii<S> = (f32x16<S>, f32x16<S>);

#[derive(Clone, Copy)]
pub struct TileProduct<'a, S> {
    pub simd: S,
    pub scalars: QuantizedTile<'a>,
    pub vectors: QuantizedTile<'a>,
}

impl<S: Simd> TileProduct<'_, S> {
    /// Whether the accumulators of all quads fit in registers.
    const HOLDS_TILE: bool = S::i32s::LEN == LANES;
    /// The fewest quads that hide the latency of the multiply-add instruction.
    const QUADS_PER_BATCH: usize = if Self::HOLDS_TILE { 2 } else { 1 };

    /// For each of the `points` of the scalars, a lower bound on its squared distance to each point
    /// of the vectors, in their quantized forms. A pair beyond `radii` may get infinity, and the
    /// result may be `None` if all are.
    #[inline(always)]
    pub fn estimate_distances(
        self,
        points: LaneMask,
        radii: Option<Radii<S>>,
    ) -> Option<[f32x16<S>; LANES]> {
        let max_radius = MAX_RELIABLE_LENGTH as f32;
        let radii = match radii {
            Some((a, b)) if a.max(b).simd_le(max_radius).all_true() => {
                Some((a.max(0.0), b.max(0.0)))
            }
            _ => None,
        };
        let mut quads = LaneMask::NONE;
        for quad in 0..LANES / QUAD {
            quads.0 |= u16::from(points.0 >> (QUAD * quad) & 0xF != 0) << quad;
        }
        let mut estimates = None;
        if Self::HOLDS_TILE && quads.len() > Self::QUADS_PER_BATCH {
            self.estimate_quads(&[0, 1, 2, 3], radii, &mut estimates);
        } else {
            while !quads.is_empty() {
                self.estimate_quads(
                    &quads.pop_batch::<QUAD>(Self::QUADS_PER_BATCH)[..Self::QUADS_PER_BATCH],
                    radii,
                    &mut estimates,
                );
            }
        }
        let estimates_mut = estimates.as_mut()?;
        for (column, vector) in
            self.scalars.dominant_values.iter().zip(self.vectors.dominant_values)
        {
            for point in 0..LANES {
                let difference = self.load(vector) - column[point];
                estimates_mut[point] = difference.mul_add(difference, estimates_mut[point]);
            }
        }
        estimates
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> f32x16<S> {
        f32x16::load_array_ref(self.simd, values)
    }

    #[inline(always)]
    fn estimate_quads(
        self,
        quads: &[usize],
        radii: Option<Radii<S>>,
        estimates: &mut Option<[f32x16<S>; LANES]>,
    ) {
        let (prefix_len, word_count) = (self.vectors.prefix_word_count, self.vectors.codes.len());
        let mut sums = [[i32x16::splat(self.simd, 0); QUAD]; LANES / QUAD];
        let mut start = 0;
        if let Some(radii) = radii
            && prefix_len > 0
        {
            (sums, start) = (self.accumulate_words(sums, quads, 0..prefix_len), prefix_len);
            if !self.may_be_within(&sums, quads, PREFIX, radii) {
                return;
            }
        }
        sums = self.accumulate_words(sums, quads, start..word_count);
        if let Some(radii) = radii
            && !self.may_be_within(&sums, quads, WHOLE_ROW, radii)
        {
            return;
        }
        let estimates = estimates.get_or_insert([f32x16::splat(self.simd, f32::INFINITY); LANES]);
        for i in 0..quads.len() {
            estimates.as_chunks_mut().0[quads[i] % QUAD] = self.finish_quad(&sums[i], quads[i]);
        }
    }

    #[inline(always)]
    fn accumulate_words(
        self,
        mut sums: TileSums<S>,
        quads: &[usize],
        words: Range<usize>,
    ) -> TileSums<S> {
        for (scalars, vector) in
            self.scalars.codes[words.clone()].iter().zip(&self.vectors.codes[words])
        {
            let vector = i32x16::load_array_ref(self.simd, &vector.0);
            for i in 0..quads.len() {
                dot_product::accumulate(
                    self.simd,
                    &mut sums[i],
                    vector,
                    get_quad(&scalars.0, quads[i]),
                );
            }
        }
        sums
    }

    /// A test of all pairs over the columns of `part`, in five instructions for each accumulator.
    ///
    /// With radii `r` and `t`, `(r + t)² <= r² + t² + 2 t max(r)`. So a pair that matters has
    /// `2 a·b >= (|a|² - r²) + (|b|² - t² - 2 t max(r))`, which is one term for each point.
    #[inline(always)]
    fn may_be_within(
        self,
        sums: &TileSums<S>,
        quads: &[usize],
        part: usize,
        (r, t): Radii<S>,
    ) -> bool {
        const SHRINK: f32 = 1.0 - 2.0 * CANCELLATION_ERROR;
        let (simd, scalars, vectors) = (self.simd, self.scalars.header, self.vectors.header);
        let inverse_scales = f32x16::splat(simd, 0.5) / self.load(&scalars.scales);
        let scalar_terms = (self.load(&scalars.squared_norms[part]) * SHRINK
            - r * r * SHRINK.recip())
            * inverse_scales;
        let vector_terms = self.load(&vectors.squared_norms[part]) * SHRINK
            - t * (t + 2.0 * r.reduce_max()) * SHRINK.recip();
        let (inverse_scales, scalar_terms) = (inverse_scales.to_array(), scalar_terms.to_array());
        let scales = dot_product::align_vector(simd, self.load(&vectors.scales));
        let vector_terms = dot_product::align_vector(simd, vector_terms);
        let mut margins = [f32x16::splat(simd, -1.0); QUAD];
        for i in 0..quads.len() {
            let products = dot_product::remove_offset(
                simd,
                &sums[i],
                get_quad(&scalars.code_sums[part], quads[i]),
            );
            let inverse_scales =
                dot_product::align_scalars(simd, get_quad(&inverse_scales, quads[i]));
            let scalar_terms = dot_product::align_scalars(simd, get_quad(&scalar_terms, quads[i]));
            for k in 0..QUAD {
                let required = vector_terms[k].mul_add(inverse_scales[k], scalar_terms[k]);
                let products: f32x16<S> = products[k].to_float();
                margins[k] = margins[k].max(products.mul_sub(scales[k], required));
            }
        }
        margins[0].max(margins[1]).max(margins[2].max(margins[3])).simd_ge(0.0).any_true()
    }

    #[inline(always)]
    fn finish_quad(self, sums: &QuadSums<S>, quad: usize) -> [f32x16<S>; QUAD] {
        let (simd, scalars, vectors) = (self.simd, self.scalars.header, self.vectors.header);
        let products =
            dot_product::remove_offset(simd, sums, get_quad(&scalars.code_sums[WHOLE_ROW], quad));
        let products = dot_product::separate_points(simd, products);
        let scales = self.load(&vectors.scales) * -2.0;
        let mut estimates = [self.load(&vectors.squared_norms[WHOLE_ROW]); QUAD];
        for k in 0..QUAD {
            let squared_norm = get_quad(&scalars.squared_norms[WHOLE_ROW], quad)[k];
            let norm_sums = (estimates[k] + squared_norm) * (1.0 - CANCELLATION_ERROR);
            let products: f32x16<S> = products[k].to_float();
            estimates[k] = products.mul_add(scales * get_quad(&scalars.scales, quad)[k], norm_sums);
        }
        estimates
    }
}

#[inline(always)]
fn get_quad<T>(values: &[T; LANES], quad: usize) -> &[T; QUAD] {
    &values.as_chunks().0[quad % (LANES / QUAD)]
}
