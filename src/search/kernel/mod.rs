//! The hot loops: a tile of queries against a reference tile or a box.
//!
//! Each kernel is written once, and compiled for each instruction set.

#![allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]

/// Run the body of a dynamically dispatched method with the kernel's instruction set.
macro_rules! with_kernel_simd {
    ($kernel:ident => $body:expr) => {
        $kernel.simd.vectorize(
            #[inline(always)]
            move || $body,
        )
    };
}

mod float;
pub mod interface;

use self::float::{DYNAMIC, FloatKernel};
use self::interface::DistanceKernel;
use super::Search;
use crate::index::storage::StorageKind;
use crate::metric::norm::with_norm;
use crate::runtime::simd::vectorized;

/// The kernel for the storage and the norm of `search`. Only [`StorageKind::Exact`] can be periodic.
pub fn create_kernel<'a>(search: &Search<'a>, is_periodic: bool) -> Box<dyn DistanceKernel + 'a> {
    type Boxed<'a> = Box<dyn DistanceKernel + 'a>;
    let norm = search.filter.norm;
    vectorized!(simd => match search.index.config.storage {
        StorageKind::Exact if is_periodic => with_norm!(norm, N => match search.references.embedded.columns() {
            3 => Box::new(FloatKernel::<_, f64, N, 3, true>::new(simd, search)) as Boxed,
            _ => Box::new(FloatKernel::<_, f64, N, DYNAMIC, true>::new(simd, search)),
        }),
        StorageKind::Exact => with_norm!(norm, N => match search.references.embedded.columns() {
            2 => Box::new(FloatKernel::<_, f64, N, 2>::new(simd, search)) as Boxed,
            3 => Box::new(FloatKernel::<_, f64, N, 3>::new(simd, search)),
            _ => Box::new(FloatKernel::<_, f64, N, DYNAMIC>::new(simd, search)),
        }),
        StorageKind::Centered { .. } | StorageKind::Rotated { .. } => with_norm!(norm, N => {
            Box::new(FloatKernel::<_, f32, N, DYNAMIC>::new(simd, search)) as Boxed
        }),
        StorageKind::Quantized { .. } => unreachable!("the search is exhaustive"),
    })
}
