//! Threads, memory and SIMD dispatch, independent of clustering.

#[cfg(target_os = "linux")]
pub mod allocator;
pub mod buffer;
pub mod executor;
mod fallible;
#[cfg(target_os = "linux")]
mod mapping;
pub mod parallel;
pub mod progress;
#[cfg(target_os = "linux")]
mod reserve;
pub mod simd;
