//! Points sorted into tiles: the contents of an index, or the queries for one.

use bytemuck::Zeroable;

use super::ZeroRows;
use super::bvh::Bvh;
use super::config::{IndexConfig, IndexKind};
use super::grid::CellSpan;
use super::groups::GroupPartition;
use super::kd_tree;
use super::layout::TileLayout;
use super::storage::StorageKind;
use super::storage::prefixes::PrefixTiles;
use super::storage::projected_box::BOX_AXES;
use super::storage::quantized::QuantizedRows;
use super::storage::tiles::TileStorage;
use super::time::{SortedTimes, sort_equal_points_by_time};
use crate::data::points::Points;
use crate::data::times::Times;
use crate::metric::embedding::{EmbeddedPoints, normalize};
use crate::runtime::buffer;
use crate::util::mask::{LANES, LaneMask};

pub struct IndexedPoints<'a> {
    pub embedded: EmbeddedPoints<'a>,
    pub layout: TileLayout,
    pub bvh: Bvh,
    /// Floating-point coordinates and boxes.
    pub storage: TileStorage,
    /// These two are empty unless the storage kind is [`StorageKind::Quantized`].
    pub quantized: QuantizedRows,
    pub prefixes: PrefixTiles,
    /// Each tile's cells. Empty unless the index kind is [`IndexKind::Grid`].
    pub cells: Vec<CellSpan>,
    /// Each tile's zero rows under cosine. Empty if no zero row shares a group with another row.
    pub zero_lanes: Vec<LaneMask>,
    pub times: Option<SortedTimes>,
}

impl<'a> IndexedPoints<'a> {
    /// Sort the rows of `partition` and store them as `config` specifies.
    pub(super) fn new(
        embedded: EmbeddedPoints<'a>,
        times: Option<Times>,
        partition: &GroupPartition,
        config: &IndexConfig,
        zero_rows: ZeroRows,
    ) -> Self {
        let shape = config.storage.get_tile_shape(embedded.columns());
        let mut storage = match config.storage {
            StorageKind::Exact => TileStorage::allocate::<f64>(shape, embedded.rows()),
            _ => TileStorage::allocate::<f32>(shape, embedded.rows()),
        };
        let (mut quantized, mut prefixes) = (QuantizedRows::default(), PrefixTiles::default());
        let mut projected = config.storage.project(&embedded);
        if let StorageKind::Quantized { transform, encoder } = &config.storage {
            quantized = QuantizedRows::new(
                embedded.rows(),
                embedded.columns(),
                #[inline(always)]
                |row, out| transform.center_row(&embedded, row, out),
            );
            projected = Some(encoder.compute_box_coordinates(&quantized));
        }
        let (sort_coordinates, sort_axis_count) = match &projected {
            Some(points) => (points, BOX_AXES.min(embedded.columns())),
            None => (&embedded.points, embedded.columns()),
        };
        let scratch = storage.get_sort_scratch();
        let (mut layout, bvh, cells) =
            sort_points(&config.kind, sort_coordinates, sort_axis_count, partition, scratch);
        if let (IndexKind::Tree, Some(times)) = (&config.kind, times) {
            sort_equal_points_by_time(&embedded.points, times, &mut layout);
        }

        match &config.storage {
            StorageKind::Exact if embedded.factors.is_empty() => {
                storage.fill::<f64>(&layout, &bvh, &embedded.points, None);
            }
            StorageKind::Exact => {
                let normalize_block = |_: &[u32], block: &mut _| normalize_lanes(block);
                storage.fill::<f64>(&layout, &bvh, &embedded.points, Some(&normalize_block));
            }
            StorageKind::Centered { transform, .. } => {
                let center_block = |rows: &[u32], block: &mut _| {
                    transform.center_tile(&embedded, rows, config.norm, block);
                };
                storage.fill::<f32>(&layout, &bvh, &embedded.points, Some(&center_block));
            }
            StorageKind::Rotated { .. } => {
                storage.fill::<f32>(&layout, &bvh, sort_coordinates, None);
            }
            StorageKind::Quantized { encoder, .. } => {
                prefixes = encoder.encode(&quantized, sort_coordinates, &layout.rows);
            }
        }
        drop(projected);

        let has_zero_lanes = zero_rows == ZeroRows::Include && embedded.has_zero_rows();
        let zero_lanes = buffer::from_fn(if has_zero_lanes { layout.len() } else { 0 }, |tile| {
            let rows = &layout.rows[layout.range(tile)];
            layout.lanes(tile).filter(|lane| embedded.is_zero_row(rows[lane] as usize))
        });
        let times = times.map(|times| SortedTimes::new(times, &layout, &bvh));
        Self { embedded, layout, bvh, storage, quantized, prefixes, cells, zero_lanes, times }
    }

    /// The input rows of the points of `tile`.
    #[inline(always)]
    pub fn get_tile_rows(&self, tile: usize) -> &[u32] {
        &self.layout.rows[self.layout.range(tile)]
    }

    /// Per-row `values` in sorted order.
    pub fn sort_values<T: Zeroable + Copy + Send + Sync>(&self, values: &[T]) -> Vec<T> {
        buffer::gather(values, &self.layout.rows)
    }

    #[inline(always)]
    pub fn get_zero_lanes(&self, tile: usize) -> LaneMask {
        self.zero_lanes.get(tile).copied().unwrap_or_default()
    }
}

/// Sort by the first `axis_count` of `coordinates`. `scratch` has two values for each row.
fn sort_points(
    kind: &IndexKind,
    coordinates: &Points,
    axis_count: usize,
    partition: &GroupPartition,
    scratch: &mut [u64],
) -> (TileLayout, Bvh, Vec<CellSpan>) {
    let (layout, cells) = match kind {
        IndexKind::Tree => {
            let (layout, bvh) = kd_tree::sort_points(coordinates, axis_count, partition, scratch);
            return (layout, bvh, Vec::new());
        }
        IndexKind::Grid(grid) => grid.sort_points(coordinates, partition, scratch),
        IndexKind::Brute => {
            let rows = buffer::from_fn(partition.len(), |index| partition.row(index) as u32);
            (TileLayout::regular(rows, partition), Vec::new())
        }
    };
    let bvh = Bvh::aligned(&layout);
    (layout, bvh, cells)
}

fn normalize_lanes(block: &mut [[f64; LANES]]) {
    for lane in 0..LANES {
        let mut row: Vec<f64> = block.iter().map(|column| column[lane]).collect();
        normalize(&mut row);
        block.iter_mut().zip(row).for_each(|(column, value)| column[lane] = value);
    }
}
