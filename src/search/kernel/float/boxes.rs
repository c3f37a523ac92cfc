//! A tile of queries against a box.

use fearless_simd::prelude::*;

use super::{AXIS_BLOCK, FloatKernel, QueryColumn};
use crate::data::points::Real;
use crate::index::bvh::Node;
use crate::metric::norm::StaticNorm;

/// The number of independent partial sums for a box of many axes.
const CHAINS: usize = 4;
/// Those sums are compared with the thresholds after this many terms each.
const STEPS_PER_TEST: usize = 16;

impl<S: Simd, F: Real, N: StaticNorm, const D: usize, const PERIODIC: bool>
    FloatKernel<'_, S, F, N, D, PERIODIC>
{
    /// Each lane's reduced distance to the nearest or the farthest point of a box. Rounding is
    /// monotone, so the arithmetic used for pairs bounds its own result for any point of the box.
    #[inline(always)]
    pub(super) fn measure_box(&self, node: Node, farthest: bool) -> [F::Wide<S>; 2] {
        let (low, high) = self.get_corners(node);
        let columns = &self.query_columns[..low.len()];
        let (mut sums, mut start) = ([self.create_accumulator(); 2], 0);
        // The error bound of approximate coordinates holds in any order of summation.
        if !F::IS_EXACT && columns.len() >= AXIS_BLOCK {
            let mut chains = [self.create_accumulator(); CHAINS];
            let corners = low.as_chunks::<CHAINS>().0.iter().zip(high.as_chunks::<CHAINS>().0);
            let steps = columns.as_chunks::<CHAINS>().0.iter().zip(corners);
            for (step, (columns, (low, high))) in steps.enumerate() {
                // A partial sum beyond every outer threshold decides all tests.
                if step % STEPS_PER_TEST == STEPS_PER_TEST - 1 {
                    let partial = [Self::merge_chains(chains); 2];
                    if Self::find_within(&partial, self.load_lanes(&self.outer)).is_empty() {
                        return partial;
                    }
                }
                for i in 0..CHAINS {
                    let query = self.load_part(&columns[i].0, 0);
                    let offset = self.compute_offset(query, low[i], high[i], farthest);
                    chains[i] = N::NORM.fold_lanes(chains[i], offset);
                }
            }
            sums[0] = Self::merge_chains(chains);
            start = columns.len() / CHAINS * CHAINS;
        }
        for axis in start..columns.len() {
            let (QueryColumn(column), low, high) = (&columns[axis], low[axis], high[axis]);
            for (part, sum) in sums.iter_mut().enumerate().take(Self::PARTS) {
                let query = self.load_part(column, part);
                let opposite = self.compute_offset(query, low, high, !farthest);
                let offset = self.wrap_difference(
                    axis,
                    self.compute_offset(query, low, high, farthest),
                    opposite,
                );
                *sum = N::NORM.fold_lanes(*sum, offset);
            }
        }
        sums
    }

    #[inline(always)]
    fn merge_chains([a, b, c, d]: [F::Wide<S>; CHAINS]) -> F::Wide<S> {
        N::NORM.merge_lanes(N::NORM.merge_lanes(a, b), N::NORM.merge_lanes(c, d))
    }

    /// The difference between `query` and the nearest or the farthest value of an interval.
    #[inline(always)]
    fn compute_offset(&self, query: F::Wide<S>, low: F, high: F, farthest: bool) -> F::Wide<S> {
        if farthest {
            (query - low).max(-(query - high))
        } else {
            query - query.max(self.splat_lanes(low)[0]).min(self.splat_lanes(high)[0])
        }
    }
}
