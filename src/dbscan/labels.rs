//! Phase 3: label assignment. Clusters are labeled in the input order of their first core.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::CORE_FLAG;
use crate::index::layout::TileLayout;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::radix_sort::{Bits, sort};

/// Replace each core's entry in `parents` by [`CORE_FLAG`] `| label`. Return the cluster count.
pub fn assign_labels(
    layout: &TileLayout,
    has_cores: impl Fn(usize) -> bool + Sync,
    parents: &mut [u32],
) -> usize {
    let roots = parallel::map(
        parallel::ranges(layout.rows.len(), parallel::get_chunk_len()),
        |range| {
            let mut roots = Vec::new();
            let blocks = parents[range.clone()].chunks(64).zip((range.start as u32..).step_by(64));
            vectorized!(_ => for (block, block_start) in blocks {
                let is_root = |(&parent, sorted_index): (&u32, u32)| parent == sorted_index;
                // Most blocks contain no root, so test for one without branching first.
                let entries = block.iter().zip(block_start..);
                if entries.fold(false, |has_root, entry| has_root | is_root(entry)) {
                    let block_roots = block.iter().zip(block_start..).filter(|&entry| is_root(entry));
                    roots.extend(block_roots.map(|(_, sorted_index)| {
                        u64::from(layout.rows[sorted_index as usize]) << 32 | u64::from(sorted_index)
                    }));
                }
            });
            roots
        },
    );
    let mut roots = buffer::concatenate(&roots);
    let cluster_count = roots.len();
    sort(&mut roots, &mut buffer::zeroed(cluster_count), Bits::HIGH_WORD);

    let parents = &*AtomicU32::from_mut_slice(parents);
    parallel::for_each(parallel::ranges(cluster_count, parallel::get_chunk_len()), |labels| {
        for label in labels {
            parents[roots[label] as u32 as usize].store(CORE_FLAG | label as u32, Relaxed);
        }
    });
    // Path compression. A parent chain ends at its first labeled entry, which is either the root or
    // an entry that this loop has already labeled.
    parallel::for_each(layout.tasks(), |tiles| {
        for tile in tiles.filter(|&tile| has_cores(tile)) {
            let cached_index = layout.start(tile);
            for parent in &parents[layout.range(tile)] {
                let mut ancestor = parent.load(Relaxed);
                // Nearly all chains are this short, and a branch on their length is unpredictable.
                for _ in 0..2 {
                    let is_index = ancestor < CORE_FLAG;
                    let index = select_unpredictable(is_index, ancestor as usize, cached_index);
                    ancestor =
                        select_unpredictable(is_index, parents[index].load(Relaxed), ancestor);
                }
                let mut encoded_label = ancestor;
                while encoded_label < CORE_FLAG {
                    encoded_label = parents[encoded_label as usize].load(Relaxed);
                }
                parent.store(encoded_label, Relaxed);
                while ancestor < CORE_FLAG {
                    let next = &parents[ancestor as usize];
                    ancestor = next.load(Relaxed);
                    if ancestor < CORE_FLAG {
                        next.store(encoded_label, Relaxed);
                    }
                }
            }
        }
    });
    cluster_count
}
