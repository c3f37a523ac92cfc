//! Data parallelism inside a job. Outside a pool, tasks run sequentially on the calling thread, so
//! rayon's global pool, which would hang in a forked child, is never started.
//!
//! Tasks reach rayon as trait objects. A copy of its scheduler for each closure would be a third of
//! the binary.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use super::executor::{check_cancelled, is_parallelism_forced, is_worker};
use super::fallible;

/// Values per task: a pass over them takes tens of microseconds, and they fit in the L2 cache.
pub const CHUNK: usize = 1 << 15;
/// A prime, so that task boundaries fall inside tiles and vectors.
const FORCED_CHUNK_LEN: usize = 13;

/// [`CHUNK`], unless a test forces parallelism.
pub fn get_chunk_len() -> usize {
    if is_parallelism_forced() { FORCED_CHUNK_LEN } else { CHUNK }
}

/// The result of each task, in task order.
pub fn map<T: Send, R: Send>(
    tasks: impl IntoIterator<Item = T>,
    run: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    // There can be a task for each row, so these allocations may fail.
    let tasks = tasks.into_iter();
    if !is_worker() {
        return fallible::collect_all(tasks.map(run));
    }
    let slots = fallible::collect_all(tasks.map(|task| Mutex::new((Some(task), None))));
    run_each_index(slots.len(), &|index| {
        let (task, result) = &mut *lock(&slots[index]);
        *result = task.take().map(&run);
    });
    fallible::collect_exact(
        slots.iter().map(|slot| lock(slot).1.take().expect("every task has run")),
    )
}

fn run_each_index(len: usize, run: &(dyn Fn(usize) + Sync)) {
    let max_batch_len = len / (256 * get_thread_count()) + 1;
    (0..len).into_par_iter().with_max_len(max_batch_len).for_each(|index| {
        check_cancelled();
        run(index);
    });
}

/// A lock is poisoned only while the job unwinds, and its result is then discarded.
#[inline(always)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Run every task.
pub fn for_each<T: Send>(tasks: impl IntoIterator<Item = T>, run: impl Fn(T) + Sync) {
    map(tasks, run);
}

/// Visit `values` in chunks of whole rows of `width` values, each with its range of row indices.
pub fn for_each_row_chunk<T: Send>(
    values: &mut [T],
    width: usize,
    run: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    debug_assert!(values.len().is_multiple_of(width));
    let chunk_rows = get_chunk_len().div_ceil(width);
    for_each(values.chunks_mut(chunk_rows * width).enumerate(), |(chunk_index, chunk)| {
        run(chunk_index * chunk_rows..chunk_index * chunk_rows + chunk.len() / width, chunk);
    });
}

/// Run `left` and `right`, in parallel if `is_large`.
pub fn join(is_large: bool, left: impl FnOnce() + Send, right: impl FnOnce() + Send) {
    if (is_large && is_worker()) || is_parallelism_forced() {
        let (mut left, mut right) = (Some(left), Some(right));
        join_in_pool(&mut || left.take().map(|run| run()), &mut || right.take().map(|run| run()));
    } else {
        left();
        right();
    }
}

type JoinTask<'a> = &'a mut (dyn FnMut() -> Option<()> + Send);

fn join_in_pool(left: JoinTask, right: JoinTask) {
    check_cancelled();
    rayon::join(left, right);
}

/// The thread count of the current job.
pub fn get_thread_count() -> usize {
    if is_worker() { rayon::current_num_threads() } else { 1 }
}

/// `0..len` in steps of `step`.
pub fn ranges(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// Split `values` into consecutive subslices of the given `lengths`.
pub fn split_by_lengths<T>(
    mut values: &mut [T],
    lengths: impl IntoIterator<Item = usize>,
) -> impl Iterator<Item = &mut [T]> {
    lengths.into_iter().map(move |len| {
        let subslice;
        (subslice, values) = std::mem::take(&mut values).split_at_mut(len);
        subslice
    })
}

/// An unstable parallel sort that, unlike rayon's, can be cancelled and runs outside a pool.
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], get_key: impl Fn(&T) -> K + Copy + Send) {
    if items.len() <= 8 * get_chunk_len() {
        return items.sort_unstable_by_key(get_key);
    }
    let (low, _, high) = items.select_nth_unstable_by_key(items.len() / 2, get_key);
    join(true, move || sort_by_key(low, get_key), move || sort_by_key(high, get_key));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Runner;

    #[test]
    fn small_job_is_split_among_workers_only_if_parallelism_is_forced() {
        let describe_tasks = |is_forced| {
            Runner::default().jobs(2).force_parallelism(is_forced).run(100, || {
                let tasks = Mutex::new(Vec::new());
                for_each_row_chunk(&mut [0; 100], 1, |_, _| lock(&tasks).push(is_worker()));
                Ok(lock(&tasks).clone())
            })
        };
        assert_eq!(describe_tasks(true), Ok(vec![true; 8]));
        assert_eq!(describe_tasks(false), Ok(vec![false]));
    }
}
