//! Per-cluster statistics of dense points.

use super::Summary;
use super::members::ClusterMembers;
use super::periodic::Unwrapping;
use crate::data::points::{fast_max, fast_min};
use crate::metric::distance::{ExactDistance, ZERO_ROW_REDUCED_DISTANCE};
use crate::metric::embedding::{EmbeddedPoints, normalize};
use crate::runtime::buffer;
use crate::{Dataset, Error, Metric, Result, Runner};

impl Dataset<'_> {
    /// Compute the statistics of the `cluster_count` clusters in `labels`. For
    /// [`Summary::spans_box`], `eps` is 0.
    ///
    /// # Errors
    /// As for [`Self::cluster`], and if a label is not -1 or one of the clusters.
    pub fn summary(
        &self,
        labels: &[i64],
        is_core: &[bool],
        cluster_count: usize,
        runner: Runner,
    ) -> Result<Summary> {
        self.summarize_with_eps(labels, is_core, cluster_count, None, runner)
    }

    /// [`Self::summary`] with the `eps` of each cluster, which decides whether it spans a periodic axis.
    ///
    /// # Errors
    /// As for [`Self::summary`], and if the length of `eps` is not `cluster_count`.
    pub fn summarize_with_eps(
        &self,
        labels: &[i64],
        is_core: &[bool],
        cluster_count: usize,
        eps: Option<&[f64]>,
        runner: Runner,
    ) -> Result<Summary> {
        Error::check_length("eps", eps.map_or(cluster_count, <[f64]>::len), cluster_count)?;
        runner.run(self.work(), || {
            let members = ClusterMembers::new(labels, cluster_count)?;
            let mut summary = self.attributes.count_members(&members, is_core)?;
            // Without clusters no row needs embedding, which on a sphere is most of the work.
            let row_count = if cluster_count == 0 { 0 } else { labels.len() };
            let embedded = self.embed_points(self.points.slice(0..row_count))?;
            if self.periods.is_empty() {
                // The row nearest to the means of the bits has the least sum of distances.
                let points =
                    if self.metric == Metric::BitHamming { &embedded.points } else { &self.points };
                Self::compute_column_statistics(
                    &members,
                    points.columns(),
                    &mut summary,
                    |row, _, point| {
                        points.read(row, point);
                    },
                );
            } else {
                let unwrapping = Unwrapping::new(&embedded, &members, eps)?;
                Self::compute_column_statistics(
                    &members,
                    embedded.columns(),
                    &mut summary,
                    |row, cluster, point| {
                        unwrapping.read_row(row, cluster, point);
                    },
                );
                unwrapping.finish_summary(&mut summary);
            }
            let centers = match self.metric {
                Metric::Cosine | Metric::Haversine | Metric::Geo => {
                    compute_mean_directions(&members, &embedded)
                }
                _ => buffer::copy(&summary.means),
            };
            if self.metric.sphere_radius().is_some() {
                self.apply_spherical_statistics(&members, &centers, &mut summary);
            }
            find_representatives_and_radii(&members, &embedded, centers, &mut summary);
            Ok(summary)
        })
    }

    /// `read_row` gets a row and its cluster, and writes its coordinates.
    fn compute_column_statistics(
        members: &ClusterMembers,
        column_count: usize,
        summary: &mut Summary,
        read_row: impl Fn(usize, usize, &mut [f64]) + Sync,
    ) {
        const SUM_SCALE: f64 = 1.0 / (1u64 << 32) as f64; // so that no sum overflows
        let merge = |[sum, low, high]: &mut [f64; 3], partial: [f64; 3]| {
            (*sum, *low, *high) =
                (*sum + partial[0], fast_min(*low, partial[1]), fast_max(*high, partial[2]));
        };
        let table = members.fold(
            &vec![[0.0, f64::INFINITY, f64::NEG_INFINITY]; column_count],
            column_count,
            |row, cluster, point, entry| {
                read_row(row, cluster, point);
                entry
                    .iter_mut()
                    .zip(&*point)
                    .for_each(|(statistics, &x)| merge(statistics, [x * SUM_SCALE, x, x]));
            },
            |accumulator, partial| {
                accumulator
                    .iter_mut()
                    .zip(partial)
                    .for_each(|(statistics, &partial)| merge(statistics, partial));
            },
        );
        summary.means = buffer::from_fn(table.len(), |index| {
            let ([sum, low, high], size) = (table[index], summary.sizes[index / column_count]);
            fast_min(fast_max(sum / size as f64 / SUM_SCALE, low), high)
        });
        [summary.lows, summary.highs] =
            [1, 2].map(|field| buffer::from_fn(table.len(), |index| table[index][field]));
    }

    /// Replace the planar means and longitude bounds by their spherical equivalents.
    fn apply_spherical_statistics(
        &self,
        members: &ClusterMembers,
        centers: &[f64],
        summary: &mut Summary,
    ) {
        let full_angle = if self.metric == Metric::Geo { 360.0 } else { std::f64::consts::TAU };
        for (mean, &[x, y, z]) in
            summary.means.as_chunks_mut().0.iter_mut().zip(centers.as_chunks().0)
        {
            let radians = [libm::atan2(z, libm::hypot(x, y)), libm::atan2(y, x)];
            *mean = radians.map(|angle| angle * (full_angle / std::f64::consts::TAU));
        }
        // The rows with the least and greatest eastward offset from the mean longitude.
        let extreme_rows = members.find_minima::<2>(2, |row, cluster, lat_lon, _| {
            self.points.read(row, lat_lon);
            let eastward_offset = (lat_lon[1] - summary.means[2 * cluster + 1] + full_angle / 2.0)
                .rem_euclid(full_angle);
            [eastward_offset, -eastward_offset]
        });
        let mut lat_lon = [0.0; 2];
        for (cluster, extreme_rows) in
            extreme_rows.into_iter().enumerate().filter(|&(cluster, _)| summary.sizes[cluster] > 0)
        {
            for ((_, row), out) in
                extreme_rows.into_iter().zip([&mut summary.lows, &mut summary.highs])
            {
                self.points.read(row as usize, &mut lat_lon);
                out[2 * cluster + 1] = lat_lon[1];
            }
        }
    }
}

/// The direction of each cluster's mean unit vector.
fn compute_mean_directions(members: &ClusterMembers, embedded: &EmbeddedPoints) -> Vec<f64> {
    let column_count = embedded.columns();
    let add = |accumulator: &mut [f64], partial: &[f64]| {
        accumulator.iter_mut().zip(partial).for_each(|(a, b)| *a += b);
    };
    let add_row = |row, _, point: &mut [f64], sum: &mut [f64]| {
        embedded.read(row, point);
        add(sum, point);
    };
    let mut sums = members.fold(&vec![0.0; column_count], column_count, add_row, add);
    sums.chunks_exact_mut(column_count).for_each(normalize);
    sums
}

/// Find each cluster's row nearest to its entry of `centers`, and that row's largest distance.
fn find_representatives_and_radii(
    members: &ClusterMembers,
    embedded: &EmbeddedPoints,
    mut centers: Vec<f64>,
    summary: &mut Summary,
) {
    let (column_count, distance) =
        (embedded.columns(), ExactDistance::new(embedded.metric, embedded.has_extreme_values()));
    let origin = vec![0.0; column_count];
    // The reduced distance to the center, or `best` if the filter proves that `distance <= best`
    // equals `is_within`.
    let compute_reduced =
        |centers: &[f64], row, cluster: usize, point: &mut [f64], (best, is_within)| {
            embedded.read(row, point);
            let mut center = &centers[cluster * column_count..][..column_count];
            if embedded.is_zero_row(row) {
                return ZERO_ROW_REDUCED_DISTANCE;
            }
            if embedded.is_periodic() {
                for ((x, center), period) in point.iter_mut().zip(center).zip(&embedded.periods) {
                    let difference = (*x - center).abs();
                    *x = fast_min(difference, period - difference);
                }
                center = &origin;
            }
            let is_irrelevant = distance.filter_between(point, center, best) == Some(is_within);
            if is_irrelevant { best } else { distance.between(point, center) }
        };
    let nearest = members.find_minima(column_count, |row, cluster, point, [best]| {
        [compute_reduced(&centers, row, cluster, point, (best, false))]
    });
    summary.representatives = buffer::collect_exact(nearest.iter().map(|[(_, row)]| *row));
    for (&row, center) in summary.representatives.iter().zip(centers.chunks_exact_mut(column_count))
    {
        usize::try_from(row).into_iter().for_each(|row| embedded.read(row, center));
    }
    let farthest = members.find_minima(column_count, |row, cluster, point, [best]| {
        let representative = summary.representatives[cluster] as usize;
        if embedded.is_zero_row(representative) || embedded.is_zero_row(row) {
            [-distance.compute_reduced((embedded, representative), (embedded, row))]
        } else {
            [-compute_reduced(&centers, row, cluster, point, (-best, true))]
        }
    });
    summary.radii = buffer::collect_exact(
        farthest.iter().map(|[(reduced, _)]| distance.reduced_to_distance(reduced.abs())),
    );
}
