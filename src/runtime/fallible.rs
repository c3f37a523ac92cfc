//! Allocation that ends the job with [`Error::OutOfMemory`] instead of aborting the process.

use bytemuck::Zeroable;

use super::executor::unwind_with_error;
use crate::Error;

/// `len` zeros.
pub fn zeroed<T: Zeroable>(len: usize) -> Vec<T> {
    bytemuck::try_zeroed_vec(len).unwrap_or_else(|()| unwind_out_of_memory::<T>(len))
}

/// The `items`, of which there are at most `limit`.
pub fn collect<T>(limit: usize, items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values = Vec::new();
    values.try_reserve_exact(limit).unwrap_or_else(|_| unwind_out_of_memory::<T>(limit));
    values.extend(items);
    values
}

/// All of the `items`.
pub fn collect_exact<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    collect(items.len(), items)
}

/// All of the `items`, whose number is not known.
pub fn collect_all<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut values = collect(items.size_hint().0, []);
    for item in items {
        push(&mut values, item);
    }
    values
}

/// Check that `bytes` can be allocated, before code whose allocations would abort on failure.
pub fn ensure_available(bytes: usize) {
    std::hint::black_box(collect::<u8>(bytes, []));
}

/// Append `value`.
pub fn push<T>(values: &mut Vec<T>, value: T) {
    values.try_reserve(1).unwrap_or_else(|_| unwind_out_of_memory::<T>(2 * values.len()));
    values.push(value);
}

/// Make room for at least `additional` more elements.
pub fn reserve<T>(values: &mut Vec<T>, additional: usize) {
    values
        .try_reserve(additional)
        .unwrap_or_else(|_| unwind_out_of_memory::<T>(2 * values.len() + additional));
}

fn unwind_out_of_memory<T>(len: usize) -> ! {
    unwind_with_error(Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) })
}
