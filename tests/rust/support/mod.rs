//! Generated edge cases, and the assertion that every algorithm matches the reference on them.
//! The property test and the fuzz target differ only in the source of the generator's bytes.

mod arguments;
mod byte_source;
pub mod case;
mod dbscan_reference;
mod distances;
pub mod generator;
#[allow(dead_code, reason = "the hierarchy tests use the rest")]
mod hierarchy_reference;
pub mod invalid_arguments;
mod query_reference;
mod results;

use gridscan::{Algorithm, Clustering, Result, Runner};

use self::arguments::Arguments;
use self::case::Case;
use self::results::{Results, assert_floats_equal};

const ALGORITHMS: [Algorithm; 5] =
    [Algorithm::Brute, Algorithm::Auto, Algorithm::Grid, Algorithm::Tree, Algorithm::Queue];

/// Panic unless every algorithm returns the reference's results for `case`.
pub fn assert_matches_reference(case: &Case) {
    let result = compare_algorithms(case);
    assert!(case.has_extreme_values || result.is_ok(), "{result:?}");
}

fn compare_algorithms(case: &Case) -> Result<()> {
    let arguments = Arguments::new(case);
    // Each change of the thread count starts a new pool.
    let runner =
        || Runner::default().jobs(case.thread_count).force_parallelism(case.forces_parallelism);
    // With extreme values the reference overflows, so the first algorithm's result is expected.
    let (expected, algorithms) = if case.has_extreme_values {
        (Results::compute_dense(case, &arguments, ALGORITHMS[0], runner)?, &ALGORITHMS[1..])
    } else {
        (Results::compute_reference(case)?, &ALGORITHMS[..])
    };
    for &algorithm in algorithms {
        let actual = Results::compute_dense(case, &arguments, algorithm, runner)?;
        actual.assert_equal(&expected, &format!("{algorithm:?}"));
    }

    let dataset = arguments.create_dataset()?;
    let Clustering { labels, is_core, clusters, .. } = &expected.clustering;
    let summary = dataset.summary(labels, is_core, *clusters, runner())?;
    let count_rows = |label| labels.iter().filter(|&&other| other == label).count() as i64;
    assert_eq!(summary.sizes, (0..*clusters as i64).map(count_rows).collect::<Vec<_>>());

    if let Some(hierarchy) = &expected.hierarchy {
        let rows = 0..case.fitted_row_count;
        let core_labels = rows.clone().map(|row| if is_core[row] { labels[row] } else { -1 });
        assert_eq!(hierarchy.cut.labels, core_labels.collect::<Vec<_>>(), "extract_dbscan");

        let query_mask: Vec<bool> = rows.map(|row| row % 7 == 0).collect();
        let subset =
            dataset.k_distances(case.min_samples, Some(&query_mask), Algorithm::Auto, runner())?;
        let is_compared = |&row: &usize| query_mask[row] || hierarchy.k_distances[row].is_nan();
        let [actual, expected] = [&subset, &hierarchy.k_distances].map(|distances| {
            (0..distances.len()).filter(is_compared).map(|row| distances[row]).collect::<Vec<_>>()
        });
        assert_floats_equal(&actual, &expected, "k_distances with query_mask");
    }
    if case.is_sparse {
        Results::compute_sparse(case, &arguments, runner)?.assert_equal(&expected, "sparse rows");
    }
    Ok(())
}
