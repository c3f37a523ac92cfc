//! Exact sums of row weights, and selection by cumulative weight.

use std::cmp::Ordering;

use crate::runtime::{buffer, executor};
use crate::util::exact_sum::ExactSum;

/// Row weights. The weight of a row that represents several equal rows is a list of terms, so that
/// sums stay exact.
#[derive(Clone, Copy)]
pub struct WeightTable<'a> {
    /// `None` if every weight is 1.
    terms: Option<&'a [f64]>,
    /// The range of each row in `terms`, or `None` if each row has one term.
    offsets: Option<&'a [usize]>,
}

impl<'a> WeightTable<'a> {
    pub fn new(weights: Option<&'a [f64]>) -> Self {
        Self { terms: weights, offsets: None }
    }

    pub fn is_unweighted(self) -> bool {
        self.terms.is_none()
    }

    /// The terms of a row have the sign of its weight.
    pub fn has_negative_weight(self) -> bool {
        self.terms.unwrap_or_default().iter().any(|&term| term < 0.0)
    }

    /// Partition `items` around the first in the order of `compare` at which their cumulative weight
    /// reaches `min_weight`, and return its index. `None` if the total weight is less.
    #[inline]
    pub fn select_kth<T>(
        self,
        items: &mut [T],
        min_weight: u64,
        compare: impl Fn(&T, &T) -> Ordering,
        get_row: impl Fn(&T) -> u32,
    ) -> Option<usize> {
        debug_assert!(min_weight > 0);
        if self.is_unweighted() {
            let index =
                usize::try_from(min_weight - 1).ok().filter(|&index| index < items.len())?;
            items.select_nth_unstable_by(index, compare);
            return Some(index);
        }
        items.sort_unstable_by(compare);
        let mut sum = WeightSum::new(self);
        items.iter().position(|item| {
            sum.add_row(get_row(item) as usize);
            sum.get_value() >= min_weight as f64
        })
    }
}

/// The arrays of a [`WeightTable`].
#[derive(Default)]
pub struct OwnedWeights {
    terms: Option<Vec<f64>>,
    offsets: Option<Vec<usize>>,
}

impl OwnedWeights {
    pub fn copy_from(weights: Option<&[f64]>) -> Self {
        Self { terms: weights.map(buffer::copy), offsets: None }
    }

    /// The exact total of `weights` over each of `sets`.
    pub fn sum_sets<'a>(
        weights: Option<&[f64]>,
        sets: impl ExactSizeIterator<Item = &'a [u32]> + Clone,
    ) -> Self {
        if weights.is_none() && sets.clone().all(|set| set.len() == 1) {
            return Self::default();
        }
        let (mut terms, mut offsets) = (Vec::new(), buffer::collect(sets.len() + 1, [0]));
        for set in sets {
            executor::check_cancelled();
            let sum: ExactSum = match weights {
                Some(weights) => set.iter().map(|&row| weights[row as usize]).collect(),
                None => std::iter::once(set.len() as f64).collect(),
            };
            sum.into_terms().into_iter().for_each(|term| buffer::push(&mut terms, term));
            offsets.push(terms.len());
        }
        Self { terms: Some(terms), offsets: Some(offsets) }
    }

    pub fn as_table(&self) -> WeightTable<'_> {
        WeightTable { terms: self.terms.as_deref(), offsets: self.offsets.as_deref() }
    }
}

/// The exact total weight of some rows.
pub struct WeightSum<'a> {
    weights: WeightTable<'a>,
    row_count: usize,
    sum: ExactSum,
}

impl<'a> WeightSum<'a> {
    pub fn new(weights: WeightTable<'a>) -> Self {
        Self { weights, row_count: 0, sum: ExactSum::default() }
    }

    #[inline]
    pub fn add_row(&mut self, row: usize) {
        match (self.weights.terms, self.weights.offsets) {
            (None, _) => self.row_count += 1,
            (Some(weights), None) => self.sum.add(weights[row]),
            (Some(terms), Some(offsets)) => {
                terms[offsets[row]..offsets[row + 1]].iter().for_each(|&term| self.sum.add(term));
            }
        }
    }

    /// The total, correctly rounded.
    #[inline]
    pub fn get_value(&self) -> f64 {
        if self.weights.is_unweighted() { self.row_count as f64 } else { self.sum.value() }
    }
}
