//! An emergency mapping that turns the failure of a small allocation into an error.
//!
//! Rust aborts when an infallible allocation fails. The allocator therefore unmaps the reserve and
//! retries, and the job fails at its next cancellation check unless the reserve can be mapped again.

#![expect(unsafe_code, reason = "unmaps the reserve")]

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::mapping::map_zeroed;

/// Far more than all threads allocate between two cancellation checks. The pages are never touched.
pub const RESERVE_BYTES: usize = 16 << 20;

static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());
/// Set by the allocator's first allocation. No other allocator could use the reserve.
static IS_ALLOCATOR_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Map the reserve if the allocator is installed and it is unmapped. Returns `false` if that fails.
#[inline]
pub fn ensure_oom_reserve() -> bool {
    if !RESERVE.load(SeqCst).is_null() || !IS_ALLOCATOR_INSTALLED.load(Relaxed) {
        return true;
    }
    let mapping = map_zeroed(RESERVE_BYTES);
    if !mapping.is_null() {
        replace_reserve(mapping);
    }
    !mapping.is_null()
}

/// Call `allocate`. While it returns null, unmap the reserve and retry.
#[inline]
pub fn allocate_with_retry(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    // An unconditional store would make all allocating threads contend for the cache line.
    if !IS_ALLOCATOR_INSTALLED.load(Relaxed) {
        IS_ALLOCATOR_INSTALLED.store(true, Relaxed);
    }
    // One retry is not enough, because another thread may still be unmapping the reserve.
    for _ in 0..100 {
        let pointer = allocate();
        if !pointer.is_null() {
            return pointer;
        }
        replace_reserve(null_mut());
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
    null_mut()
}

fn replace_reserve(mapping: *mut u8) {
    let previous = RESERVE.swap(mapping, SeqCst);
    if !previous.is_null() {
        // SAFETY: `map_zeroed` returned this range, and the swap made this thread its only owner.
        unsafe { libc::munmap(previous.cast(), RESERVE_BYTES) };
    }
}

#[cfg(all(test, not(feature = "python")))]
mod tests {
    use super::*;

    #[test]
    fn reserve_is_not_mapped_under_the_system_allocator() {
        assert!(ensure_oom_reserve());
        assert!(RESERVE.load(SeqCst).is_null());
    }
}
