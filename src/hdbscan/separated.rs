//! The spanning forest between compact, far-apart *parts*, without comparing all their points.
//!
//! The gap between two parts, along the line through their centers, is a tight lower bound on their
//! distance. One matrix product gives all gaps, and Kruskal's algorithm takes the pairs of parts in
//! that order. It needs the lightest edge of few pairs, and finds each among the points that face
//! the other part. Weights are reduced distances, and points are given by sorted index.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::kruskal::{BoundedEdge, KruskalForest};
use super::reachability::compute_mutual_reachability;
use crate::data::points::fast_max;
use crate::index::storage::approximate::{AffineTransform, MATMUL_SCRATCH_BYTES};
use crate::runtime::executor::{check_cancelled, check_cancelled_periodically};
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::search::Search;
use crate::search::candidates::Candidate;
use crate::util::sampling::{find_median, find_quantile, sample_indices};

/// Parts are the components below this multiple of a quantile of the core distances.
const LEVEL_FACTOR: f64 = 1.25;
const LEVEL_QUANTILE: f64 = 0.9;
const SAMPLE_LEN: usize = 256;
const PAIR_SAMPLE_LEN: usize = 30;
/// For each point, the most pairs of parts, which keeps the memory linear, and the most distances
/// that are computed before the search is abandoned.
const MAX_PART_PAIRS_PER_POINT: usize = 16;
const MAX_DISTANCES_PER_POINT: usize = 32;
/// The number of rows in one matrix product.
const BATCH_ROWS: usize = 256;

/// A weight above the edges inside most clusters, and below those between separate ones.
pub fn choose_part_level(search: &Search, core_distances: &[f64]) -> f64 {
    let sample =
        sample_indices(search.layout().rows.len(), SAMPLE_LEN).map(|point| core_distances[point]);
    let level =
        find_quantile(sample.filter(|distance| distance.is_finite()).chain([0.0]), LEVEL_QUANTILE);
    search.distance.to_reduced(LEVEL_FACTOR * search.distance.to_length(level)).min(f64::MAX)
}

/// Whether a sample suggests few parts at `level`, which are far apart.
///
/// A gap ignores the offsets across its line, about `radius² / distance` in all. Few points face another
/// part if that is no more than their spread along the line, about `radius / sqrt(columns)`.
pub fn has_separated_parts(search: &Search, core_distances: &[f64], level: f64) -> bool {
    let point_count = search.layout().rows.len();
    if search.get_euclidean_transform().is_none() {
        return false;
    }
    let sample = sample_indices(point_count, SAMPLE_LEN);
    let outlier_count = sample.clone().filter(|&point| core_distances[point] > level).count()
        * point_count
        / sample.len();
    // Points that are near in the sorted order are near in space, so each pair is far apart in it.
    let sample: Vec<usize> = sample_indices(point_count, PAIR_SAMPLE_LEN).collect();
    let distances = sample.iter().zip(&sample[sample.len() / 2..]).map(|(&a, &b)| {
        let (a, b) = search.get_rows(a, b);
        search.distance.to_length(search.distance.compute_reduced(a, b))
    });
    // Two points of a cluster are about `sqrt(2)` radii apart.
    let radius = search.distance.to_length(level) / (LEVEL_FACTOR * std::f64::consts::SQRT_2);
    fits_in_memory(outlier_count, point_count)
        && radius * (search.queries.embedded.columns() as f64).sqrt() < find_median(distances)
}

fn fits_in_memory(part_count: usize, point_count: usize) -> bool {
    part_count.pow(2) / 2 <= MAX_PART_PAIRS_PER_POINT * point_count
}

/// The edges of the minimum spanning forest between parts, or `None` if finding them would take too
/// long. `roots` has each core's part, whose own edges are minimal and weigh at most `level`.
pub fn join_separated_parts(
    search: &Search,
    core_distances: &[f64],
    roots: &[u32],
    level: f64,
) -> Option<Vec<BoundedEdge>> {
    let transform = search.get_euclidean_transform()?;
    let mut cores = search.layout().list_points(|point| core_distances[point].is_finite());
    parallel::sort_by_key(&mut cores, |&core| roots[core as usize]);
    let members =
        buffer::collect_all(cores.chunk_by(|&a, &b| roots[a as usize] == roots[b as usize]));
    if members.len() < 2 || !fits_in_memory(members.len(), cores.len()) {
        return None;
    }
    let edges = Parts::new(search, transform, core_distances, members).find_forest()?;
    // A lighter edge could replace one inside a part.
    edges.iter().all(|edge| edge.upper >= level).then_some(edges)
}

/// Coordinates are those of [`AffineTransform::center_rows`].
struct Parts<'a> {
    search: &'a Search<'a>,
    transform: &'a AffineTransform,
    core_distances: &'a [f64],
    members: Vec<&'a [u32]>,
    /// One row for each part: the mean of a sample.
    centers: Array2<f32>,
    remaining_distances: AtomicUsize,
}

impl<'a> Parts<'a> {
    fn new(
        search: &'a Search,
        transform: &'a AffineTransform,
        core_distances: &'a [f64],
        members: Vec<&'a [u32]>,
    ) -> Self {
        let (column_count, point_count) =
            (search.queries.embedded.columns(), search.layout().rows.len());
        let scratch_bytes = MATMUL_SCRATCH_BYTES + 8 * BATCH_ROWS * (column_count + members.len());
        buffer::ensure_available(
            parallel::get_thread_count() * scratch_bytes + 8 * members.len() * column_count,
        );
        let centers = Array2::zeros((members.len(), column_count));
        let remaining_distances = (MAX_DISTANCES_PER_POINT * point_count).into();
        let mut parts =
            Self { search, transform, core_distances, members, centers, remaining_distances };
        let means = parallel::map(&parts.members, |members| {
            let sample: Vec<u32> =
                sample_indices(members.len(), SAMPLE_LEN).map(|index| members[index]).collect();
            parts.center_rows(&sample).slice(s![.., ..-1]).sum_axis(Axis(0)) / sample.len() as f32
        });
        parts
            .centers
            .rows_mut()
            .into_iter()
            .zip(means)
            .for_each(|(mut out, mean)| out.assign(&mean));
        parts
    }

    fn center_rows(&self, points: &[u32]) -> Array2<f32> {
        let rows = points.iter().map(|&point| self.search.layout().rows[point as usize] as usize);
        self.transform.center_rows(&self.search.queries.embedded, rows)
    }

    /// For each of `points` of `part` and each of the `others`, an upper bound on the product of the
    /// point's offset from its center with the offset between the centers, at these `distances`.
    fn bound_reaches(
        &self,
        part: usize,
        points: &[u32],
        others: &Array2<f32>,
        distances: &[f32],
    ) -> Array2<f32> {
        let rows = self.center_rows(points);
        let offsets = &rows.slice(s![.., ..-1]) - &self.centers.row(part);
        let mut reaches = offsets.dot(&others.t());
        let rounding = (offsets.ncols() + 8) as f32 * f32::EPSILON;
        for ((mut out, offset), row) in
            reaches.rows_mut().into_iter().zip(offsets.rows()).zip(rows.rows())
        {
            let error = row[row.len() - 1] + rounding * offset.dot(&offset).sqrt();
            out.iter_mut().zip(distances).for_each(|(out, distance)| *out += error * distance);
        }
        reaches
    }

    /// For each other part, its center's distance, and how far `part` reaches toward it.
    fn measure_part(&self, part: usize) -> Vec<(f32, f32)> {
        let others = &self.centers - &self.centers.row(part);
        let distances: Vec<f32> = self
            .centers
            .rows()
            .into_iter()
            .map(|other| measure_distance(other, self.centers.row(part)) as f32)
            .collect();
        let mut max_reaches = Array1::from_elem(distances.len(), f32::NEG_INFINITY);
        for points in self.members[part].chunks(BATCH_ROWS) {
            check_cancelled();
            for reaches in self.bound_reaches(part, points, &others, &distances).rows() {
                max_reaches.zip_mut_with(&reaches, |max, &reach| *max = fast_max(*max, reach));
            }
        }
        distances
            .iter()
            .zip(max_reaches)
            .map(|(&distance, reach)| (distance, reach / distance))
            .collect()
    }

    /// A lower bound on the distance between two points that reach this far toward each other's part.
    fn bound_distance(&self, center_distance: f32, reaches: [f32; 2]) -> f64 {
        let margin = 8.0 * f32::EPSILON * (center_distance + reaches[0].abs() + reaches[1].abs());
        // Coincident centers give NaN.
        self.search.bound_reduced_below(
            (center_distance - reaches[0] - reaches[1] - margin).max(0.0).into(),
        )
    }

    fn find_forest(&self) -> Option<Vec<BoundedEdge>> {
        let part_count = self.members.len();
        let table = parallel::map(0..part_count, |part| self.measure_part(part));
        let pairs = (0..part_count).flat_map(|a| (0..a).map(move |b| (a, b))).map(|(a, b)| {
            let lower = self.bound_distance(table[a][b].0, [table[a][b].1, table[b][a].1]);
            (lower.to_bits(), [b as u32, a as u32])
        });
        let mut pairs = buffer::collect(part_count.pow(2) / 2, pairs);
        parallel::sort_by_key(&mut pairs, |pair| pair.0);

        let (mut forest, mut point_pairs) = (KruskalForest::new(part_count), HashMap::new());
        let mut pairs =
            pairs.into_iter().map(|(bits, ends)| (f64::from_bits(bits), ends)).peekable();
        while pairs.peek().is_some() {
            let contenders =
                pairs.by_ref().filter(|&(lower, ends)| lower < forest.find_bottleneck(ends));
            let batch: Vec<_> = contenders.take(part_count / 4 + 1).map(|(_, ends)| ends).collect();
            let edges = parallel::map(batch, |ends| Some((ends, self.find_lightest_edge(ends)?)));
            let edges = edges.into_iter().map(|edge| {
                let (ends, edge) = edge?;
                point_pairs.insert(ends, edge.ends);
                Some(BoundedEdge { ends, ..edge })
            });
            forest.insert(edges.collect::<Option<_>>()?, |edge| edge.upper);
        }
        Some(
            forest
                .edges
                .iter()
                .map(|&edge| BoundedEdge { ends: point_pairs[&edge.ends], ..edge })
                .collect(),
        )
    }

    /// The points of `part` with their reaches toward `other`, the farthest first.
    fn sort_by_reach(&self, part: usize, other: usize, distance: f32) -> Vec<(f32, u32)> {
        let direction = (&self.centers.row(other) - &self.centers.row(part)).insert_axis(Axis(0));
        let mut points = buffer::collect(self.members[part].len(), []);
        for members in self.members[part].chunks(BATCH_ROWS) {
            let reaches = self.bound_reaches(part, members, &direction, &[distance]);
            points
                .extend(reaches.iter().map(|reach| reach / distance).zip(members.iter().copied()));
        }
        points.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        points
    }

    /// The lightest edge between two parts, or `None` if the search has used up its distances.
    fn find_lightest_edge(&self, parts: [u32; 2]) -> Option<BoundedEdge> {
        let [a, b] = parts.map(|part| part as usize);
        let distance = measure_distance(self.centers.row(a), self.centers.row(b)) as f32;
        let (first, second) =
            (self.sort_by_reach(a, b, distance), self.sort_by_reach(b, a, distance));
        let mut best = BoundedEdge { ends: [0; 2], lower: f64::INFINITY, upper: f64::INFINITY };
        for &(reach, point) in &first {
            for &(other_reach, other) in &second {
                let lower = self.bound_distance(distance, [reach, other_reach]);
                if lower >= best.upper {
                    break;
                }
                let remaining = self
                    .remaining_distances
                    .try_update(Relaxed, Relaxed, |count| count.checked_sub(1))
                    .ok()?;
                check_cancelled_periodically(remaining);
                let candidate = Candidate { lower, upper: f64::INFINITY, sorted_index: other };
                let weight = compute_mutual_reachability(
                    self.search,
                    self.core_distances,
                    point as usize,
                    candidate,
                    best.upper,
                );
                if weight < best.upper {
                    best = BoundedEdge {
                        ends: [point.min(other), point.max(other)],
                        lower: weight,
                        upper: weight,
                    };
                }
            }
        }
        Some(best)
    }
}

/// The distance between two contiguous rows, to within a rounding of `f32`.
fn measure_distance(a: ArrayView1<f32>, b: ArrayView1<f32>) -> f64 {
    let (a, b) = (
        a.to_slice().expect("the row is contiguous"),
        b.to_slice().expect("the row is contiguous"),
    );
    vectorized!(_ => a.iter().zip(b).fold(0.0, |sum: f64, (&a, &b)| sum.algebraic_add((f64::from(a) - f64::from(b)).powi(2)))).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::{IndexOptions, SpatialIndex};
    use crate::{Algorithm, Dataset, Metric, Points, Result};

    /// On a line the gap is the distance itself, and far from the origin rounding decides.
    #[test]
    fn gaps_bound_the_distances_between_collinear_parts() -> Result<()> {
        let get_position = |row: u32| {
            f64::from(row / 20) * 10.0 + f64::from(row / 60) * 1e4 + f64::from(row).sin()
        };
        let values = (0..100).flat_map(|row| {
            (1..=20).map(move |column| get_position(row) * f64::from(column).cos())
        });
        let values: Vec<f64> = values.collect();
        let dataset = Dataset::new(Points::new(&values, 20)?, Metric::Euclidean);
        let options = IndexOptions {
            eps: None,
            algorithm: Algorithm::Brute,
            is_self_join: true,
            query_count: None,
            merge_rule: None,
        };
        let index = SpatialIndex::build(dataset.embed()?, dataset.attributes, options);
        let (search, points) =
            (Search::self_join(&index), index.points.layout.list_points(|_| true));
        let transform = search.get_euclidean_transform().expect("the rows are centered");
        let parts = Parts::new(&search, transform, &[0.0; 100], points.chunks(20).collect());
        for (a, b) in (0..5).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let ((distance, reach), (_, other_reach)) =
                (parts.measure_part(a)[b], parts.measure_part(b)[a]);
            let (first, second) =
                (parts.sort_by_reach(a, b, distance), parts.sort_by_reach(b, a, distance));
            for (&(first_reach, point), &(second_reach, other)) in
                first.iter().flat_map(|a| second.iter().map(move |b| (a, b)))
            {
                let (row, other_row) = search.get_rows(point as usize, other as usize);
                let reduced = search.distance.compute_reduced(row, other_row);
                assert!(parts.bound_distance(distance, [reach, other_reach]) <= reduced);
                assert!(
                    (0.9 * reduced..=reduced)
                        .contains(&parts.bound_distance(distance, [first_reach, second_reach]))
                );
            }
        }
        Ok(())
    }
}
