//! Input-sized arrays: their fallible allocation, parallel initialization and prefetching.

#![expect(unsafe_code, reason = "the prefetch intrinsic")]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::Zeroable;

pub use super::fallible::{
    collect, collect_all, collect_exact, ensure_available, push, reserve, zeroed,
};
use super::parallel;

/// `value(i)` for each `i` below `len`, computed in parallel.
pub fn from_fn<T: Zeroable + Send>(len: usize, value: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let mut values = zeroed(len);
    parallel::for_each_row_chunk(&mut values, 1, |range, chunk| {
        chunk.iter_mut().zip(range).for_each(|(slot, i)| *slot = value(i));
    });
    values
}

/// A copy, made in parallel.
pub fn copy<T: Zeroable + Copy + Send + Sync>(values: &[T]) -> Vec<T> {
    let mut copy = zeroed(values.len());
    parallel::for_each_row_chunk(&mut copy, 1, |range, chunk| {
        chunk.copy_from_slice(&values[range]);
    });
    copy
}

/// The values of all `parts`, copied in parallel.
pub fn concatenate<T: Zeroable + Copy + Send + Sync>(parts: &[Vec<T>]) -> Vec<T> {
    let mut values = zeroed(parts.iter().map(Vec::len).sum());
    let outputs = parallel::split_by_lengths(&mut values, parts.iter().map(Vec::len));
    parallel::for_each(outputs.zip(parts), |(out, part)| out.copy_from_slice(part));
    values
}

/// Prefetch up to the first 256 bytes of `values`.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    let last_offset = size_of_val(values).min(256).saturating_sub(1);
    for offset in (0..last_offset).step_by(64).chain([last_offset]) {
        prefetch_line(values.as_ptr().wrapping_byte_add(offset));
    }
}

/// How many iterations ahead a sequential loop prefetches its random accesses.
pub const PREFETCH_DISTANCE: usize = 32;

/// Prefetch `values[index]`. The index may be out of bounds.
#[inline(always)]
pub fn prefetch_element<T>(values: &[T], index: usize) {
    prefetch_line(values.as_ptr().wrapping_add(index));
}

/// Prefetch the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and every x86-64 processor has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    let _ = address;
}

/// The elements of `values` at `indices`, copied in parallel.
pub fn gather<T: Zeroable + Copy + Send + Sync>(values: &[T], indices: &[u32]) -> Vec<T> {
    from_fn(indices.len(), |index| {
        if let Some(&later_index) = indices.get(index + PREFETCH_DISTANCE) {
            prefetch_element(values, later_index as usize);
        }
        values[indices[index] as usize]
    })
}

/// Set `values[indices[i]]` to `get_value(i)` for each `i`, in parallel.
pub fn scatter(values: &mut [f64], indices: &[u32], get_value: impl Fn(usize) -> f64 + Sync) {
    let values = AtomicU64::from_mut_slice(bytemuck::cast_slice_mut(values));
    parallel::for_each(parallel::ranges(indices.len(), parallel::get_chunk_len()), |range| {
        range.for_each(|i| values[indices[i] as usize].store(get_value(i).to_bits(), Relaxed));
    });
}
