//! One thread's copy of a block of points, with their current thresholds and components.

use bytemuck::Zeroable;
use fearless_simd::{f32x16, prelude::*, u32x16};

use super::byte_product::arrange_references;
use super::prefix_filter::{PrefixLimits, compute_limits};
use super::prefix_length::{CLASS_COUNT, classify};
use super::schedule::MIXED_COMPONENTS;
use super::visitor::{PairVisitor, Role};
use crate::index::points::IndexedPoints;
use crate::index::storage::prefixes::{PrefixEncoder, PrefixTerms, TileHeader};
use crate::index::storage::projected_box::{BoxLanes, ProjectedBox};
use crate::index::storage::quantized::{CodeVector, Words};
use crate::runtime::buffer;
use crate::search::Search;
use crate::search::thresholds::FilterThresholds;
use crate::util::mask::{LANES, LaneMask};

/// Up to 16 points. Unused lanes repeat the last point.
#[derive(Clone, Copy, Zeroable)]
pub struct Tile {
    pub header: TileHeader,
    /// The sorted indices.
    pub points: [u32; LANES],
    pub components: [u32; LANES],
    /// The largest distance that matters to each point: between true rows, at the scale of the
    /// quantized ones, and between prefixes before their rounding. Negative if none does.
    pub lengths: [f32; LANES],
    radii: [f32; LANES],
    pub lanes: LaneMask,
    pub zero_lanes: LaneMask,
    /// The points that were visited since their thresholds and components were read.
    pub stale_lanes: LaneMask,
}

/// What decides whether to compare a query tile with each of 16 tiles at all, one tile in each lane.
#[derive(Default)]
struct TileGroup {
    boxes: BoxLanes,
    max_radii: [f32; LANES],
    /// The component of all of a tile's points, or [`MIXED_COMPONENTS`].
    components: [u32; LANES],
}

pub struct Block<'a> {
    pub tiles: Vec<Tile>,
    pub role: Role,
    pub indexed: &'a IndexedPoints<'a>,
    groups: Vec<TileGroup>,
    /// Tile after tile. Those of references are arranged for the product.
    words: Vec<Words>,
    terms: Vec<PrefixTerms>,
    visitor: &'a dyn PairVisitor,
    encoder: &'a PrefixEncoder,
    filter: FilterThresholds,
    has_thresholds: bool,
    /// For each checkpoint, a bound on the sum of the rounding errors of two prefixes.
    rounding_errors: Vec<f32>,
    /// A bound on any row's error relative to its norm.
    relative_error: f32,
}

impl<'a> Block<'a> {
    pub fn new(
        search: &Search<'a>,
        visitor: &'a dyn PairVisitor,
        role: Role,
        has_thresholds: bool,
    ) -> Self {
        let indexed = if role == Role::Query { search.queries } else { search.references };
        let errors = search.queries.prefixes.max_errors.iter();
        let errors = errors.zip(&search.references.prefixes.max_errors);
        Self {
            tiles: Vec::new(),
            role,
            indexed,
            groups: Vec::new(),
            words: Vec::new(),
            terms: Vec::new(),
            visitor,
            encoder: search.index.config.storage.get_encoder(),
            filter: search.filter,
            has_thresholds,
            rounding_errors: errors.map(|(a, b)| a + b).collect(),
            relative_error: indexed.quantized.bound_relative_error(),
        }
    }

    /// The words and the terms from the start of `tile` on.
    #[inline(always)]
    pub fn get_prefixes(&self, tile: usize) -> (&[Words], &[PrefixTerms]) {
        let plan = &self.encoder.plan;
        (&self.words[tile * plan.word_count()..], &self.terms[tile * plan.checkpoint_count..])
    }

    #[inline(always)]
    pub fn prefetch_row(&self, tile: usize, lane: usize) {
        self.indexed.quantized.prefetch(self.tiles[tile].header.rows[lane % LANES] as usize);
    }

    /// The whole row of a point.
    #[inline(always)]
    pub fn get_codes(&self, tile: usize, lane: usize) -> &'a [CodeVector] {
        self.indexed.quantized.get_codes(self.tiles[tile].header.rows[lane % LANES] as usize)
    }

    /// The limits of the points of `tile`, each for a radius of at least `min_radius`.
    #[inline(always)]
    pub fn compute_limits<S: Simd>(
        &self,
        simd: S,
        tile: usize,
        checkpoint: usize,
        min_radius: f32,
    ) -> PrefixLimits {
        let radii = f32x16::load_array_ref(simd, &self.tiles[tile].radii).max(min_radius)
            + self.rounding_errors[checkpoint];
        compute_limits(radii, (checkpoint + 1) * self.encoder.plan.step)
    }

    /// For each class, a bit for each tile that may hold a pair that matters with `tile` of `queries`.
    #[inline(always)]
    pub fn classify_tiles<S: Simd>(
        &self,
        simd: S,
        queries: &Self,
        tile: usize,
        tile_count: usize,
    ) -> [u64; CLASS_COUNT] {
        let (query, query_group) = (&queries.tiles[tile].header, &queries.groups[tile / LANES]);
        let (component, mut classes) = (query_group.components[tile % LANES], [0; CLASS_COUNT]);
        for (first, group) in (0..tile_count).step_by(LANES).zip(&self.groups) {
            let mut near = LaneMask::from_lane_count((tile_count - first).min(LANES));
            if component != MIXED_COMPONENTS {
                near -= LaneMask::from_simd(
                    u32x16::load_array_ref(simd, &group.components).simd_eq(component),
                );
            }
            let radii = f32x16::load_array_ref(simd, &group.max_radii)
                .max(query_group.max_radii[tile % LANES]);
            if !near.is_empty() {
                near = near & group.boxes.find_within(&query.bounds, radii);
            }
            if !near.is_empty() {
                let tile_classes =
                    classify(radii, group.boxes.measure_centers(simd, &query.center));
                for lane in near.iter() {
                    classes[tile_classes[lane] as usize % CLASS_COUNT] |= 1 << (first + lane);
                }
            }
        }
        classes
    }

    /// Replace the contents by `points`.
    #[inline(always)]
    pub fn load<S: Simd>(&mut self, simd: S, points: &[u32]) {
        let (plan, tile_count) = (&self.encoder.plan, points.len().div_ceil(LANES));
        if self.terms.len() < tile_count * plan.checkpoint_count {
            self.words = buffer::zeroed(tile_count * plan.word_count());
            self.terms = buffer::zeroed(tile_count * plan.checkpoint_count);
        }
        self.tiles.resize(tile_count, Tile::zeroed());
        self.groups.resize_with(tile_count.div_ceil(LANES), TileGroup::default);
        for (index, members) in points.chunks(LANES).enumerate() {
            let tile = &mut self.tiles[index];
            tile.points = std::array::from_fn(|lane| members[lane.min(members.len() - 1)]);
            tile.lanes = LaneMask::from_lane_count(members.len());
            (tile.stale_lanes, tile.lengths) = (tile.lanes, [f32::NEG_INFINITY; LANES]);
            self.copy_prefixes(simd, index);
            let (tile, embedded) = (&mut self.tiles[index], &self.indexed.embedded);
            if embedded.has_zero_rows() {
                tile.zero_lanes =
                    tile.lanes.filter(|lane| embedded.is_zero_row(tile.header.rows[lane] as usize));
            }
            self.groups[index / LANES].boxes.set(
                index % LANES,
                &tile.header.bounds,
                &tile.header.center,
            );
            self.refresh_tile(simd, index);
        }
    }

    /// Fill the header, the words and the terms of the tile at `index`, whose points are set.
    #[inline(always)]
    fn copy_prefixes<S: Simd>(&mut self, simd: S, index: usize) {
        let (plan, stored, tile) =
            (&self.encoder.plan, &self.indexed.prefixes, &mut self.tiles[index]);
        let (word_count, term_count) = (plan.word_count(), plan.checkpoint_count);
        let words = &mut self.words[index * word_count..][..word_count];
        let terms = &mut self.terms[index * term_count..][..term_count];
        let first = tile.points[0] as usize;
        if first.is_multiple_of(LANES)
            && tile.points[LANES - 1] as usize == first + LANES - 1
            && tile.lanes == LaneMask::ALL
        {
            tile.header = stored.headers[first / LANES];
            words.copy_from_slice(&stored.words[first / LANES * word_count..][..word_count]);
            terms.copy_from_slice(&stored.terms[first / LANES * term_count..][..term_count]);
        } else {
            let sources = tile.points.map(|point| (point as usize / LANES, point as usize % LANES));
            tile.header = TileHeader { bounds: ProjectedBox::EMPTY, ..Zeroable::zeroed() };
            for (lane, (source, slot)) in sources.into_iter().enumerate() {
                let (header, from) = (&mut tile.header, &stored.headers[source]);
                header.bounds.include(&from.bounds);
                header.add_to_center(&from.center);
                (header.rows[lane], header.scales[lane]) = (from.rows[slot], from.scales[slot]);
                header.squared_norms[lane] = from.squared_norms[slot];
                header.error_bounds[lane] = from.error_bounds[slot];
                for (out, from) in words.iter_mut().zip(&stored.words[source * word_count..]) {
                    out.0[lane] = from.0[slot];
                }
                for (out, from) in terms.iter_mut().zip(&stored.terms[source * term_count..]) {
                    out.half_norms[lane] = from.half_norms[slot];
                    out.offset_half_norms[lane] = from.offset_half_norms[slot];
                }
            }
        }
        if self.role == Role::Reference {
            for word in words {
                arrange_references(simd, word);
            }
        }
    }

    /// Read the thresholds and the components of the stale lanes of the tile at `index`.
    #[inline(always)]
    pub fn refresh_tile<S: Simd>(&mut self, simd: S, index: usize) {
        let (tile, group) = (&mut self.tiles[index], &mut self.groups[index / LANES]);
        if tile.stale_lanes.is_empty() {
            return;
        }
        for lane in std::mem::take(&mut tile.stale_lanes).iter() {
            let point = tile.points[lane] as usize;
            tile.components[lane] = self.visitor.get_component(point, self.role);
            if self.has_thresholds {
                tile.lengths[lane] =
                    self.filter.compute_lengths(self.visitor.get_threshold(point)).1 as f32;
            }
        }
        // A neighbor is at most the distance longer than the point, which bounds its own error.
        let norms = f32x16::load_array_ref(simd, &tile.header.squared_norms).sqrt();
        let errors = norms * self.relative_error
            + f32x16::load_array_ref(simd, &tile.header.error_bounds) * 3.0;
        let factor = self.encoder.plan.scale * self.encoder.gain / (1.0 - self.relative_error);
        let radii = (f32x16::load_array_ref(simd, &tile.lengths) + errors) * factor;
        (tile.radii, group.max_radii[index % LANES]) = (radii.to_array(), radii.reduce_max());

        let first = tile.components[0];
        let others =
            LaneMask::from_simd(u32x16::load_array_ref(simd, &tile.components).simd_ne(first));
        group.components[index % LANES] =
            if (others & tile.lanes).is_empty() { first } else { MIXED_COMPONENTS };
    }

    /// The largest radius, and the component of all points or [`MIXED_COMPONENTS`].
    pub fn summarize(&self) -> (f32, u32) {
        let first = self.groups[0].components[0];
        let components = self.groups.iter().flat_map(|group| group.components);
        let is_uniform = components.take(self.tiles.len()).all(|component| component == first);
        let radii = self.groups.iter().flat_map(|group| group.max_radii);
        let max_radius = radii.take(self.tiles.len()).fold(-1.0, f32::max);
        (max_radius, if is_uniform { first } else { MIXED_COMPONENTS })
    }
}
