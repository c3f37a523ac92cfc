//! The element types of a matrix, and their exact conversion to floats.
//!
//! Algorithms are compiled for `f32` and `f64` alone. The *packed* types, which are smaller, are
//! widened to `f32` where a row is read.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::Pod;
use half::{f16, slice::HalfFloatSliceExt};

use crate::runtime::simd::vectorized;

/// `f64`, `f32`, [`half::f16`], `u8` or `i8`. The trait is sealed, because its method returns a
/// private type.
pub trait Coordinate: Pod + Send + Sync {
    #[doc(hidden)]
    fn wrap(values: Cow<'_, [Self]>) -> Elements<'_>;
}

macro_rules! implement_coordinate {
    ($($element:ty => $variant:ident),*) => {$(
        impl Coordinate for $element {
            fn wrap(values: Cow<'_, [Self]>) -> Elements<'_> {
                Elements::$variant(values)
            }
        }
    )*};
}
implement_coordinate!(f64 => F64, f32 => F32, f16 => F16, u8 => U8, i8 => I8);

/// The values of a matrix as they are stored.
#[derive(Clone, Debug)]
pub enum Elements<'a> {
    F64(Cow<'a, [f64]>),
    F32(Cow<'a, [f32]>),
    F16(Cow<'a, [f16]>),
    U8(Cow<'a, [u8]>),
    I8(Cow<'a, [i8]>),
    /// Each byte holds eight coordinates that are 0 or 1, from its least significant bit on.
    Bits(Cow<'a, [u8]>),
}

/// Evaluate `$body` with `$values` bound to the slice of `$elements`, and `$wrap` to the constructor
/// of its variant.
macro_rules! with_elements {
    ($elements:expr, ($values:ident, $wrap:pat) => $body:expr) => {
        with_elements!($elements, $values, $wrap, $body, F64 F32 F16 U8 I8 Bits)
    };
    ($elements:expr, $values:ident, $wrap:pat, $body:expr, $($variant:ident)*) => {
        match $elements {
            $($crate::data::elements::Elements::$variant(values) => {
                let ($values, $wrap) = (&**values, $crate::data::elements::Elements::$variant);
                $body
            })*
        }
    };
}
pub(crate) use with_elements;

/// Coordinates in a type that the algorithms are compiled for.
#[derive(PartialEq)]
pub enum Values<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

/// Evaluate `$body` with `$slice` bound to the `f32` or `f64` slice of `$values`.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match &$values {
            $crate::data::elements::Values::F32(values) => {
                let $slice: &[f32] = values;
                $body
            }
            $crate::data::elements::Values::F64(values) => {
                let $slice: &[f64] = values;
                $body
            }
        }
    };
}
pub(crate) use with_values;

impl Elements<'_> {
    /// The elements in `range`, which are borrowed unless they are packed.
    #[inline(always)]
    pub fn get_values(&self, range: Range<usize>) -> Values<'_> {
        match self {
            Self::F64(values) => Values::F64(values[range].into()),
            Self::F32(values) => Values::F32(values[range].into()),
            _ => Values::F32(self.widen(range).into()),
        }
    }

    pub fn is_packed(&self) -> bool {
        !matches!(self, Self::F64(_) | Self::F32(_))
    }

    #[inline(never)]
    fn widen(&self, range: Range<usize>) -> Vec<f32> {
        let coordinates_per_element = if matches!(self, Self::Bits(_)) { 8 } else { 1 };
        let mut output = vec![0.0; range.len() * coordinates_per_element];
        self.widen_into(range, &mut output);
        output
    }

    /// Write the coordinates of the packed elements in `range` to `output`.
    pub fn widen_into(&self, range: Range<usize>, output: &mut [f32]) {
        fn convert<T: Copy + Into<f32>>(values: &[T], output: &mut [f32]) {
            vectorized!(_ => for (output, &value) in output.iter_mut().zip(values) {
                *output = value.into();
            });
        }
        match self {
            Self::F64(_) | Self::F32(_) => unreachable!("the elements are packed"),
            Self::F16(values) => widen_halves(&values[range], output),
            Self::U8(values) => convert(&values[range], output),
            Self::I8(values) => convert(&values[range], output),
            Self::Bits(bytes) => {
                for (output, &byte) in output.as_chunks_mut().0.iter_mut().zip(&bytes[range]) {
                    *output = BITS_BY_BYTE[usize::from(byte)];
                }
            }
        }
    }
}

/// The library's conversion makes a call for each vector, which takes several times as long as a loop.
#[cfg_attr(
    not(target_arch = "x86_64"),
    expect(unused_mut, reason = "only x86 shortens the slices")
)]
fn widen_halves(mut values: &[f16], mut output: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::runtime::simd::level().as_avx2() {
        use std::arch::x86_64::_mm256_cvtph_ps;
        fearless_simd::kernel!(
            fn widen_vectors(avx2: Avx2, values: &[[u16; 8]], output: &mut [[f32; 8]]) {
                for (output, &vector) in output.iter_mut().zip(values) {
                    *output = bytemuck::cast(_mm256_cvtph_ps(bytemuck::cast(vector)));
                }
            }
        );
        let len = values.len() / 8 * 8;
        widen_vectors(avx2, values.reinterpret_cast().as_chunks().0, output.as_chunks_mut().0);
        (values, output) = (&values[len..], &mut output[len..]);
    }
    values.convert_to_f32_slice(output);
}

static BITS_BY_BYTE: [[f32; 8]; 256] = {
    let mut table = [[0.0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        table[byte][bit] = (byte >> bit & 1) as f32;
        index += 1;
    }
    table
};

/// The number of bits in which two equally long byte strings differ.
pub fn count_differing_bits(a: &[u8], b: &[u8]) -> u32 {
    let ((a_words, a_remainder), (b_words, b_remainder)) = (a.as_chunks(), b.as_chunks());
    let words = a_words.iter().zip(b_words);
    let bytes = a_remainder.iter().zip(b_remainder);
    words.map(|(&a, &b)| (u64::from_ne_bytes(a) ^ u64::from_ne_bytes(b)).count_ones()).sum::<u32>()
        + bytes.map(|(a, b)| (a ^ b).count_ones()).sum::<u32>()
}
