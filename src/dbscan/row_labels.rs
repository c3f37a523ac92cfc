//! The label of each row, in input order.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::prelude::*;

use super::border_pairs::BorderPairs;
use super::borders::LabeledCores;
use super::cores::TileClassification;
use super::{CORE_FLAG, NO_LABEL};
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::search::Search;
use crate::util::mask::load_lanes;
use crate::{Border, Clustering};

/// Phase 4. Returns the packed labels of [`PackedClustering`].
pub fn label_rows(
    search: &Search,
    classifications: &[TileClassification],
    cores: &LabeledCores,
    border_pairs: Vec<BorderPairs>,
    border: Border,
    progress: ProgressShare,
) -> Vec<u32> {
    let mut packed_labels = buffer::zeroed(search.queries.embedded.rows());
    let atomic_labels = &*AtomicU32::from_mut_slice(&mut packed_labels);
    let layout = search.layout();
    search.for_each_tile_range(progress, border_pairs, |traversal, tiles, border_pairs| {
        let (mut labeler, mut records) = (cores.create_labeler(search, border), border_pairs.get_records());
        vectorized!(simd => for tile in tiles {
            let TileClassification { border_candidates, record_count, .. } = classifications[tile];
            let mut labels = cores.find_recorded_labels(simd, layout, &records[..record_count as usize]);
            records = &records[record_count as usize..];
            if border != Border::Noise && record_count == 0 && !border_candidates.is_empty() {
                labels = labeler.label_tile(traversal, tile, border_candidates).simd_into(simd);
            }
            let core_labels = load_lanes(simd, &cores.labels, layout.start(tile));
            let is_core = core_labels.simd_ne(NO_LABEL);
            let tile_labels = is_core.select(core_labels + 1, (labels + 1) & !CORE_FLAG);
            layout.prefetch_rows(tile, atomic_labels);
            for (&row, &packed_label) in search.queries.get_tile_rows(tile).iter().zip(tile_labels.as_slice()) {
                atomic_labels[row as usize].store(packed_label, Relaxed);
            }
        });
    });
    packed_labels
}

/// A result in four bytes a row. A row's packed label is its label plus one, with [`CORE_FLAG`] if
/// it is a core. A row that was not indexed has 0, which is noise.
pub struct PackedClustering {
    pub packed_labels: Vec<u32>,
    pub cluster_count: usize,
}

impl PackedClustering {
    pub fn unpack(self) -> Clustering {
        let mut labels = buffer::zeroed(self.packed_labels.len());
        let mut is_core = buffer::zeroed(self.packed_labels.len());
        let step = 4 * parallel::get_chunk_len();
        let outputs = labels.chunks_mut(step).zip(is_core.chunks_mut(step));
        parallel::for_each(
            self.packed_labels.chunks(step).zip(outputs),
            |(packed_labels, (labels, is_core))| {
                vectorized!(_ => for ((packed_label, label), is_core) in packed_labels.iter().zip(labels).zip(is_core) {
                    (*label, *is_core) = (i64::from(packed_label & !CORE_FLAG) - 1, packed_label & CORE_FLAG != 0);
                });
            },
        );
        Clustering { labels, is_core, clusters: self.cluster_count }
    }
}
