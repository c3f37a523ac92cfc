//! The spatial index: points sorted so that near ones share a tile, under a tree of boxes.
//!
//! The grid, the k-d tree and brute force differ only in that order, and in where a search starts.

pub mod bvh;
pub mod config;
pub mod cost_model;
mod equal_rows;
pub mod grid;
pub mod groups;
pub mod inverted;
mod kd_tree;
pub mod layout;
pub mod merged_rows;
pub mod points;
pub mod queries;
pub mod sparse_rows;
pub mod storage;
mod storage_selector;
pub mod time;

use self::config::{IndexConfig, has_exact_filter};
use self::groups::GroupPartition;
use self::merged_rows::{MergeRule, MergedRows};
use self::points::IndexedPoints;
use self::time::TimeSlabs;
use crate::NO_GROUP;
use crate::data::attributes::RowAttributes;
use crate::metric::distance::ZERO_ROW_REDUCED_DISTANCE;
use crate::metric::embedding::EmbeddedPoints;
use crate::metric::predicate::NeighborPredicate;

/// The most rows that [`SpatialIndex::sort_queries`] takes at once. Grid keys reserve bits for them.
pub const MAX_QUERY_ROWS: usize = 1 << 20;

/// Which index to use. It changes the speed, never the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// The fastest for the data.
    #[default]
    Auto,
    /// The grid, or the tree where it does not apply.
    Grid,
    /// The k-d tree.
    Tree,
    /// Every pair of tiles, in input order.
    Brute,
    /// DBSCAN as published, on one thread, over the index that `Auto` picks.
    Queue,
}

/// What an index is built for.
#[derive(Clone, Copy)]
pub struct IndexOptions<'a> {
    /// The radius of the searches, or `None` for nearest-neighbor searches.
    pub eps: Option<f64>,
    pub algorithm: Algorithm,
    /// Whether the queries are the indexed points themselves.
    pub is_self_join: bool,
    /// The number of other queries, if it is known.
    pub query_count: Option<usize>,
    /// How to merge duplicate rows, if the algorithm allows it.
    pub merge_rule: Option<MergeRule<'a>>,
}

/// Indexed points, and all that is needed to search them.
pub struct SpatialIndex<'a> {
    pub predicate: NeighborPredicate,
    pub config: IndexConfig,
    pub points: IndexedPoints<'a>,
    pub merged_rows: Option<MergedRows>,
    /// With times, the groups of `points` are these slabs.
    pub slabs: Option<TimeSlabs>,
}

impl<'a> SpatialIndex<'a> {
    /// Index the rows of `embedded` that have a group and no missing value.
    pub fn build(
        embedded: EmbeddedPoints<'a>,
        attributes: RowAttributes,
        options: IndexOptions,
    ) -> Self {
        let predicate = NeighborPredicate::new(
            &embedded,
            options.eps,
            attributes.times.map(|times| times.window),
        );
        Self::build_with_predicate(embedded, attributes, options, predicate)
    }

    /// [`Self::build`], for a `predicate` that does not follow from `embedded` and `options`.
    pub fn build_with_predicate(
        embedded: EmbeddedPoints<'a>,
        attributes: RowAttributes,
        options: IndexOptions,
        predicate: NeighborPredicate,
    ) -> Self {
        let zero_rows = ZeroRows::choose(&embedded, attributes, &predicate, options.is_self_join);
        let mut partition = partition_rows(&embedded, attributes, zero_rows, None, None);
        let merged_rows = options
            .merge_rule
            .filter(|rule| rule.visits_ties || !has_exact_filter(&embedded, &predicate))
            .and_then(|rule| MergedRows::find(&embedded, attributes, &partition, rule));
        if merged_rows.is_some() {
            partition =
                partition_rows(&embedded, attributes, zero_rows, merged_rows.as_ref(), None);
        }
        let slabs = attributes.times.map(|times| TimeSlabs::new(&partition, times));
        if slabs.is_some() {
            partition = partition_rows(
                &embedded,
                attributes,
                zero_rows,
                merged_rows.as_ref(),
                slabs.as_ref(),
            );
        }
        let config = IndexConfig::choose(&embedded, &partition, &predicate, &options);
        let points = IndexedPoints::new(embedded, attributes.times, &partition, &config, zero_rows);
        Self { predicate, config, points, merged_rows, slabs }
    }

    /// Sort up to [`MAX_QUERY_ROWS`] other points into tiles that can be compared with this index's.
    pub fn sort_queries<'q>(
        &self,
        embedded: EmbeddedPoints<'q>,
        attributes: RowAttributes,
    ) -> IndexedPoints<'q> {
        let zero_rows = ZeroRows::choose(&embedded, attributes, &self.predicate, false);
        let partition = partition_rows(&embedded, attributes, zero_rows, None, self.slabs.as_ref());
        IndexedPoints::new(embedded, attributes.times, &partition, &self.config, zero_rows)
    }

    /// The groups of `points` that may hold a neighbor of a point in the one at `group_index`.
    pub fn get_adjacent_groups(&self, group_index: usize) -> std::ops::Range<usize> {
        self.slabs
            .as_ref()
            .map_or(group_index..group_index + 1, |slabs| slabs.get_adjacent_ids(group_index))
    }

    /// The weights that stand for those of `attributes` once equal rows are merged.
    pub fn get_weights<'w>(&'w self, attributes: RowAttributes<'w>) -> Option<&'w [f64]> {
        let merged =
            self.merged_rows.as_ref().and_then(|merged_rows| merged_rows.weights.as_deref());
        merged.or(attributes.weights)
    }

    /// Complete per-row `values`, of which those of the indexed rows are set.
    pub fn fill_merged_rows<T: Copy>(&self, values: &mut [T]) {
        if let Some(merged_rows) = &self.merged_rows {
            merged_rows.copy_from_representatives(values);
        }
    }
}

/// What to do with zero rows under cosine, whose distances no coordinates can represent.
#[derive(Clone, Copy, PartialEq)]
pub enum ZeroRows {
    /// Index them with the other rows. The search corrects their distances.
    Include,
    /// They are no other row's neighbors, so each gets a group of its own from this id on.
    Isolate { first_code: u32 },
    /// They are no row's neighbors.
    Exclude,
}

impl ZeroRows {
    fn choose(
        embedded: &EmbeddedPoints,
        attributes: RowAttributes,
        predicate: &NeighborPredicate,
        is_self_join: bool,
    ) -> Self {
        if !embedded.has_zero_rows() || predicate.threshold >= ZERO_ROW_REDUCED_DISTANCE {
            return Self::Include;
        }
        if !is_self_join {
            return Self::Exclude;
        }
        let groups = (0..embedded.rows()).map(|row| attributes.group(row));
        let first_code = groups.filter(|&group| group != NO_GROUP).max().unwrap_or(0) + 1;
        let has_spare_codes = first_code.checked_add(embedded.rows() as u32).is_some();
        if has_spare_codes { Self::Isolate { first_code } } else { Self::Include }
    }
}

/// The rows to index, by group or by slab.
fn partition_rows(
    embedded: &EmbeddedPoints,
    attributes: RowAttributes,
    zero_rows: ZeroRows,
    merged_rows: Option<&MergedRows>,
    slabs: Option<&TimeSlabs>,
) -> GroupPartition {
    let keeps_all_rows =
        !embedded.has_missing() && zero_rows == ZeroRows::Include && merged_rows.is_none();
    if keeps_all_rows && attributes.groups.is_none() && slabs.is_none() {
        return GroupPartition::whole(embedded.rows());
    }
    let get_group = |row| match (attributes.group(row), zero_rows) {
        (NO_GROUP, _) => NO_GROUP,
        _ if embedded.is_missing(row) => NO_GROUP,
        _ if merged_rows.is_some_and(|merged_rows| merged_rows.is_merged(row)) => NO_GROUP,
        (_, ZeroRows::Exclude) if embedded.is_zero_row(row) => NO_GROUP,
        (_, ZeroRows::Isolate { first_code }) if embedded.is_zero_row(row) => {
            first_code + row as u32
        }
        (group, _) => group,
    };
    match slabs.zip(attributes.times) {
        Some((slabs, times)) => GroupPartition::by_group(embedded.rows(), |row| {
            slabs.find_code(get_group(row), times.get_key(row))
        }),
        None => GroupPartition::by_group(embedded.rows(), get_group),
    }
}
