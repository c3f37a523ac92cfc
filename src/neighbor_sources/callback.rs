//! A neighbor source whose distances come from a callback, in blocks of rows or pair by pair.

use super::interface::{NeighborCollector, NeighborSource, Neighbour, PrefetchCache};
use crate::data::attributes::{NeighborScope, RowAttributes};
use crate::runtime::buffer;
use crate::{Error, Real, Result};

/// How many distances one [`DistanceRequest`] covers.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Batching {
    /// From up to this many query rows to all reference rows. No row is requested twice in a pass.
    Blocks(usize),
    /// From one query row to the reference rows that can change the result.
    Pairs,
}

/// The distance from a query row to the reference row of the same index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Diagonal {
    /// The queries are new rows, so equal indices have no meaning.
    Absent,
    /// The submitted distance, or 0 if a sparse block omits it.
    Submitted,
    /// 0, whatever is submitted.
    Zero,
}

/// The distances that a callback must compute and submit. NaN is within no `eps`, and `f32`
/// distances are compared with `eps` in `f32`.
pub struct DistanceRequest<'a> {
    /// The query rows, ascending.
    pub rows: &'a [usize],
    /// The reference rows, or `None` for all.
    pub targets: Option<&'a [u32]>,
    /// The fraction of the queries that precede this request.
    pub fraction_done: f64,
    reference_count: usize,
    max_distance: f64,
    diagonal: Diagonal,
    neighbor_lists: Vec<Vec<Neighbour>>,
    is_f32: bool,
}

impl DistanceRequest<'_> {
    /// Submit a row-major matrix with a row for each query row and a column for each target.
    ///
    /// # Errors
    /// If `distances` has another length.
    pub fn submit_dense<T: Real>(&mut self, distances: &[T]) -> Result<()> {
        let width = self.targets.map_or(self.reference_count, <[u32]>::len);
        if distances.len() != self.rows.len() * width {
            return Err(self.create_block_error(self.rows[0]));
        }
        for (index, &row) in self.rows.iter().enumerate() {
            let distances = &distances[index * width..][..width];
            match self.targets {
                Some(targets) => {
                    let is_target = targets.contains(&(row as u32));
                    let is_zero = is_target && self.diagonal == Diagonal::Zero;
                    self.push_list(row, targets.iter().copied(), distances, is_zero);
                }
                None => self.push_list(row, 0.., distances, self.diagonal == Diagonal::Zero),
            }
        }
        Ok(())
    }

    /// Submit compressed sparse rows, in which no reference row occurs twice. An omitted pair is
    /// not a neighbor pair.
    ///
    /// # Errors
    /// If an offset or a column is out of range.
    pub fn submit_sparse<T: Real>(
        &mut self,
        offsets: &[i64],
        columns: &[u32],
        distances: &[T],
    ) -> Result<()> {
        for (index, &row) in self.rows.iter().enumerate() {
            let entries = offsets.get(index..index + 2).and_then(|bounds| {
                let range = bounds[0] as usize..bounds[1] as usize;
                columns.get(range.clone()).zip(distances.get(range))
            });
            let is_in_range = |&column: &u32| (column as usize) < self.reference_count;
            let (columns, distances) = entries
                .filter(|(columns, _)| columns.iter().all(is_in_range))
                .ok_or_else(|| self.create_block_error(row))?;
            let is_zero = match self.diagonal {
                Diagonal::Absent => false,
                Diagonal::Submitted => !columns.contains(&(row as u32)),
                Diagonal::Zero => true,
            };
            self.push_list(row, columns.iter().copied(), distances, is_zero);
        }
        Ok(())
    }

    fn push_list<T: Real>(
        &mut self,
        row: usize,
        columns: impl Iterator<Item = u32>,
        distances: &[T],
        has_zero_diagonal: bool,
    ) {
        let max_distance: f64 = T::from_f64(self.max_distance).into();
        let is_f32 = size_of::<T>() == size_of::<f32>();
        self.is_f32 = is_f32;
        let mut neighbors = Vec::new();
        if has_zero_diagonal {
            neighbors.push(Neighbour { row: row as u32, distance: 0.0 });
        }
        for (&distance, column) in distances.iter().zip(columns) {
            let distance: f64 = distance.into();
            if distance <= max_distance && !(has_zero_diagonal && column as usize == row) {
                let distance = if is_f32 { find_min_eps(distance as f32) } else { distance };
                buffer::push(&mut neighbors, Neighbour { row: column, distance });
            }
        }
        self.neighbor_lists.push(neighbors);
    }

    fn create_block_error(&self, row: usize) -> Error {
        Error::DistanceBlock {
            row,
            columns: self.targets.map_or(self.reference_count, <[u32]>::len),
        }
    }
}

/// The least `eps` that rounds to at least `distance`. Comparing it in `f64` is equivalent to
/// comparing `distance` in `f32`.
#[inline]
fn find_min_eps(distance: f32) -> f64 {
    if distance <= 0.0 {
        return distance.into();
    }
    let midpoint = f64::midpoint(distance.into(), distance.next_down().into());
    // A tie rounds to the even significand, so an odd one needs the next double.
    f64::from_bits(midpoint.to_bits() + u64::from(distance.to_bits() & 1))
}

/// Finds neighbors among the distances that a callback submits.
pub struct CallbackSource<'a, F> {
    callback: F,
    batching: Batching,
    diagonal: Diagonal,
    queries: RowAttributes<'a>,
    references: RowAttributes<'a>,
    visited_count: usize,
    pass_count: usize,
    has_f32_distances: bool,
    cache: Option<PrefetchCache>,
    /// The reference rows sorted by group and time, for [`Batching::Pairs`].
    rows_by_group: Option<Vec<u32>>,
}

impl<'a, F: FnMut(&mut DistanceRequest) -> Result<()>> CallbackSource<'a, F> {
    /// `callback` must submit distances to each request once. To cluster, pass the same attributes
    /// as `queries` and as `references`.
    pub fn new(
        callback: F,
        batching: Batching,
        diagonal: Diagonal,
        queries: RowAttributes<'a>,
        references: RowAttributes<'a>,
    ) -> Self {
        let (visited_count, cache, rows_by_group) = Default::default();
        Self {
            callback,
            batching,
            diagonal,
            queries,
            references,
            visited_count,
            pass_count: 1,
            has_f32_distances: false,
            cache,
            rows_by_group,
        }
    }

    fn request_lists(
        &mut self,
        rows: &[usize],
        targets: Option<&[u32]>,
        max_distance: f64,
    ) -> Result<Vec<Vec<Neighbour>>> {
        let mut request = DistanceRequest {
            rows,
            targets,
            fraction_done: self.visited_count as f64 / (self.pass_count * self.queries.rows) as f64,
            reference_count: self.references.rows,
            max_distance,
            diagonal: self.diagonal,
            neighbor_lists: Vec::new(),
            is_f32: false,
        };
        (self.callback)(&mut request)?;
        if request.neighbor_lists.len() != rows.len() {
            return Err(request.create_block_error(rows[0]));
        }
        self.has_f32_distances = request.is_f32;
        Ok(request.neighbor_lists)
    }

    fn visit_block(
        &mut self,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
        max_row_count: usize,
        collector: &mut dyn NeighborCollector,
    ) -> Result<()> {
        let mut cache = self.cache.take().unwrap_or_else(|| PrefetchCache::new(self.queries.rows));
        let mut batch = cache.select_batch(row, upcoming, max_row_count);
        if !batch.is_empty() {
            batch.sort_unstable();
            let lists = self.request_lists(&batch, None, collector.get_max_distance())?;
            batch.into_iter().zip(lists).for_each(|(row, list)| cache.insert(row, list));
        }
        collector.push_neighbors(&cache.take(row));
        self.cache = Some(cache);
        Ok(())
    }

    /// Request all unlabeled rows, then labeled rows in doubling batches while weight is missing.
    fn visit_pairs(&mut self, row: usize, collector: &mut dyn NeighborCollector) -> Result<()> {
        let (mut targets, mut labeled): (Vec<u32>, Vec<u32>) = self
            .find_rows_in_scope(&self.queries.get_scope(row))
            .iter()
            .filter(|&&other| collector.is_relevant(other as usize, f64::NEG_INFINITY))
            .partition(|&&other| collector.get_label(other as usize).is_none());
        // Rows of the query's own cluster are the most likely neighbors.
        let label = collector.get_label(row);
        labeled.sort_by_key(|&other| collector.get_label(other as usize) != label);
        let mut remaining = labeled.as_slice();
        let mut batch_size = (4.0 * collector.get_missing_weight().max(1.0)) as usize;
        loop {
            if !targets.is_empty() {
                let lists =
                    self.request_lists(&[row], Some(&targets), collector.get_max_distance())?;
                collector.push_neighbors(&lists[0]);
            }
            if remaining.is_empty() || collector.get_missing_weight() <= 0.0 {
                return Ok(());
            }
            let batch;
            (batch, remaining) = remaining.split_at(batch_size.min(remaining.len()));
            targets = batch.to_vec();
            batch_size = batch_size.saturating_mul(2);
        }
    }

    fn find_rows_in_scope(&mut self, scope: &NeighborScope) -> &[u32] {
        let references = self.references;
        let get_key =
            |&row: &u32| (references.group(row as usize), references.get_time_key(row as usize));
        let rows = self.rows_by_group.get_or_insert_with(|| {
            let included = references.iter_included_rows().map(|row| row as u32);
            let mut rows = buffer::collect(references.rows, included);
            rows.sort_unstable_by_key(|row| (get_key(row), *row));
            rows
        });
        let start =
            rows.partition_point(|row| get_key(row) < (scope.group, *scope.time_keys.start()));
        &rows[start
            ..rows.partition_point(|row| get_key(row) <= (scope.group, *scope.time_keys.end()))]
    }
}

impl<F: FnMut(&mut DistanceRequest) -> Result<()>> NeighborSource for CallbackSource<'_, F> {
    fn visit_neighbors(
        &mut self,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
        collector: &mut dyn NeighborCollector,
    ) -> Result<()> {
        match self.batching {
            Batching::Blocks(row_count) => self.visit_block(row, upcoming, row_count, collector)?,
            Batching::Pairs => self.visit_pairs(row, collector)?,
        }
        self.visited_count += 1;
        Ok(())
    }

    fn set_pass_count(&mut self, pass_count: usize) {
        self.pass_count = pass_count;
    }

    fn restore_distance(&self, min_eps: f64) -> f64 {
        if self.has_f32_distances { f64::from(min_eps as f32) } else { min_eps }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn min_eps_is_the_least_double_that_rounds_to_the_distance() {
        let edge_cases = [1, 2, 1f32.to_bits(), 1f32.to_bits() + 1, f32::MAX.to_bits()];
        for bits in (3..f32::MAX.to_bits()).step_by(99_991).chain(edge_cases) {
            let distance = f32::from_bits(bits);
            let eps = find_min_eps(distance);
            assert_eq!(eps as f32, distance);
            assert!((eps.next_down() as f32) < distance);
        }
    }
}
