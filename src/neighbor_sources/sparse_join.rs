//! Running the queries of an inverted index on all threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::interface::{NeighborCollector, NeighborList, NeighborSource, PrefetchCache};
use super::sparse::SparseSource;
use crate::data::attributes::RowAttributes;
use crate::index::inverted::InvertedIndex;
use crate::index::sparse_rows::estimate_work;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, executor, parallel};
use crate::{Error, NO_GROUP, Result, Runner, SparsePoints};

/// Batches shrink when they compute more than this many unused neighbors per query.
const MAX_DISCARDED_PER_QUERY: usize = 32;

/// Call `update` with each row's index and value, and report progress. The number of tasks is
/// bounded, because the state that each creates can be as large as the index.
pub fn update_in_parallel<T: Send, S>(
    values: &mut [T],
    progress: ProgressShare,
    create_state: impl Fn() -> S + Sync,
    update: impl Fn(&mut S, usize, &mut T) -> Result<()> + Sync,
) -> Result<()> {
    let chunk_size = values.len() / (32 * parallel::get_thread_count()) + 1;
    let row_progress = progress.scale(1.0 / values.len() as f64);
    let results =
        parallel::map(values.chunks_mut(chunk_size).enumerate(), |(chunk_index, chunk)| {
            let mut task_state = create_state();
            for (row, value) in (chunk_index * chunk_size..).zip(chunk) {
                executor::check_cancelled();
                update(&mut task_state, row, value)?;
                row_progress.finish();
            }
            Ok(())
        });
    results.into_iter().collect()
}

/// An index of fitted rows, and the settings by which new rows are validated.
pub struct SparseQueryLabeler {
    pub index: InvertedIndex,
    pub skip_missing: bool,
}

impl SparseQueryLabeler {
    /// The labels of `points`, or -1. `label_row` gets a source whose queries are the embedded
    /// `points`, and the index of one that is neither missing nor excluded.
    pub fn label_queries(
        &self,
        points: &SparsePoints,
        attributes: RowAttributes,
        runner: Runner,
        label_row: impl Fn(&mut SparseSource, usize) -> Result<i64> + Sync,
    ) -> Result<Vec<i64>> {
        let index = &self.index;
        Error::check_length("attributes", attributes.rows, points.row_count())?;
        attributes.check_time_window(index.get_attributes().get_time_window())?;
        let (found, expected) = (points.column_count(), index.rows.column_count());
        if found != expected && points.row_count() > 0 {
            return Err(Error::Columns { found, expected });
        }
        runner.run(estimate_work(points, &index.rows), || {
            let (points, is_missing) = index.distance.embed(points, self.skip_missing)?;
            let mut labels = buffer::from_fn(attributes.rows, |_| -1);
            let create_source = || SparseSource::new(index, &points, attributes);
            update_in_parallel(
                &mut labels,
                ProgressShare::WHOLE_JOB,
                create_source,
                |source, row, label| {
                    if !is_missing[row] && attributes.group(row) != NO_GROUP {
                        *label = label_row(source, row)?;
                    }
                    Ok(())
                },
            )?;
            Ok(labels)
        })
    }
}

/// A self-join for a sequential algorithm. It runs the first pass of upcoming queries on all
/// threads, and the second pass on demand, when it can skip irrelevant rows.
pub struct PrefetchingSparseSource<'a> {
    workers: Vec<SparseSource<'a>>,
    cache: PrefetchCache,
    batch_size: usize,
    max_batch_size: usize,
    /// The number of cached neighbors that were discarded since the last batch.
    discarded_count: usize,
}

impl<'a> PrefetchingSparseSource<'a> {
    pub fn new(index: &'a InvertedIndex) -> Self {
        let row_count = index.rows.row_count();
        Self {
            workers: (0..parallel::get_thread_count())
                .map(|_| SparseSource::for_self_join(index))
                .collect(),
            cache: PrefetchCache::new(row_count),
            batch_size: parallel::get_thread_count(),
            discarded_count: 0,
            // Selecting a batch may scan all rows, so the number of batches must not grow with them.
            max_batch_size: (row_count / 128).max(256),
        }
    }

    /// Release what was prefetched for `row`, which was announced as upcoming but is not queried.
    pub fn skip_query(&mut self, row: usize) {
        self.discarded_count += self.cache.take(row).len();
        if self.discarded_count > MAX_DISCARDED_PER_QUERY * self.batch_size {
            self.batch_size = self.workers.len();
        }
    }

    /// Cache the first pass for a prefix of `batch`, as long as the lists are short enough.
    fn prefetch_batch(&mut self, batch: &[usize], max_distance: f64, needs_exact_distances: bool) {
        let (next_index, neighbor_count) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let results = parallel::map(&mut self.workers, |worker| {
            let mut lists = Vec::new();
            while neighbor_count.load(Relaxed) < PrefetchCache::CAPACITY / 8
                && let Some(&row) = batch.get(next_index.fetch_add(1, Relaxed))
            {
                executor::check_cancelled();
                let mut list =
                    NeighborList { neighbors: Vec::new(), max_distance, needs_exact_distances };
                if let Some(query) = worker.prepare_query(row) {
                    worker.visit_overlapping(&query, &mut list);
                }
                neighbor_count.fetch_add(list.neighbors.len(), Relaxed);
                lists.push((row, list.neighbors));
            }
            lists
        });
        results
            .into_iter()
            .flatten()
            .for_each(|(row, neighbors)| self.cache.insert(row, neighbors));
    }
}

impl NeighborSource for PrefetchingSparseSource<'_> {
    fn visit_neighbors(
        &mut self,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
        collector: &mut dyn NeighborCollector,
    ) -> Result<()> {
        let batch = self.cache.select_batch(row, upcoming, self.batch_size);
        if !batch.is_empty() {
            (self.batch_size, self.discarded_count) =
                (self.max_batch_size.min(2 * self.batch_size), 0);
            self.prefetch_batch(
                &batch,
                collector.get_max_distance(),
                collector.needs_exact_distances(),
            );
        }
        collector.push_neighbors(&self.cache.take(row));
        if let Some(query) = self.workers[0].prepare_query(row) {
            query.visit_non_overlapping(collector);
        }
        Ok(())
    }
}
