//! `Hierarchy` on given spanning forests: against the reference, and on known hard cases.

#[path = "support/hierarchy_reference.rs"]
mod hierarchy_reference;

use std::ops::ControlFlow;

use gridscan::{
    Border, Dataset, Edge, Error, HdbscanClustering, HdbscanParams, Hierarchy, Metric, NO_GROUP,
    Params, Points, Runner, SelectionMethod,
};
use hierarchy_reference::{HierarchyReference, SelectionOptions};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

#[derive(Clone, Copy, Debug)]
struct Row {
    point: [f64; 2],
    weight: f64,
    group: u32,
}

/// Rows under the Manhattan distance. A pair farther apart than `max_distance` is not an edge.
#[derive(Clone, Debug)]
struct Input {
    rows: Vec<Row>,
    min_samples: u64,
    max_distance: f64,
}

impl Input {
    fn from_line(coordinates: impl IntoIterator<Item = f64>, min_samples: u64) -> Self {
        let rows = coordinates.into_iter().map(|x| Row { point: [x, 0.0], weight: 1.0, group: 0 });
        Self { rows: rows.collect(), min_samples, max_distance: f64::INFINITY }
    }

    fn with_rows(&self, rows: impl IntoIterator<Item = Row>) -> Self {
        Self { rows: rows.into_iter().collect(), ..*self }
    }

    fn collect_weights(&self) -> Option<Vec<f64>> {
        let is_weighted = self.rows.iter().any(|row| row.weight != 1.0);
        is_weighted.then(|| self.rows.iter().map(|row| row.weight).collect())
    }

    fn collect_groups(&self) -> Option<Vec<u32>> {
        let is_grouped = self.rows.iter().any(|row| row.group != 0);
        is_grouped.then(|| self.rows.iter().map(|row| row.group).collect())
    }

    fn build_reference(&self) -> HierarchyReference {
        let compute_distance = |i: usize, j: usize| {
            let (a, b) = (self.rows[i], self.rows[j]);
            match (a.point[0] - b.point[0]).abs() + (a.point[1] - b.point[1]).abs() {
                _ if a.group != b.group || a.group == NO_GROUP => f64::NAN,
                distance if distance > self.max_distance => f64::INFINITY,
                distance => distance,
            }
        };
        let (weights, groups) = (self.collect_weights(), self.collect_groups());
        let (weights, groups) = (weights.as_deref(), groups.as_deref());
        HierarchyReference::new(
            self.rows.len(),
            compute_distance,
            self.min_samples,
            weights,
            groups,
        )
    }

    fn build_hierarchy(&self) -> Hierarchy {
        let HierarchyReference { core_distances, edges, .. } = self.build_reference();
        let (weights, groups) = (self.collect_weights(), self.collect_groups());
        Hierarchy::new(core_distances, edges, weights, groups, Runner::default()).unwrap()
    }

    /// The same hierarchy, from the spanning forest that is found when the rows are reversed.
    fn build_hierarchy_from_another_forest(&self) -> Hierarchy {
        let reversed = self.with_rows(self.rows.iter().rev().copied());
        let HierarchyReference { mut core_distances, mut edges, .. } = reversed.build_reference();
        core_distances.reverse();
        for edge in &mut edges {
            edge.rows = edge.rows.map(|row| self.rows.len() as u32 - 1 - row);
        }
        let (weights, groups) = (self.collect_weights(), self.collect_groups());
        Hierarchy::new(core_distances, edges, weights, groups, Runner::default()).unwrap()
    }

    fn extract_hdbscan(&self, params: HdbscanParams) -> HdbscanClustering {
        self.build_hierarchy().extract_hdbscan(&params, Runner::default()).unwrap()
    }
}

const ANY_WEIGHTS: &[&[f64]] =
    &[&[1.0], &[1.0], &[0.0, 1.0, 2.0, 7.0], &[0.1, 0.2, 0.7, 2.5], &[1.0, 1.0, 1.0, 1e17]];

/// Points on a lattice, so that ties and duplicates are common.
fn generate_input(weight_sets: &'static [&[f64]]) -> impl Strategy<Value = Input> {
    let group_sets: &[&[u32]] = &[&[0], &[0], &[3, 3, 900, NO_GROUP]];
    let shape = (select(&[3, 8, 20, 1000][..]), select(&[1, 2, 12][..]), select(&[1.0, 0.1][..]));
    let settings = (1..6u64, select(&[f64::INFINITY, f64::INFINITY, 2.0][..]));
    (shape, select(weight_sets), select(group_sets), settings).prop_flat_map(
        |((width, height, step), weights, groups, (min_samples, max_distance))| {
            let row = (0..width, 0..height, 0..50, select(weights), select(groups)).prop_map(
                move |(x, y, missing_roll, weight, group)| {
                    let y = if missing_roll == 49 { f64::NAN } else { f64::from(y) };
                    Row { point: [f64::from(x) * step, y * step], weight, group }
                },
            );
            vec(row, 0..70).prop_map(move |rows| Input { rows, min_samples, max_distance })
        },
    )
}

fn generate_options() -> impl Strategy<Value = SelectionOptions> {
    let methods = select(&[SelectionMethod::ExcessOfMass, SelectionMethod::Leaf][..]);
    let epsilons = select(&[0.0, 0.0, 0.0, 0.2, 1.0, 2.0, 3.0, 40.0, f64::INFINITY][..]);
    let max_sizes = select(&[u64::MAX, u64::MAX, 6, 15][..]);
    (1..8u64, methods, epsilons, max_sizes, any::<bool>()).prop_map(
        |(min_cluster_size, method, epsilon, max_cluster_size, allow_single_cluster)| {
            SelectionOptions {
                min_cluster_size,
                method,
                epsilon,
                max_cluster_size,
                allow_single_cluster,
            }
        },
    )
}

/// The result for `rows` as exact text, with the clusters renumbered in that order.
fn describe_rows(clustering: &HdbscanClustering, rows: impl Iterator<Item = usize>) -> Vec<String> {
    let mut seen_labels = vec![-1];
    rows.map(|row| {
        let label = clustering.labels[row];
        if !seen_labels.contains(&label) {
            seen_labels.push(label);
        }
        let number = seen_labels.iter().position(|&seen| seen == label);
        let threshold = clustering.reachability_thresholds.get(label as usize);
        let scores = [clustering.probabilities[row], clustering.outlier_scores[row]];
        format!("{number:?} {threshold:?} {scores:?}")
    })
    .collect()
}

fn create_config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let seed = if let RngSeed::Fixed(seed) = config.rng_seed { seed } else { 0 };
    let (cases, rng_seed) = (4 * config.cases, RngSeed::Fixed(seed));
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..config }
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn hdbscan_matches_reference(
        input in generate_input(ANY_WEIGHTS),
        option_sets in vec(generate_options(), 1..6),
    ) {
        let (reference, hierarchy) = (input.build_reference(), input.build_hierarchy());
        for options in option_sets {
            reference.assert_matches(&hierarchy, options);
        }
    }

    #[test]
    fn hdbscan_is_independent_of_row_order(
        (input, order) in generate_input(ANY_WEIGHTS).prop_flat_map(|input| {
            let order = Just((0..input.rows.len()).collect::<Vec<_>>()).prop_shuffle();
            (Just(input), order)
        }),
        options in generate_options(),
    ) {
        let shuffled = input.with_rows(order.iter().map(|&row| input.rows[row]));
        prop_assert_eq!(
            describe_rows(&shuffled.extract_hdbscan(options.to_params()?), 0..order.len()),
            describe_rows(&input.extract_hdbscan(options.to_params()?), order.into_iter())
        );
    }

    #[test]
    fn whole_weights_equal_repeated_rows(
        input in generate_input(&[&[1.0, 1.0, 2.0, 6.0]]),
        options in generate_options(),
    ) {
        let copies = (0..input.rows.len()).flat_map(|row| vec![row; input.rows[row].weight as usize]);
        let repeated = input.with_rows(copies.clone().map(|row| Row { weight: 1.0, ..input.rows[row] }));
        prop_assert_eq!(
            describe_rows(&repeated.extract_hdbscan(options.to_params()?), 0..repeated.rows.len()),
            describe_rows(&input.extract_hdbscan(options.to_params()?), copies)
        );
    }

    #[test]
    fn extract_dbscan_matches_cluster(
        input in generate_input(ANY_WEIGHTS),
        eps in select(&[0.1, 0.3, 0.5, 1.0, 2.0, 30.0, f64::INFINITY][..]),
    ) {
        let input = Input { max_distance: f64::INFINITY, ..input };
        let values: Vec<f64> = input.rows.iter().flat_map(|row| row.point).collect();
        let (weights, groups) = (input.collect_weights(), input.collect_groups());
        let dataset = Dataset::new(Points::new(&values, 2)?, Metric::Manhattan)
            .skip_missing(true)
            .with(weights.as_deref(), groups.as_deref())?;
        let params = Params::new(eps, input.min_samples)?.border(Border::Noise);
        prop_assert_eq!(
            input.build_hierarchy().extract_dbscan(eps, Runner::default())?,
            dataset.cluster(&params, Runner::default())?
        );
    }

    #[test]
    fn exports_are_independent_of_the_spanning_forest(
        input in generate_input(ANY_WEIGHTS),
        options in generate_options(),
    ) {
        let (first, second) = (input.build_hierarchy(), input.build_hierarchy_from_another_forest());
        let (params, runner) = (options.to_params()?, Runner::default);
        prop_assert_eq!(first.to_linkage(runner())?, second.to_linkage(runner())?);
        let tree = first.extract_cluster_tree(&params, runner())?;
        prop_assert_eq!(&tree, &second.extract_cluster_tree(&params, runner())?);
        prop_assert!((0..).zip(&tree.parents).all(|(index, &parent)| parent < index));
        let label_count = tree.labels.iter().filter(|&&label| label >= 0).count();
        prop_assert_eq!(label_count, first.extract_hdbscan(&params, runner())?.cluster_count());
    }
}

fn create_params(min_cluster_size: u64) -> HdbscanParams {
    HdbscanParams::new(min_cluster_size).unwrap()
}

/// The hierarchy of a path with these edge `levels`, at `min_samples` 1.
fn build_path(
    levels: impl IntoIterator<Item = f64>,
    runner: Runner,
) -> gridscan::Result<Hierarchy> {
    let edges: Vec<Edge> =
        (0..).zip(levels).map(|(row, level)| Edge { rows: [row, row + 1], level }).collect();
    Hierarchy::new(vec![0.0; edges.len() + 1], edges, None, None, runner)
}

#[test]
fn row_equidistant_from_two_clusters_is_noise() {
    let input = Input::from_line([0.0, 1.0, 2.0, 5.0, 8.0, 9.0, 10.0], 1);
    let clustering = input.extract_hdbscan(create_params(3));
    assert_eq!(clustering.labels, [0, 0, 0, -1, 1, 1, 1]);
    assert_eq!(clustering.probabilities, [1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0]);
    assert_eq!(clustering.outlier_scores, [0.0, 0.0, 0.0, 1.0 - 1.0 / 3.0, 0.0, 0.0, 0.0]);
    assert_eq!(clustering.reachability_thresholds, [3f64.next_down(); 2]);
}

#[test]
fn duplicates_give_positive_probabilities_and_finite_scores() {
    let blobs = (0..60).chain([30; 20]).chain(1000..1060).map(f64::from);
    let clustering = Input::from_line(blobs, 5).extract_hdbscan(create_params(5));
    assert_eq!(clustering.labels, [vec![0; 80], vec![1; 60]].concat());
    assert!(
        clustering.probabilities.iter().all(|&probability| probability > 0.0 && probability <= 1.0)
    );
    assert!(clustering.outlier_scores.iter().all(|score| (0.0..1.0).contains(score)));
}

#[test]
fn level_zero_is_a_separate_step() {
    let input = Input::from_line([[0.0; 100], [1.0; 100], [3.0; 100]].concat(), 5);
    // The union of the first two has stability 200 * (1 - 1/2), and they have 200 * (2 - 1).
    let expected = [[0; 100], [1; 100], [2; 100]].concat();
    assert_eq!(input.extract_hdbscan(create_params(5)).labels, expected);
}

#[test]
fn subnormal_levels_give_finite_scores() {
    let levels = [0.0, 5e-324, 1e-310, 0.0, 0.0, 1e-310, 0.0, 1.0, 0.0, 0.0];
    let hierarchy = build_path(levels, Runner::default()).unwrap();
    let clustering = hierarchy.extract_hdbscan(&create_params(2), Runner::default()).unwrap();
    let mut scores = clustering.probabilities.iter().chain(&clustering.outlier_scores);
    assert!(scores.all(|score| (0.0..=1.0).contains(score)), "{clustering:?}");
}

#[test]
fn each_group_has_its_own_root() {
    let line = Input::from_line([0.0, 1.0, 2.0, 4.0, 5.0, 6.0], 1);
    let second_group = line.rows.iter().map(|&row| Row { group: 1, ..row });
    let input = line.with_rows(line.rows.iter().copied().chain(second_group));
    assert_eq!(
        input.extract_hdbscan(create_params(3)).labels,
        [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    );
}

#[test]
fn disconnected_components_are_clusters_born_at_infinity() {
    let line = Input::from_line([0.0, 1.0, 2.0, 50.0, 100.0, 102.0, 104.0], 1);
    let clustering = Input { max_distance: 2.0, ..line }.extract_hdbscan(create_params(3));
    assert_eq!(clustering.labels, [0, 0, 0, -1, 1, 1, 1]);
    assert_eq!(clustering.reachability_thresholds, [1.0, 2.0]);
}

#[test]
fn selection_epsilon_selects_the_ancestors_born_above_it() {
    // 30 blobs of 5 rows, with gaps of 6 within each triple of blobs and 76 between triples.
    let coordinates = (0..150).map(|row| f64::from(row % 5 + row / 5 % 3 * 10 + row / 15 * 100));
    let input = Input::from_line(coordinates, 1);
    for (epsilon, allow_single_cluster, cluster_size) in
        [(6.0, false, 5), (7.0, false, 15), (7.0, true, 15), (99.0, false, 15), (99.0, true, 150)]
    {
        let params = create_params(5).allow_single_cluster(allow_single_cluster);
        let clustering = input.extract_hdbscan(params.cluster_selection_epsilon(epsilon).unwrap());
        assert_eq!(clustering.labels, (0..150).map(|row| row / cluster_size).collect::<Vec<_>>());
    }
}

#[test]
fn unsplit_root_is_a_cluster_only_if_allowed_and_large_enough() {
    for method in [SelectionMethod::ExcessOfMass, SelectionMethod::Leaf] {
        for row_count in [0, 1, 2, 9] {
            let input = Input::from_line(vec![7.0; row_count], 1);
            let params = create_params(2).cluster_selection_method(method);
            assert_eq!(input.extract_hdbscan(params).labels, vec![-1; row_count]);
            let expected = vec![if row_count >= 2 { 0 } else { -1 }; row_count];
            assert_eq!(input.extract_hdbscan(params.allow_single_cluster(true)).labels, expected);
        }
    }
}

#[test]
fn linkage_has_scipy_format_and_joins_components_at_infinity() {
    let hierarchy = build_path([2.0, 1.0, f64::INFINITY, 1.0], Runner::default()).unwrap();
    let expected = [
        [1.0, 2.0, 1.0, 2.0],
        [3.0, 4.0, 1.0, 2.0],
        [0.0, 5.0, 2.0, 3.0],
        [6.0, 7.0, f64::INFINITY, 5.0],
    ];
    assert_eq!(hierarchy.to_linkage(Runner::default()).unwrap(), expected);
}

#[test]
fn cluster_tree_lists_clusters_by_birth_and_first_row() {
    let hierarchy = build_path([1.0, 8.0, 0.5, 2.0, 1.0], Runner::default()).unwrap();
    let tree = hierarchy.extract_cluster_tree(&create_params(2), Runner::default()).unwrap();
    assert_eq!(tree.parents, [-1, 0, 0, 2, 2]);
    assert_eq!(tree.birth_lambdas, [0.0, 0.125, 0.125, 0.5, 0.5]);
    assert_eq!(tree.death_lambdas, [0.125, 1.0, 0.5, 2.0, 1.0]);
    assert_eq!(tree.sizes, [6.0, 2.0, 4.0, 2.0, 2.0]);
    assert_eq!(tree.stabilities, [0.75, 1.75, 1.5, 3.0, 1.0]);
    assert_eq!(tree.labels, [-1, 0, -1, 1, 2]);
    assert_eq!(tree.row_clusters, [1, 1, 3, 3, 4, 4]);
    assert_eq!(tree.row_lambdas, [1.0, 1.0, 2.0, 2.0, 1.0, 1.0]);
}

#[test]
fn levels_that_differ_in_their_last_bits_are_sorted() {
    let scramble = |index: u64| index.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    let get_level = |index: u64| match index % 4 {
        0 => f64::from_bits(1f64.to_bits() + scramble(index) % 1000),
        1 => f64::from_bits(((scramble(index) % 5000) << 40) | (scramble(index + 1) % 7)),
        2 => scramble(index) as f64,
        _ => -0.0,
    };
    let hierarchy = build_path((0..200_000).map(get_level), Runner::default().jobs(3)).unwrap();
    let mut edges = hierarchy.edges().to_vec();
    assert!(edges.is_sorted_by_key(|edge| edge.level));
    edges.sort_by_key(|edge| edge.rows);
    assert!(edges.iter().map(|edge| edge.level).eq((0..200_000).map(get_level)));
}

#[test]
fn path_with_growing_gaps_does_not_overflow_the_stack() {
    // Every pair of rows splits off as a cluster, so the condensed tree is 200,000 levels deep.
    let levels =
        (0..399_999).map(|index| if index % 2 == 0 { 0.5 } else { f64::from(index) + 1.0 });
    let hierarchy = build_path(levels, Runner::default()).unwrap();
    let params = create_params(2).cluster_selection_method(SelectionMethod::Leaf);
    let clustering = hierarchy.extract_hdbscan(&params, Runner::default()).unwrap();
    assert!(clustering.labels.into_iter().eq((0..400_000).map(|row| row / 2)));
    let linkage = hierarchy.to_linkage(Runner::default()).unwrap();
    assert_eq!(linkage[399_998][2..], [399_998.0, 400_000.0]);
}

#[test]
fn progress_callback_cancels_the_build() {
    let mut cancel = |_| ControlFlow::Break(());
    // The callback is first polled after 50 ms, so the input grows until the build takes that long.
    let is_cancelled = (20..26).any(|exponent| {
        let levels = (0..1u32 << exponent).map(|index| f64::from(index.reverse_bits()));
        matches!(build_path(levels, Runner::default().watch(&mut cancel)), Err(Error::Cancelled))
    });
    assert!(is_cancelled);
}

#[test]
fn invalid_arrays_are_rejected() {
    let assert_rejected =
        |expected: &str, cores: [f64; 3], edges: &[([u32; 2], f64)], weights, groups| {
            let edges = edges.iter().map(|&(rows, level)| Edge { rows, level }).collect();
            let result = Hierarchy::new(cores.to_vec(), edges, weights, groups, Runner::default());
            let message = result.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        };
    assert_rejected("core_distances", [0.0, -1.0, 0.0], &[], None, None);
    assert_rejected("edge row", [0.0; 3], &[([0, 3], 1.0)], None, None);
    assert_rejected("excluded", [0.0, f64::NAN, 0.0], &[([0, 1], 1.0)], None, None);
    assert_rejected("excluded", [0.0; 3], &[([0, 1], 1.0)], None, Some(vec![NO_GROUP; 3]));
    assert_rejected("edge level", [0.0, 2.0, 0.0], &[([0, 1], 1.0)], None, None);
    assert_rejected("edge level", [0.0; 3], &[([0, 1], f64::NAN)], None, None);
    assert_rejected("cycle", [0.0; 3], &[([0, 1], 1.0), ([1, 0], 2.0)], None, None);
    assert_rejected("cycle", [0.0; 3], &[([1, 1], 1.0)], None, None);
    assert_rejected("same group", [0.0; 3], &[([0, 1], 1.0)], None, Some(vec![0, 1, 1]));
    assert_rejected("groups", [0.0; 3], &[], None, Some(vec![0]));
    assert_rejected("weights", [0.0; 3], &[], Some(vec![1.0]), None);
    assert_rejected("weights", [0.0; 3], &[], Some(vec![1.0, -1.0, 1.0]), None);
    assert_rejected("weights", [0.0; 3], &[], Some(vec![1.0, f64::NAN, 1.0]), None);
}

#[test]
fn invalid_parameters_are_rejected() {
    assert!(HdbscanParams::new(0).is_err());
    assert!(create_params(2).max_cluster_size(0).is_err());
    let hierarchy = build_path([1.0], Runner::default()).unwrap();
    for value in [-1.0, f64::NAN] {
        assert!(create_params(2).cluster_selection_epsilon(value).is_err());
        assert!(hierarchy.extract_dbscan(value, Runner::default()).is_err());
    }
}
