//! Every error bound of the cascade, tested pair by pair against the reference distance.

use std::sync::Mutex;

use ndarray::Array2;

use super::{BoundedPair, PairScan, PairVisitor};
use crate::index::cost_model::MAX_PREFIX_DISTANCE;
use crate::index::storage::StorageKind;
use crate::index::storage::pca::compute_principal_directions;
use crate::index::storage::prefixes::{PrefixEncoder, PrefixPlan};
use crate::index::{IndexOptions, SpatialIndex};
use crate::runtime::parallel::lock;
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::test_rows::{ROW_COUNT, SHAPES, for_each_simd_level, generate_rows};
use crate::{Algorithm, Dataset, Metric, Points, Result};

struct PairCollector {
    thresholds: Vec<f64>,
    pairs: Mutex<Vec<BoundedPair>>,
}

impl PairVisitor for PairCollector {
    fn get_threshold(&self, query: usize) -> f64 {
        self.thresholds[query]
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        lock(&self.pairs).extend(pairs);
    }
}

/// Scan with each point's threshold exactly at its neighbor of `rank`, where no bound has slack.
fn assert_scan_is_complete(
    search: &Search,
    distances: &Array2<f64>,
    rank: usize,
    is_triangle: bool,
) {
    let points = search.layout().list_points(|_| true);
    let thresholds = distances.rows().into_iter().map(|row| {
        let mut row = row.to_vec();
        *row.select_nth_unstable_by(rank, f64::total_cmp).1
    });
    let collector = PairCollector { thresholds: thresholds.collect(), pairs: Mutex::default() };
    if is_triangle {
        PairScan::triangle(search, &points, ProgressShare::UNREPORTED).run(&collector);
    } else {
        PairScan::rectangle(search, &points, &points, ProgressShare::UNREPORTED).run(&collector);
    }
    let mut visit_counts = Array2::<u32>::zeros(distances.dim());
    for &BoundedPair { query, reference, lower, upper } in lock(&collector.pairs).iter() {
        let (a, b) = (query as usize, reference as usize);
        assert!(
            (lower..=upper).contains(&distances[(a, b)]),
            "{lower} <= {} <= {upper}",
            distances[(a, b)]
        );
        visit_counts[(a, b)] += 1;
        visit_counts[(b, a)] += u32::from(is_triangle);
    }
    for ((a, b), &count) in visit_counts.indexed_iter() {
        let matters = distances[(a, b)] <= collector.thresholds[a] && !(is_triangle && a == b);
        assert!(
            (u32::from(matters)..=1).contains(&count),
            "the pair {a}, {b} was visited {count} times"
        );
    }
}

/// Encode the rows again with prefixes of their whole length, which leaves only rounding as slack.
fn force_prefixes(index: &mut SpatialIndex, is_projected: bool, scale: f32) {
    let StorageKind::Quantized { transform, encoder } = &mut index.config.storage else {
        panic!("brute force is not exhaustive");
    };
    let embedded = &index.points.embedded;
    let column_count = embedded.columns();
    let plan = PrefixPlan::new(column_count, scale, is_projected);
    let centered = transform.center_rows(embedded, 0..ROW_COUNT);
    let basis =
        compute_principal_directions(centered.view(), if is_projected { column_count } else { 1 });
    *encoder = PrefixEncoder::new(plan, basis.view());
    let (rows, order) = (&index.points.quantized, &index.points.layout.rows);
    index.points.prefixes = encoder.encode(rows, &encoder.compute_box_coordinates(rows), order);
}

fn check_shapes(_level_index: usize) -> Result<()> {
    use Metric::{Cosine, Euclidean, Minkowski};
    for (metric, column_count) in
        [(Euclidean, 13), (Euclidean, 67), (Cosine, 290), (Minkowski(3.0), 20)]
    {
        for shape in SHAPES {
            let values = generate_rows(shape, column_count);
            let dataset = Dataset::new(Points::new(&values, column_count)?, metric);
            let options = IndexOptions {
                eps: Some(if metric == Cosine { 1.5 } else { 2.0 }),
                algorithm: Algorithm::Brute,
                is_self_join: true,
                query_count: None,
                merge_rule: None,
            };
            let mut index = SpatialIndex::build(dataset.embed()?, dataset.attributes, options);
            let search = Search::self_join(&index);
            let distances = Array2::from_shape_fn((ROW_COUNT, ROW_COUNT), |(a, b)| {
                let (a, b) = search.get_rows(a, b);
                search.distance.compute_reduced(a, b)
            });
            // The first scale keeps a lattice whole. At the last two, distances wrap around and codes are clamped.
            let fitting_scale = MAX_PREFIX_DISTANCE / 12.0;
            for (is_projected, scale) in
                [(false, 2.0), (true, fitting_scale), (false, 90.0), (true, 3000.0)]
            {
                force_prefixes(&mut index, is_projected && column_count < 100, scale);
                for (rank, is_triangle) in [(2, false), (ROW_COUNT / 3, true)] {
                    assert_scan_is_complete(
                        &Search::self_join(&index),
                        &distances,
                        rank,
                        is_triangle,
                    );
                }
            }
        }
    }
    Ok(())
}

#[test]
fn scan_visits_each_pair_within_a_threshold_once() -> Result<()> {
    for_each_simd_level(check_shapes)
}
