//! The driver of [`SearchStrategy::Exhaustive`](crate::index::config::SearchStrategy): a scan of a
//! triangle or a rectangle of pairs, in blocks that stay in the cache.
//!
//! Each pair passes a cascade of bounds, and only the survivors of one reach the next: boxes around
//! blocks and tiles, the `i8` prefixes, and the whole rows in `i16`. A [`PairVisitor`] gets the rest.

#![allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]

mod block;
#[cfg(test)]
mod bound_tests;
mod byte_product;
mod cascade;
mod prefix_filter;
mod prefix_length;
mod refiner;
mod schedule;
mod visitor;

use std::sync::Mutex;

use self::cascade::Cascade;
use self::schedule::{Cursor, Schedule};
pub use self::visitor::{BoundedPair, PairVisitor, Role};
use super::Search;
use crate::runtime::executor::check_cancelled;
use crate::runtime::parallel::{self, lock};
use crate::runtime::progress::ProgressShare;

/// A scan that can pause. Points are given by sorted index, in ascending order.
pub struct PairScan<'a> {
    search: &'a Search<'a>,
    schedule: Schedule<'a>,
    cursor: Mutex<Cursor>,
    progress: ProgressShare,
}

impl<'a> PairScan<'a> {
    /// Each pair of distinct `points` of a self-join, once.
    pub fn triangle(search: &'a Search, points: &'a [u32], progress: ProgressShare) -> Self {
        debug_assert!(search.is_self_join());
        let schedule = Schedule::triangle(search, points);
        Self { search, schedule, cursor: Mutex::default(), progress }
    }

    /// Each of `queries` with each of `references`.
    pub fn rectangle(
        search: &'a Search,
        queries: &'a [u32],
        references: &'a [u32],
        progress: ProgressShare,
    ) -> Self {
        let schedule = Schedule::rectangle(search, queries, references);
        Self { search, schedule, cursor: Mutex::default(), progress }
    }

    /// Scan until the end, or until `visitor` is full. Another call continues from there.
    pub fn run(&self, visitor: &dyn PairVisitor) {
        let take_task = || self.schedule.take_task(&mut lock(&self.cursor));
        parallel::for_each(0..parallel::get_thread_count(), |_| {
            let mut cascade = Cascade::new(self.search, visitor, self.schedule.is_triangle);
            while !visitor.is_full()
                && let Some((queries, references)) = take_task()
            {
                check_cancelled();
                cascade.compare_blocks(queries, references);
                self.progress.scale(1.0 / self.schedule.task_count as f64).finish();
            }
        });
    }
}
