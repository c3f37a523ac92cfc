//! An emergency mapping that turns the failure of a small allocation into an error.
//!
//! Rust aborts when an infallible allocation fails. The allocator therefore unmaps the reserve and
//! retries, and the job fails at its next cancellation check unless the reserve can be mapped again.

#![expect(unsafe_code, reason = "unmaps the reserve")]

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::mapping::map_zeroed;

/// Far more than all threads allocate between two cancellation checks. The pages are never touched.
pub const RESERVE_BYTES: usize = 16 << 20;

const MAX_RETRY_COUNT: usize = 100;

pub static RESERVE: Reserve = Reserve::new();

pub struct Reserve {
    mapping: AtomicPtr<u8>,
    /// Set by the allocator's first allocation. No other allocator could use the reserve.
    is_allocator_installed: AtomicBool,
    /// The number of threads that are retrying an allocation, and so need the reserve's memory.
    retrying_thread_count: AtomicUsize,
}

impl Reserve {
    const fn new() -> Self {
        Self {
            mapping: AtomicPtr::new(null_mut()),
            is_allocator_installed: AtomicBool::new(false),
            retrying_thread_count: AtomicUsize::new(0),
        }
    }

    /// Map the reserve if the allocator is installed and it is unmapped. Returns `false` if memory
    /// is exhausted.
    #[inline]
    pub fn ensure_mapped(&self) -> bool {
        if !self.mapping.load(SeqCst).is_null() || !self.is_allocator_installed.load(Relaxed) {
            return true;
        }
        if self.retrying_thread_count.load(SeqCst) > 0 {
            return false;
        }
        let mapping = map_zeroed(RESERVE_BYTES);
        if !mapping.is_null() {
            self.replace_mapping(mapping);
        }
        !mapping.is_null()
    }

    /// Call `allocate`. While it returns null, unmap the reserve and retry.
    #[inline]
    pub fn allocate_with_retry(&self, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        // An unconditional store would make all allocating threads contend for the cache line.
        if !self.is_allocator_installed.load(Relaxed) {
            self.is_allocator_installed.store(true, Relaxed);
        }
        let pointer = allocate();
        if pointer.is_null() { self.retry_allocation(&allocate) } else { pointer }
    }

    #[cold]
    fn retry_allocation(&self, allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
        self.retrying_thread_count.fetch_add(1, SeqCst);
        // One retry is not enough, because another thread may still be unmapping the reserve.
        let pointer = (0..MAX_RETRY_COUNT).find_map(|_| {
            self.replace_mapping(null_mut());
            std::thread::sleep(std::time::Duration::from_micros(100));
            Some(allocate()).filter(|pointer| !pointer.is_null())
        });
        self.retrying_thread_count.fetch_sub(1, SeqCst);
        pointer.unwrap_or(null_mut())
    }

    fn replace_mapping(&self, mapping: *mut u8) {
        let previous = self.mapping.swap(mapping, SeqCst);
        if !previous.is_null() {
            // SAFETY: `map_zeroed` returned this range, and the swap made this thread its owner.
            unsafe { libc::munmap(previous.cast(), RESERVE_BYTES) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserve_is_not_mapped_under_the_system_allocator() {
        let reserve = Reserve::new();
        assert!(reserve.ensure_mapped());
        assert!(reserve.mapping.load(SeqCst).is_null());
    }

    #[test]
    fn reserve_stays_unmapped_until_a_failed_allocation_succeeds() {
        let reserve = Reserve::new();
        // Another worker checks the reserve before each attempt, which needs the reserve's memory.
        let pointer = reserve.allocate_with_retry(|| {
            if reserve.ensure_mapped() { null_mut() } else { std::ptr::dangling_mut() }
        });
        assert!(!pointer.is_null());
        assert!(reserve.ensure_mapped());
    }
}
