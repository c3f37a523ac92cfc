//! The coordinates that an index stores.

pub mod approximate;
pub mod pca;
pub mod prefixes;
pub mod projected_box;
pub mod quantized;
pub mod tiles;

use ndarray::Array2;

use self::approximate::AffineTransform;
use self::prefixes::PrefixEncoder;
use self::tiles::TileShape;
use crate::data::points::Points;
use crate::metric::embedding::EmbeddedPoints;

/// With more columns, a full rotation costs more than it saves.
pub const MAX_ROTATED_COLUMNS: usize = 128;

/// What an index stores of each row. A basis holds principal directions, one in each row.
pub enum StorageKind {
    /// Tiles of the coordinates in `f64`.
    Exact,
    /// Tiles of centered coordinates in `f32`, sorted along `sort_basis` if there is one.
    Centered { transform: AffineTransform, sort_basis: Option<Array2<f32>> },
    /// Tiles of coordinates in `f32` along a complete basis, so that boxes prune and sums end early.
    Rotated { transform: AffineTransform, basis: Array2<f32> },
    /// No tiles, but the centered rows and their prefixes in integers.
    Quantized { transform: AffineTransform, encoder: PrefixEncoder },
}

impl StorageKind {
    pub fn get_tile_shape(&self, column_count: usize) -> TileShape {
        let (axis_count, box_axis_count) = (column_count, column_count);
        match self {
            Self::Exact => TileShape { axis_count, box_axis_count, width: column_count },
            Self::Centered { .. } => {
                TileShape { axis_count, box_axis_count, width: axis_count + 1 }
            }
            Self::Rotated { basis, .. } => TileShape::projected(basis.nrows()),
            Self::Quantized { .. } => TileShape::default(),
        }
    }

    /// The coordinates along the principal directions, if tiles are sorted by them.
    pub fn project(&self, embedded: &EmbeddedPoints) -> Option<Points<'static>> {
        match self {
            Self::Centered { transform, sort_basis: Some(basis) }
            | Self::Rotated { transform, basis } => Some(transform.project(embedded, basis.view())),
            _ => None,
        }
    }

    pub fn get_transform(&self) -> Option<&AffineTransform> {
        match self {
            Self::Exact => None,
            Self::Centered { transform, .. }
            | Self::Rotated { transform, .. }
            | Self::Quantized { transform, .. } => Some(transform),
        }
    }

    pub fn get_encoder(&self) -> &PrefixEncoder {
        let Self::Quantized { encoder, .. } = self else { unreachable!("the search is pruned") };
        encoder
    }

    /// Whether box tests tell too little to be worth ordering a traversal by.
    pub fn has_weak_boxes(&self) -> bool {
        matches!(self, Self::Centered { sort_basis: Some(basis), .. } if basis.ncols() > MAX_ROTATED_COLUMNS)
    }
}
