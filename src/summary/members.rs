//! Reductions over the rows of each cluster.

use std::ops::Range;

use crate::runtime::{buffer, executor, parallel};
use crate::{Error, MAX_ROWS, Result};

/// Validated labels, with per-cluster reductions over their rows.
pub struct ClusterMembers<'a> {
    pub labels: &'a [i64],
    pub cluster_count: usize,
}

impl<'a> ClusterMembers<'a> {
    pub fn new(labels: &'a [i64], cluster_count: usize) -> Result<Self> {
        if cluster_count > MAX_ROWS {
            let (expected, value) = ("at most MAX_ROWS", cluster_count as f64);
            return Err(Error::Parameter { name: "cluster_count", expected, value });
        }
        let is_out_of_range = |label: &i64| !(-1..cluster_count as i64).contains(label);
        match labels.iter().position(is_out_of_range) {
            Some(row) => Err(Error::Label { row, value: labels[row] }),
            None => Ok(Self { labels, cluster_count }),
        }
    }

    /// One accumulator per cluster, starting from `initial`. `add` is called for each labelled row with
    /// the row, its cluster, a scratch buffer of `column_count` values, and the accumulator.
    pub fn fold<T: Copy + Send + Sync>(
        &self,
        initial: &[T],
        column_count: usize,
        add: impl Fn(usize, usize, &mut [f64], &mut [T]) + Sync,
        merge: impl Fn(&mut [T], &[T]),
    ) -> Vec<T> {
        let (row_count, width) = (self.labels.len(), initial.len());
        let fold_range = |rows: Range<usize>| {
            let entries = (0..self.cluster_count).flat_map(|_| initial.iter().copied());
            let mut table = buffer::collect(self.cluster_count * width, entries);
            let mut point = vec![0.0; column_count];
            for row in rows {
                if let Ok(cluster) = usize::try_from(self.labels[row]) {
                    add(row, cluster, &mut point, &mut table[cluster * width..][..width]);
                }
                executor::check_cancelled_periodically(row);
            }
            table
        };
        // The ranges depend on the data alone, so that rounding is independent of the thread count.
        let step =
            (row_count / 64).max(8 * self.cluster_count).max(parallel::CHUNK / column_count).max(1);
        let tables = parallel::map(parallel::ranges(row_count, step), fold_range);
        let merged = tables.into_iter().reduce(|mut accumulator, partial| {
            accumulator
                .chunks_exact_mut(width)
                .zip(partial.chunks_exact(width))
                .for_each(|(a, b)| merge(a, b));
            accumulator
        });
        merged.unwrap_or_else(|| fold_range(0..0))
    }

    /// For each cluster and each of `N` scores, the minimum and its first row (-1 if there is none).
    /// The last argument of `scores` holds scores of earlier rows, or NaN: larger ones may be inexact.
    pub fn find_minima<const N: usize>(
        &self,
        column_count: usize,
        scores: impl Fn(usize, usize, &mut [f64], [f64; N]) -> [f64; N] + Sync,
    ) -> Vec<[(f64, i64); N]> {
        let keep_minima = |accumulator: &mut [(f64, i64); N], partial: [(f64, i64); N]| {
            for (accumulator, partial) in accumulator.iter_mut().zip(partial) {
                if partial.0 < accumulator.0 || accumulator.1 < 0 {
                    *accumulator = partial;
                }
            }
        };
        self.fold(
            &[[(f64::NAN, -1); N]],
            column_count,
            |row, cluster, point, best| {
                let scores = scores(row, cluster, point, best[0].map(|(score, _)| score));
                keep_minima(&mut best[0], scores.map(|score| (score, row as i64)));
            },
            |accumulator, partial| keep_minima(&mut accumulator[0], partial[0]),
        )
    }
}

/// The labelled rows sorted by cluster and then by index, and the end offset of each cluster.
///
/// # Errors
/// If a label is not -1 or below `cluster_count`, or memory runs out.
pub fn rows_by_cluster(labels: &[i64], cluster_count: usize) -> Result<(Vec<i64>, Vec<i64>)> {
    ClusterMembers::new(labels, cluster_count)?;
    let members =
        || (0..).zip(labels).filter_map(|(row, &label)| Some((row, usize::try_from(label).ok()?)));
    executor::catch_error(|| {
        let mut ends = buffer::zeroed::<i64>(cluster_count);
        members().for_each(|(_, cluster)| ends[cluster] += 1);
        let total = ends.iter_mut().fold(0, |offset, end| offset + std::mem::replace(end, offset));
        let mut rows = buffer::zeroed(total as usize);
        for (row, cluster) in members() {
            rows[ends[cluster] as usize] = row;
            ends[cluster] += 1;
        }
        Ok((rows, ends))
    })
}
