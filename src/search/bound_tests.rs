//! Every error bound of a traversal, tested pair by pair against the reference distance and not through labels.

use std::collections::BTreeSet;

use super::test_rows::{SHAPES, Shape, for_each_simd_level, generate_rows};
use super::{DistanceBounds, Search, TileComparison, Traversal, Visit};
use crate::index::bvh::Node;
use crate::index::storage::StorageKind;
use crate::index::{IndexOptions, SpatialIndex};
use crate::util::mask::{LANES, LaneMask};
use crate::{Algorithm, Dataset, Metric, Points, Result};

/// Check the query tile of `traversal` against `tile`, with each threshold on a pair's distance.
fn assert_bounds_hold(traversal: &mut Traversal, tile: usize) {
    let (search, query_tile) = (traversal.search(), traversal.query_tile());
    let (lanes, slots) = (traversal.get_slots(query_tile), traversal.get_slots(tile));
    let get_rows = |lane, slot| {
        search
            .get_rows(search.layout().start(query_tile) + lane, search.layout().start(tile) + slot)
    };
    let compute_reduced = |lane, slot| {
        search.distance.compute_reduced(get_rows(lane, slot).0, get_rows(lane, slot).1)
    };
    let pairs = || lanes.iter().flat_map(|lane| slots.iter().map(move |slot| (lane, slot)));

    let (mut bounds, mut masks) = (DistanceBounds::default(), TileComparison::default());
    traversal.set_thresholds(&[f64::INFINITY; LANES]);
    assert_eq!(traversal.bound_distances(lanes, tile, slots, &mut bounds), slots);
    for (lane, slot) in pairs() {
        let (reduced, upper) = (compute_reduced(lane, slot), bounds.upper[slot][lane]);
        let lower = if search.is_exact() { upper } else { bounds.lower[slot][lane] };
        assert!((lower..=upper).contains(&reduced), "kernel: {lower} <= {reduced} <= {upper}");
        let (a, b) = get_rows(lane, slot);
        let (lower, upper) = search.distance.bound_reduced(a, b, reduced);
        assert!((lower..=upper).contains(&reduced), "filter: {lower} <= {reduced} <= {upper}");
    }
    for (tied_slot, is_below) in slots.iter().flat_map(|slot| [(slot, false), (slot, true)]) {
        let mut thresholds = [-1.0; LANES];
        for lane in lanes.iter() {
            let reduced = compute_reduced(lane, tied_slot).min(1e4 * search.threshold);
            thresholds[lane] =
                if is_below && reduced > 0.0 { reduced.next_down() } else { reduced };
        }
        traversal.set_thresholds(&thresholds);
        traversal.compare(lanes, tile, slots, &mut masks);
        let mut visit = [Visit { node: Node::leaf(tile), lanes }];
        traversal.kernel.prune_nodes(&mut visit);
        let containing_lanes = traversal.find_containing_lanes(Node::leaf(tile));
        for (lane, slot) in pairs() {
            let is_certain = LaneMask(masks.certain.0[lane]).contains(slot);
            let is_uncertain = masks.uncertain_lanes.contains(lane)
                && LaneMask(masks.uncertain.0[lane]).contains(slot);
            if compute_reduced(lane, slot) <= thresholds[lane] {
                assert!(
                    (is_certain || is_uncertain) && visit[0].lanes.contains(lane),
                    "a neighbor was rejected"
                );
            } else {
                assert!(
                    !is_certain && !containing_lanes.contains(lane),
                    "a non-neighbor was accepted"
                );
            }
        }
    }
}

#[test]
fn bounds_contain_the_reference_distance_for_every_storage_kind() -> Result<()> {
    for_each_simd_level(check_storage_kinds)
}

fn check_storage_kinds(level_index: usize) -> Result<()> {
    use Metric::{Chebyshev, Cosine, Euclidean, Manhattan, Minkowski};
    let spaces = [
        (Euclidean, 3),
        (Euclidean, 20),
        (Euclidean, 67),
        (Euclidean, 160),
        (Cosine, 160),
        (Manhattan, 30),
        (Chebyshev, 5),
        (Minkowski(3.0), 2),
        (Minkowski(0.5), 4),
    ];
    let mut storage_kinds = BTreeSet::new();
    for (metric, column_count) in spaces {
        for shape in SHAPES {
            let values = generate_rows(shape, column_count);
            let dataset = Dataset::new(Points::new(&values, column_count)?, metric);
            // Below a cosine distance of 1, zero rows would be isolated in groups of their own.
            let eps = Some(if metric == Cosine && !matches!(shape, Shape::AlignedErrors) {
                0.1
            } else {
                2.0
            });
            let options = IndexOptions {
                eps,
                algorithm: Algorithm::Tree,
                is_self_join: true,
                query_count: None,
                merge_rule: None,
            };
            let index = SpatialIndex::build(dataset.embed()?, dataset.attributes, options);
            storage_kinds.insert(match &index.config.storage {
                StorageKind::Exact => "exact",
                StorageKind::Centered { .. } => "centered",
                StorageKind::Rotated { .. } => "rotated",
                StorageKind::Quantized { .. } => continue,
            });
            let search = Search::self_join(&index);
            let mut traversal = Traversal::new(&search);
            // The levels share the query tiles among them.
            let level_count = crate::list_simd_levels().len();
            for query_tile in (level_index..search.layout().len()).step_by(level_count) {
                traversal.set_query_tile(query_tile);
                (0..search.layout().len())
                    .for_each(|tile| assert_bounds_hold(&mut traversal, tile));
            }
        }
    }
    assert_eq!(storage_kinds.len(), 3, "{storage_kinds:?}");
    Ok(())
}
