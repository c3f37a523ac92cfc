//! Calls of the crate's interface with arbitrary arguments. Each may fail, but none may panic.

use gridscan::queue::{RowAttributes, expand};
use gridscan::source::{
    self, Batching, CallbackSource, Diagonal, DistanceRequest, SourceHdbscanPredictor,
    SourcePredictor,
};
use gridscan::{
    Border, Dataset, Edge, HdbscanModel, HdbscanParams, Hierarchy, Metric, NO_GROUP, Params,
    Points, Result, Runner, SelectionMethod, SparseDataset, SparsePoints, Times,
};

use super::ALGORITHMS;
use super::byte_source::ByteSource;

const FLOATS: [f64; 18] = [
    0.0,
    -0.0,
    -1.0,
    0.1,
    90.0,
    5e-324,
    1e-300,
    1e-160,
    1e19,
    1e39,
    1e160,
    1e290,
    -1e290,
    f64::MAX,
    f64::MIN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];
const INTEGERS: [i64; 9] = [i64::MIN, -2, -1, 0, 9, 1000, u32::MAX as i64, 1 << 50, i64::MAX];

/// Call one family of functions, with arguments drawn from `bytes`. The result is the first error.
pub fn call_with_arbitrary_arguments(bytes: &[u8]) -> Result<()> {
    let mut source = ByteSource::new(bytes);
    let generator = &mut Generator {
        row_count: source.choose(&[0, 1, 2, 5, 17, 70, 130]),
        column_count: source.choose(&[1, 2, 2, 3, 4, 12, 30]),
        anomaly_period: source.choose(&[8, 30, 60]),
        source,
    };
    match generator.source.draw_below(8) {
        0..4 => generator.call_dense(),
        4 => generator.call_sparse(),
        5 => generator.call_source(),
        6 => generator.call_hierarchy(),
        _ => generator.call_label_functions(),
    }
}

/// Draws arguments, of which one in `anomaly_period` is extreme or invalid.
struct Generator<'a> {
    source: ByteSource<'a>,
    row_count: usize,
    column_count: usize,
    anomaly_period: usize,
}

/// The arrays that a call borrows, apart from the points.
struct Arrays {
    weights: Option<Vec<f64>>,
    groups: Option<Vec<u32>>,
    integer_times: Option<(Vec<i64>, u64)>,
    float_times: Option<(Vec<f64>, f64)>,
    mask: Option<Vec<bool>>,
    visit_order: Option<Vec<u32>>,
    labels: Vec<i64>,
    is_core: Vec<bool>,
    core_distances: Vec<f64>,
    thresholds: Vec<f64>,
}

impl Arrays {
    fn create_times(&self) -> Result<Option<Times<'_>>> {
        match (&self.integer_times, &self.float_times) {
            (Some((times, eps_time)), _) => Ok(Some(Times::from_integers(times, *eps_time))),
            (_, Some((times, eps_time))) => Times::from_floats(times, *eps_time).map(Some),
            _ => Ok(None),
        }
    }

    fn create_attributes(&self, row_count: usize) -> Result<RowAttributes<'_>> {
        RowAttributes::new(row_count, self.weights.as_deref(), self.groups.as_deref())?
            .with_times(self.create_times()?)
    }

    fn create_model(&self, min_samples: u64) -> HdbscanModel<'_> {
        HdbscanModel {
            min_samples,
            core_distances: &self.core_distances,
            labels: &self.labels,
            reachability_thresholds: &self.thresholds,
        }
    }
}

impl Generator<'_> {
    fn call_dense(&mut self) -> Result<()> {
        let (arrays, new_arrays) = (self.draw_arrays(), self.draw_arrays());
        let [values, new_values] =
            [(); 2].map(|()| self.draw_floats(self.row_count * self.column_count));
        let f32_values: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let points = if self.source.draw_one_in(3) {
            Points::new(&f32_values, self.draw_size(self.column_count))?
        } else {
            Points::new(&values, self.draw_size(self.column_count))?
        };
        let periods = self.draw_floats(self.column_count);
        let mut dataset = Dataset::new(points, self.draw_metric())
            .skip_missing(self.source.draw_one_in(2))
            .with(arrays.weights.as_deref(), arrays.groups.as_deref())?
            .with_times(arrays.create_times()?)?;
        if self.source.draw_one_in(4) {
            dataset = dataset.with_periods(&periods)?;
        }
        let (algorithm, min_samples) = (self.source.choose(&ALGORITHMS), self.draw_count());
        let (Arrays { labels, is_core, .. }, runner) = (&arrays, Runner::default);
        let new_points = Points::new(&new_values, self.draw_size(self.column_count))?;
        let queries = self.choose_arrays(&arrays, &new_arrays);
        let queries = queries.create_attributes(self.draw_size(self.row_count))?;
        match self.source.draw_below(8) {
            0 => drop(dataset.cluster(&self.draw_params(&arrays)?.algorithm(algorithm), runner())?),
            1 => drop(dataset.k_distances(
                min_samples,
                arrays.mask.as_deref(),
                algorithm,
                runner(),
            )?),
            2 => self.extract(&dataset.build_hierarchy(min_samples, algorithm, runner())?)?,
            3 => {
                let visit_order = arrays.visit_order.as_deref();
                dataset.find_duplicates(self.draw_float(), visit_order, algorithm, runner())?;
            }
            4 => {
                let params = self.draw_params(&arrays)?.algorithm(algorithm);
                let predictor = dataset.predictor(labels, is_core, &params, runner())?;
                predictor.predict_with_attributes(&new_points, queries, runner())?;
            }
            5 => {
                let model = arrays.create_model(min_samples);
                let predictor = dataset.hdbscan_predictor(model, algorithm, runner())?;
                predictor.predict(&new_points, queries, runner())?;
            }
            6 => {
                let eps = self.source.draw_one_in(2).then_some(&arrays.thresholds[..]);
                dataset.summarize_with_eps(labels, is_core, self.draw_size(3), eps, runner())?;
            }
            _ => drop(dataset.embedded(runner())?),
        }
        Ok(())
    }

    fn call_sparse(&mut self) -> Result<()> {
        let (arrays, new_arrays) = (self.draw_arrays(), self.draw_arrays());
        let (rows, new_rows) = (self.draw_sparse_rows(), self.draw_sparse_rows());
        let points =
            SparsePoints::new(&rows.0, &rows.1, &rows.2, self.draw_size(self.column_count))?;
        let dataset = SparseDataset::new(points, self.draw_metric())?
            .skip_missing(self.source.draw_one_in(2))
            .with(arrays.weights.as_deref(), arrays.groups.as_deref())?
            .with_times(arrays.create_times()?)?;
        let (Arrays { labels, is_core, .. }, runner) = (&arrays, Runner::default);
        let (min_samples, column_count) = (self.draw_count(), self.draw_size(self.column_count));
        let new_points = SparsePoints::new(&new_rows.0, &new_rows.1, &new_rows.2, column_count)?;
        let queries = self.choose_arrays(&arrays, &new_arrays);
        let queries = queries.create_attributes(self.draw_size(self.row_count))?;
        match self.source.draw_below(7) {
            0 => drop(dataset.cluster(&self.draw_params(&arrays)?, runner())?),
            1 => drop(dataset.k_distances(min_samples, arrays.mask.as_deref(), runner())?),
            2 => self.extract(&dataset.build_hierarchy(min_samples, runner())?)?,
            3 => {
                dataset.find_duplicates(
                    self.draw_float(),
                    arrays.visit_order.as_deref(),
                    runner(),
                )?;
            }
            4 => {
                let params = self.draw_params(&arrays)?;
                let predictor = dataset.predictor(labels, is_core, &params, runner())?;
                predictor.predict(&new_points, queries, runner())?;
            }
            5 => {
                let predictor =
                    dataset.hdbscan_predictor(arrays.create_model(min_samples), runner())?;
                predictor.predict(&new_points, queries, runner())?;
            }
            _ => drop(dataset.summary(labels, is_core, self.draw_size(3), runner())?),
        }
        Ok(())
    }

    /// The callback's distances are asymmetric, and differ between two requests for one pair.
    fn call_source(&mut self) -> Result<()> {
        let (arrays, row_count) = (self.draw_arrays(), self.row_count);
        let attributes = arrays.create_attributes(row_count)?;
        let (params, min_samples) = (self.draw_params(&arrays)?, self.draw_count());
        let batching = [Batching::Pairs, Batching::Blocks(self.draw_size(9))];
        let batching = self.source.choose(&batching);
        let diagonal = self.source.choose(&[Diagonal::Submitted, Diagonal::Zero, Diagonal::Absent]);
        let equal_rows = self.draw_optional(|source| source.draw_integers(row_count, -1..2));
        let (eps, call_index) = (self.draw_float(), self.source.draw_below(6));
        let callback = |request: &mut DistanceRequest| {
            if self.source.draw_one_in(4) {
                let row_count = request.rows.len();
                let offsets: Vec<i64> =
                    (0..=row_count).map(|row| self.draw_size(row) as i64).collect();
                let columns = self.draw_integers(row_count, 0..2);
                let columns: Vec<u32> = columns.into_iter().map(|column| column as u32).collect();
                return request.submit_sparse(&offsets, &columns, &self.draw_floats(row_count));
            }
            let target_count = request.targets.map_or(row_count, <[u32]>::len);
            request.submit_dense(&self.draw_floats(request.rows.len() * target_count))
        };
        let create_source =
            |references| CallbackSource::new(callback, batching, diagonal, attributes, references);
        match call_index {
            0 => drop(expand(&mut create_source(attributes), attributes, &params)?),
            1 => drop(source::compute_k_distances(
                &mut create_source(attributes),
                attributes,
                min_samples,
            )?),
            2 => drop(source::build_hierarchy(
                &mut create_source(attributes),
                attributes,
                min_samples,
            )?),
            3 => {
                let visit_order = arrays.visit_order.as_deref();
                source::find_duplicates(
                    &mut create_source(attributes),
                    attributes,
                    eps,
                    visit_order,
                )?;
            }
            4 => {
                let predictor =
                    SourcePredictor::new(attributes, &arrays.labels, &arrays.is_core, &params)?;
                let mut source = create_source(predictor.get_cores());
                predictor.predict(&mut source, attributes, equal_rows.as_deref())?;
            }
            _ => {
                let predictor =
                    SourceHdbscanPredictor::new(attributes, arrays.create_model(min_samples))?;
                let mut source = create_source(predictor.get_fitted_rows());
                predictor.predict(&mut source, attributes, equal_rows.as_deref())?;
            }
        }
        Ok(())
    }

    fn call_hierarchy(&mut self) -> Result<()> {
        let Arrays { core_distances, weights, groups, .. } = self.draw_arrays();
        let get_core_distance = |row: &usize| core_distances.get(*row).copied();
        let mut edges = Vec::new();
        for row in 1..self.row_count {
            let rows = [row, self.source.draw_below(row)];
            let level = rows.iter().filter_map(get_core_distance).fold(self.draw_float(), f64::max);
            edges.push(Edge { rows: rows.map(|row| row as u32), level });
        }
        edges.retain(|_| !self.source.draw_one_in(10));
        if self.is_anomalous() {
            let rows = [0, 1].map(|row| self.draw_size(row) as u32);
            edges.push(Edge { rows, level: self.source.choose(&FLOATS) });
        }
        self.extract(&Hierarchy::new(core_distances, edges, weights, groups, Runner::default())?)
    }

    fn call_label_functions(&mut self) -> Result<()> {
        let arrays = self.draw_arrays();
        let [sources, targets] = [(); 2].map(|()| self.draw_integers(self.row_count, 0..3));
        let count = self.draw_size(3);
        match self.source.draw_below(4) {
            0 => drop(gridscan::renumbering(&sources, self.draw_count() as i64)),
            1 => drop(gridscan::rows_by_cluster(&arrays.labels, count)?),
            2 => drop(gridscan::find_components(count, &sources, &targets)?),
            _ => {
                let attributes = arrays.create_attributes(self.draw_size(self.row_count))?;
                attributes.summary(&arrays.labels, &arrays.is_core, count, Runner::default())?;
            }
        }
        Ok(())
    }

    fn extract(&mut self, hierarchy: &Hierarchy) -> Result<()> {
        let (method, runner) =
            ([SelectionMethod::ExcessOfMass, SelectionMethod::Leaf], Runner::default);
        let params = HdbscanParams::new(self.draw_count())?
            .cluster_selection_method(self.source.choose(&method))
            .allow_single_cluster(self.source.draw_one_in(2))
            .cluster_selection_epsilon(self.draw_optional(Self::draw_float).unwrap_or(0.0))?
            .max_cluster_size(self.draw_optional(Self::draw_count).unwrap_or(u64::MAX))?;
        hierarchy.extract_hdbscan(&params, runner())?;
        hierarchy.extract_cluster_tree(&params, runner())?;
        hierarchy.to_linkage(runner())?;
        hierarchy.extract_dbscan(self.draw_float(), runner()).map(drop)
    }

    fn draw_arrays(&mut self) -> Arrays {
        let row_count = self.row_count;
        let draw_mask = |it: &mut Self| -> Vec<bool> {
            it.draw_integers(row_count, 0..3).into_iter().map(|value| value > 0).collect()
        };
        let mut visit_order: Vec<u32> = (0..self.draw_len(row_count) as u32).rev().collect();
        self.insert_anomalies(&mut visit_order, &[0, row_count as u32, u32::MAX]);
        let to_group = |value: i64| if value == -1 { NO_GROUP } else { value as u32 };
        let groups = self.draw_integers(row_count, -1..3).into_iter().map(to_group).collect();
        Arrays {
            weights: self.draw_optional(|source| source.draw_floats(row_count)),
            groups: self.draw_optional(|_| groups),
            integer_times: self.draw_optional(|source| {
                (source.draw_integers(row_count, -9..9), source.draw_count())
            }),
            float_times: self
                .draw_optional(|source| (source.draw_floats(row_count), source.draw_float())),
            mask: self.draw_optional(draw_mask),
            visit_order: self.draw_optional(|_| visit_order),
            labels: {
                let min_label = self.source.choose(&[-1, 0]);
                self.draw_integers(row_count, min_label..3)
            },
            is_core: draw_mask(self),
            core_distances: self.draw_floats(row_count),
            thresholds: self.draw_floats(3),
        }
    }

    /// The attributes of the queries: usually of the same kinds as those of the fitted rows.
    fn choose_arrays<'a>(&mut self, fitted: &'a Arrays, other: &'a Arrays) -> &'a Arrays {
        self.source.choose(&[fitted, fitted, other])
    }

    /// Offsets, columns and values.
    fn draw_sparse_rows(&mut self) -> (Vec<usize>, Vec<usize>, Vec<f64>) {
        let (mut offsets, mut columns) = (vec![0], Vec::new());
        for _ in 0..self.row_count {
            columns.extend((0..self.column_count).filter(|_| self.source.draw_one_in(3)));
            offsets.push(columns.len());
        }
        offsets.truncate(self.draw_len(offsets.len()));
        self.insert_anomalies(&mut offsets, &[0, 1, 1 << 50, usize::MAX]);
        self.insert_anomalies(&mut columns, &[0, 1, 1 << 40, usize::MAX]);
        let values = self.draw_floats(columns.len());
        (offsets, columns, values)
    }

    fn draw_params<'a>(&mut self, arrays: &'a Arrays) -> Result<Params<'a>> {
        let border = self.source.choose(&[Border::First, Border::Nearest, Border::Noise]);
        let params = Params::new(self.draw_float(), self.draw_count())?.border(border);
        Ok(arrays.mask.as_deref().map_or(params, |mask| params.may_be_core(mask)))
    }

    fn draw_metric(&mut self) -> Metric {
        use Metric::{Chebyshev, Cosine, Euclidean, Geo, Haversine, Manhattan, Minkowski};
        let minkowski = Minkowski(2.0 * self.draw_float());
        let spherical = self.source.choose(&[Geo, Haversine]);
        self.source
            .choose(&[Euclidean, Euclidean, Manhattan, Cosine, Chebyshev, minkowski, spherical])
    }

    fn is_anomalous(&mut self) -> bool {
        self.source.draw_one_in(self.anomaly_period)
    }

    fn draw_optional<T>(&mut self, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.source.draw_one_in(4).then(|| draw(self))
    }

    fn draw_float(&mut self) -> f64 {
        let options = if self.source.draw_one_in(4) { &FLOATS[..] } else { &[0.25, 0.5, 1.0, 1.5] };
        self.source.choose(options)
    }

    fn draw_count(&mut self) -> u64 {
        let usual = self.source.choose(&[1, 2, 3, 5, 20, 66]);
        if self.source.draw_one_in(6) { self.source.choose(&INTEGERS) as u64 } else { usual }
    }

    /// A size that is passed as a number, so it can be far too large.
    fn draw_size(&mut self, usual: usize) -> usize {
        let sizes = [0, usual + 1, usual.saturating_sub(1), 1 << 50, usize::MAX];
        if self.is_anomalous() { self.source.choose(&sizes) } else { usual }
    }

    /// The length of an array.
    fn draw_len(&mut self, usual: usize) -> usize {
        let is_wrong = self.is_anomalous() && self.source.draw_one_in(2);
        if is_wrong { self.source.choose(&[0, usual + 1, usual.saturating_sub(1)]) } else { usual }
    }

    fn draw_floats(&mut self, usual_len: usize) -> Vec<f64> {
        let (len, scale) = (self.draw_len(usual_len), self.source.choose(&FLOATS));
        let step = if self.is_anomalous() { scale / 8.0 } else { 0.125 };
        let mut values: Vec<f64> =
            (0..len).map(|_| self.source.draw_below(9) as f64 * step).collect();
        self.insert_anomalies(&mut values, &FLOATS);
        values
    }

    fn draw_integers(&mut self, usual_len: usize, range: std::ops::Range<i64>) -> Vec<i64> {
        let (len, options): (_, Vec<i64>) = (self.draw_len(usual_len), range.collect());
        let mut values: Vec<i64> = (0..len).map(|_| self.source.choose(&options)).collect();
        self.insert_anomalies(&mut values, &INTEGERS);
        values
    }

    fn insert_anomalies<T: Copy>(&mut self, values: &mut [T], anomalies: &[T]) {
        if !values.is_empty() && self.source.draw_one_in(self.anomaly_period / 3) {
            for _ in 0..self.source.choose(&[1, 2, 20]) {
                values[self.source.draw_below(values.len())] = self.source.choose(anomalies);
            }
        }
    }
}
