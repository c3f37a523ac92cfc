//! A global allocator that maps large arrays directly with `mmap`.
//!
//! `mimalloc` is about as fast, but it retains freed arrays, which raises the peak memory, and a
//! failed small allocation under it aborts the process.

#![expect(unsafe_code, reason = "implements `GlobalAlloc`")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

use super::mapping::map_zeroed;
use super::reserve::RESERVE;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const SMALL_PAGE_BYTES: usize = 4 << 10;

/// A global allocator for Linux that maps large arrays in huge pages, and unmaps them when freed.
///
/// Faulting in small pages would take as long as the clustering, and the system allocator would
/// retain the memory of a freed index, which raises the peak. With this allocator, even a failed
/// small allocation ends the call with an error instead of aborting the process.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: gridscan::HugePages = gridscan::HugePages;
/// # fn main() { assert_eq!(vec![1u8; 5 << 20].len(), 5 << 20); }
/// ```
pub struct HugePages;

/// The length of the mapping for `layout`, or `None` if the system allocator serves it.
fn get_mapping_len(layout: Layout) -> Option<usize> {
    let is_large = layout.size() >= HUGE_PAGE_BYTES * 3 / 4 && layout.align() <= SMALL_PAGE_BYTES;
    is_large.then(|| layout.size().next_multiple_of(HUGE_PAGE_BYTES))
}

// SAFETY: the layout alone selects the backend, so `alloc` and `dealloc` agree on it. A new mapping
// is zeroed, page-aligned, at least `layout.size()` long, and exclusively owned until unmapped.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is forwarded.
        allocate(layout, || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is forwarded.
        allocate(layout, || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        match get_mapping_len(layout) {
            // SAFETY: `map_zeroed` returned this range for this layout.
            Some(len) => _ = unsafe { libc::munmap(pointer.cast(), len) },
            // SAFETY: `System` returned this pointer for this layout.
            None => unsafe { System.dealloc(pointer, layout) },
        }
    }
}

fn allocate(layout: Layout, allocate_from_system: impl Fn() -> *mut u8) -> *mut u8 {
    let Some(len) = get_mapping_len(layout) else {
        return RESERVE.allocate_with_retry(allocate_from_system);
    };
    let pointer = if RESERVE.ensure_mapped() { map_zeroed(len) } else { null_mut() };
    if !pointer.is_null() {
        // A final huge page that would be less than a quarter full is left to small pages.
        let huge_page_bytes =
            (layout.size() + HUGE_PAGE_BYTES * 3 / 4) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        // SAFETY: the range lies within the mapping, and this advice changes none of its contents.
        unsafe { libc::madvise(pointer.cast(), huge_page_bytes, libc::MADV_HUGEPAGE) };
    }
    pointer
}
