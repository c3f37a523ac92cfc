//! Anonymous memory mappings.

#![expect(unsafe_code, reason = "calls `mmap`")]

use std::ptr::null_mut;

/// A new anonymous mapping of `len` bytes, or null.
pub fn map_zeroed(len: usize) -> *mut u8 {
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel picks an unused range.
    let pointer = unsafe { libc::mmap(null_mut(), len, protection, flags, -1, 0) };
    if pointer == libc::MAP_FAILED { null_mut() } else { pointer.cast() }
}
