//! Sparse rows and callback distances match a plain reference and the dense engine.

use gridscan::queue::{Neighbour, Neighbourhoods, RowAttributes, expand};
use gridscan::source::{
    Batching, CallbackSource, Diagonal, DistanceRequest, SourcePredictor, compute_k_distances,
    find_duplicates,
};
use gridscan::{
    Algorithm, Border, Clustering, Dataset, Error, Metric, NO_GROUP, Params, Points, Result,
    Runner, SparseDataset, SparsePoints,
};

/// A seeded generator (`SplitMix64`).
struct Random(u64);

impl Random {
    fn draw_index(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed >> 32) as usize % limit
    }

    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.draw_index(options.len())]
    }
}

/// Dense rows with many zeros, ties and duplicates. Weights are multiples of 1/4, so sums are exact.
struct Case {
    values: Vec<f64>,
    width: usize,
    metric: Metric,
    weights: Vec<f64>,
    groups: Vec<u32>,
    min_samples: u64,
    border: Border,
    eps: f64,
    /// Row-major, with NaN for pairs that the groups exclude.
    distances: Vec<f64>,
}

impl Case {
    fn generate(seed: u64) -> Self {
        let mut random = Random(seed);
        let (row_count, width) = (random.choose(&[1, 7, 60, 150]), random.choose(&[1, 4, 60]));
        let reals: Vec<f64> =
            (0..50).map(|_| random.draw_index(1000) as f64 / 700.0 - 0.4).collect();
        let levels = random.choose::<&[f64]>(&[
            &[1.0],
            &[0.1],
            &[0.1, -0.1, 0.3],
            &[-2.0, 1.0, 3.0],
            &reals,
        ]);
        let entry_count = random.choose(&[1, 3, 30]);
        let mut values = vec![0.0; row_count * width];
        for row in values.chunks_mut(width) {
            for _ in 0..entry_count * random.draw_index(10).min(1) {
                row[random.draw_index(width)] = random.choose(levels);
            }
        }
        let weights = random.choose::<&[f64]>(&[&[1.0], &[0.0, 0.25, 1.0, 3.0], &[-1.0, 0.5, 2.0]]);
        let groups = random.choose::<&[u32]>(&[&[0], &[0], &[2, 5, NO_GROUP]]);
        let mut case = Self {
            values,
            width,
            metric: random.choose(&[Metric::Euclidean, Metric::Manhattan, Metric::Cosine]),
            weights: (0..row_count).map(|_| random.choose(weights)).collect(),
            groups: (0..row_count).map(|_| random.choose(groups)).collect(),
            min_samples: random.choose(&[1, 2, 5, 25]),
            border: random.choose(&[Border::First, Border::Nearest, Border::Noise]),
            eps: 0.0,
            distances: Vec::new(),
        };
        let pairs = 0..row_count * row_count;
        case.distances =
            pairs.map(|pair| case.compute_distance(pair / row_count, pair % row_count)).collect();
        let candidates = (0..random.choose(&[1, 20])).map(|_| random.choose(&case.distances));
        let eps = candidates.filter(|&distance| distance > 0.0).reduce(f64::min).unwrap_or(1.0);
        case.eps = random.choose(&[eps, eps.next_down()]);
        case
    }

    fn compute_distance(&self, i: usize, j: usize) -> f64 {
        let [a, b] = [i, j].map(|row| &self.values[row * self.width..][..self.width]);
        let [length_a, length_b] = [a, b].map(|row| row.iter().map(|x| x * x).sum::<f64>().sqrt());
        let sum_terms = |term: &dyn Fn(f64, f64) -> f64| {
            a.iter().zip(b).map(|(&a, &b)| term(a, b)).sum::<f64>()
        };
        let square = |x: f64| x * x;
        match self.metric {
            _ if self.groups[i] != self.groups[j] || self.groups[i] == NO_GROUP => f64::NAN,
            _ if i == j => 0.0,
            Metric::Manhattan => sum_terms(&|a, b| (a - b).abs()),
            Metric::Euclidean => sum_terms(&|a, b| square(a - b)).sqrt(),
            _ if length_a == 0.0 || length_b == 0.0 => 1.0,
            _ => (sum_terms(&|a, b| square(a / length_a - b / length_b)) / 2.0).min(2.0),
        }
    }

    fn get_distances(&self, row: usize) -> &[f64] {
        &self.distances[row * self.groups.len()..][..self.groups.len()]
    }

    fn list_neighbors(&self, row: usize, eps: f64) -> impl Iterator<Item = usize> {
        (0..self.groups.len()).filter(move |&other| self.get_distances(row)[other] <= eps)
    }

    fn is_core(&self, row: usize, eps: f64) -> bool {
        self.list_neighbors(row, eps).map(|other| self.weights[other]).sum::<f64>()
            >= self.min_samples as f64
    }

    fn cluster(&self) -> Clustering {
        let rows = 0..self.groups.len();
        let is_core: Vec<bool> = rows.clone().map(|row| self.is_core(row, self.eps)).collect();
        let (mut labels, mut clusters) = (vec![-1; rows.len()], 0);
        for seed in rows.clone() {
            let mut stack = vec![seed];
            let is_new = is_core[seed] && labels[seed] < 0;
            while let Some(row) = stack.pop() {
                if is_core[row] && labels[row] < 0 {
                    labels[row] = clusters as i64;
                    stack.extend(self.list_neighbors(row, self.eps));
                }
            }
            clusters += usize::from(is_new);
        }
        for row in rows.filter(|&row| !is_core[row] && self.border != Border::Noise) {
            let get_sort_key = |core: usize| {
                (self.border == Border::Nearest).then(|| self.get_distances(row)[core].to_bits())
            };
            let cores = self.list_neighbors(row, self.eps).filter(|&other| is_core[other]);
            labels[row] = cores
                .map(|core| (get_sort_key(core), labels[core]))
                .min()
                .map_or(-1, |core| core.1);
        }
        let mut clustering = Clustering::default();
        (clustering.labels, clustering.is_core, clustering.clusters) = (labels, is_core, clusters);
        clustering
    }

    fn assert_k_distances(&self, actual: Result<Vec<f64>>) {
        if let Some(row) = self.weights.iter().position(|&weight| weight < 0.0) {
            return assert_eq!(actual, Err(Error::NegativeWeight { row, value: -1.0 }));
        }
        for (row, distance) in actual.unwrap().into_iter().enumerate() {
            assert_eq!(distance.is_nan(), self.groups[row] == NO_GROUP);
            assert_eq!(distance.is_finite(), self.is_core(row, distance));
            assert!(!self.is_core(row, distance.next_down()));
        }
    }

    fn get_weights(&self) -> Option<&[f64]> {
        self.weights.iter().any(|&weight| weight != 1.0).then_some(&self.weights)
    }

    fn predict_dense(&self, fitted: &Clustering, params: &Params) -> Result<Vec<i64>> {
        let (points, groups) = (Points::new(&self.values, self.width)?, Some(&self.groups[..]));
        let dataset = Dataset::new(points.clone(), self.metric).with(self.get_weights(), groups)?;
        assert_eq!(&dataset.cluster(params, Runner::default())?, fitted);
        self.assert_k_distances(dataset.k_distances(
            self.min_samples,
            None,
            Algorithm::Auto,
            Runner::default(),
        ));
        let predictor =
            dataset.predictor(&fitted.labels, &fitted.is_core, params, Runner::default())?;
        predictor.predict(&points, groups, Runner::default())
    }
}

#[test]
fn sparse_rows_match_reference_and_dense_rows() -> Result<()> {
    for seed in 0..600 {
        let case = Case::generate(seed);
        let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in case.values.chunks(case.width) {
            // Column 0 is stored even if it is zero.
            for column in (0..case.width).filter(|&column| column == 0 || row[column] != 0.0) {
                columns.push(column << 20);
                values.push(row[column]);
            }
            offsets.push(values.len());
        }
        let points = SparsePoints::new(&offsets, &columns, &values, case.width << 20)?;
        let groups = Some(&case.groups[..]);
        let dataset =
            SparseDataset::new(points.clone(), case.metric)?.with(case.get_weights(), groups)?;
        let params = Params::new(case.eps, case.min_samples)?.border(case.border);

        let expected = case.cluster();
        assert_eq!(dataset.cluster(&params, Runner::default())?, expected, "seed {seed}");
        case.assert_k_distances(dataset.k_distances(case.min_samples, None, Runner::default()));
        let predictor =
            dataset.predictor(&expected.labels, &expected.is_core, &params, Runner::default())?;
        let predicted = predictor.predict(
            &points,
            RowAttributes::new(case.groups.len(), None, groups)?,
            Runner::default(),
        )?;
        assert_eq!(predicted, case.predict_dense(&expected, &params)?, "seed {seed}");
    }
    Ok(())
}

#[test]
fn callback_distances_match_reference() -> Result<()> {
    for seed in 0..200 {
        let case = Case::generate(seed);
        let attributes =
            RowAttributes::new(case.groups.len(), case.get_weights(), Some(&case.groups))?;
        let params = Params::new(case.eps, case.min_samples)?.border(case.border);
        let callback = |request: &mut DistanceRequest| {
            let mut block = Vec::new();
            for distances in request.rows.iter().map(|&row| case.get_distances(row)) {
                match request.targets {
                    Some(targets) => {
                        block.extend(targets.iter().map(|&row| distances[row as usize]));
                    }
                    None => block.extend(distances),
                }
            }
            request.submit_dense(&block)
        };
        let expected = case.cluster();
        for batching in [Batching::Blocks(9), Batching::Pairs] {
            let create_source = |diagonal, references| {
                CallbackSource::new(callback, batching, diagonal, attributes, references)
            };
            assert_eq!(
                expand(&mut create_source(Diagonal::Submitted, attributes), attributes, &params)?,
                expected
            );
            case.assert_k_distances(compute_k_distances(
                &mut create_source(Diagonal::Zero, attributes),
                attributes,
                case.min_samples,
            ));
            // As a new row, a cosine zero row is not at distance 0 from itself.
            if case.metric != Metric::Cosine {
                let predictor =
                    SourcePredictor::new(attributes, &expected.labels, &expected.is_core, &params)?;
                let mut source = CallbackSource::new(
                    callback,
                    batching,
                    Diagonal::Absent,
                    attributes,
                    predictor.get_cores(),
                );
                assert_eq!(
                    predictor.predict(&mut source, attributes, None)?,
                    case.predict_dense(&expected, &params)?
                );
            }
        }
    }
    Ok(())
}

#[test]
fn labeled_rows_are_requested_only_until_a_core_is_proved() -> Result<()> {
    let (attributes, mut pair_count) = (RowAttributes::new(1000, None, None)?, 0);
    let callback = |request: &mut DistanceRequest| {
        let target_count = request.targets.unwrap().len();
        pair_count += target_count;
        request.submit_dense(&vec![0.5; target_count])
    };
    let mut source =
        CallbackSource::new(callback, Batching::Pairs, Diagonal::Submitted, attributes, attributes);
    assert_eq!(expand(&mut source, attributes, &Params::new(1.0, 5)?)?.labels, [0; 1000]);
    assert!(pair_count < 25_000, "{pair_count} pairs");
    Ok(())
}

/// Fails for every query.
struct FailingSource;

impl Neighbourhoods for FailingSource {
    fn neighbours(
        &mut self,
        _: usize,
        _: &mut dyn Iterator<Item = usize>,
        _: &mut Vec<Neighbour>,
    ) -> Result<()> {
        Err(Error::from_source(std::fmt::Error))
    }
}

#[test]
fn source_error_is_returned_unchanged() -> Result<()> {
    let source: &mut dyn Neighbourhoods = &mut FailingSource;
    let result = expand(source, RowAttributes::new(1, None, None)?, &Params::new(1.0, 1)?);
    let Err(Error::Source(error)) = result else { panic!("{result:?}") };
    assert_eq!(error.downcast_ref(), Some(&std::fmt::Error));
    Ok(())
}

#[test]
fn query_equal_to_a_core_takes_its_label_without_a_search() -> Result<()> {
    let (attributes, params) = (RowAttributes::new(2, None, None)?, Params::new(1.0, 1)?);
    let predictor = SourcePredictor::new(attributes, &[4, 7], &[true, true], &params)?;
    assert_eq!(predictor.predict(&mut FailingSource, attributes, Some(&[1, 0]))?, [7, 4]);
    let error = predictor.predict(&mut FailingSource, attributes, Some(&[1, 2])).unwrap_err();
    assert_eq!(error.get_argument(), Some("equal_cores"));
    Ok(())
}

#[test]
fn invalid_sparse_rows_name_the_argument_and_the_row() {
    let validate = |offsets: &[usize], columns: &[usize], value| {
        let values = [1.0, value, value];
        let points = SparsePoints::new(offsets, columns, &values, 5)?;
        SparseDataset::new(points, Metric::Euclidean)?.validate(Runner::default())
    };
    assert_eq!(validate(&[0, 1, 3], &[0, 1, 2], 1.0), Ok(()));
    for result in [
        validate(&[0, 1, 4], &[0, 1, 2], 1.0),
        validate(&[0, 1, 3], &[0, 2, 2], 1.0),
        validate(&[0, 1, 3], &[0, 1, 5], 1.0),
        validate(&[0, 1, 3], &[0, 1, 2], f64::NAN),
        validate(&[0, 1, 3], &[0, 1, 2], 1e200),
    ] {
        let error = result.unwrap_err();
        assert_eq!((error.get_argument(), error.get_row()), (Some("points"), Some(1)));
    }
}

/// Points on a line, with all rows in each neighborhood.
struct CompleteNeighborhoods(&'static [f64]);

impl Neighbourhoods for CompleteNeighborhoods {
    fn neighbours(
        &mut self,
        row: usize,
        _: &mut dyn Iterator<Item = usize>,
        out: &mut Vec<Neighbour>,
    ) -> Result<()> {
        let distances = self.0.iter().map(|coordinate| (coordinate - self.0[row]).abs());
        out.extend((0..).zip(distances).map(|(row, distance)| Neighbour { row, distance }));
        Ok(())
    }
}

#[test]
fn listed_rows_beyond_eps_are_not_duplicates() -> Result<()> {
    let mut source = CompleteNeighborhoods(&[0.0, 1.0, 5.0, 5.5]);
    let result = find_duplicates(&mut source, RowAttributes::new(4, None, None)?, 1.0, None)?;
    assert_eq!(result.duplicate_of, [0, 0, 2, 2]);
    assert_eq!(result.distances, [0.0, 1.0, 0.0, 0.5]);
    Ok(())
}

#[test]
fn invalid_core_is_reported_by_its_input_row() -> Result<()> {
    let (labels, is_core, params) =
        ([-1, -1, 0, 0], [false, false, true, true], Params::new(1.0, 1)?);
    for (latitude, expected) in
        [(f64::NAN, Error::NotFinite { row: 3 }), (91.0, Error::Latitude { row: 3, value: 91.0 })]
    {
        let values = [0.0, 0.0, 1.0, 0.0, 2.0, 0.0, latitude, 0.0];
        let dataset = Dataset::new(Points::new(&values, 2)?, Metric::Geo);
        assert_eq!(
            dataset.predictor(&labels, &is_core, &params, Runner::default()).err(),
            Some(expected)
        );
    }
    Ok(())
}
