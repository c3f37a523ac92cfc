//! General-purpose data structures and algorithms, independent of clustering.

pub mod atomic_distance;
pub mod components;
pub mod exact_sum;
pub mod hash;
pub mod mask;
pub mod radix_sort;
pub mod sampling;
pub mod union_find;
