//! Correctly rounded summation, whose result is independent of the order of the terms.

use crate::runtime::buffer;

/// An exact sum of `f64` values, stored as non-overlapping partial sums (Shewchuk, 1997).
#[derive(Default)]
pub struct ExactSum {
    /// In ascending order of magnitude.
    partials: Vec<f64>,
}

impl ExactSum {
    pub fn add(&mut self, mut value: f64) {
        self.partials.retain_mut(|partial| {
            (value, *partial) = two_sum(value, *partial);
            *partial != 0.0
        });
        if value != 0.0 {
            self.partials.push(value);
        }
    }

    pub fn include(&mut self, other: &Self) {
        other.partials.iter().for_each(|&partial| self.add(partial));
    }

    /// One or more doubles that add up to the sum exactly, none of the opposite sign.
    pub fn into_terms(mut self) -> Vec<f64> {
        let mut terms = Vec::new();
        loop {
            let mut term = self.value();
            self.add(-term);
            if self.value() != 0.0 && (self.value() < 0.0) != (term < 0.0) {
                let toward_zero = f64::from_bits(term.to_bits() - 1);
                self.add(term - toward_zero);
                term = toward_zero;
            }
            terms.push(term);
            if self.value() == 0.0 {
                return terms;
            }
        }
    }

    /// The nearest `f64`, with ties to even, as from Python's `math.fsum`.
    pub fn value(&self) -> f64 {
        let mut partials = self.partials.iter().rev();
        let (mut total, mut error) = (0.0, 0.0);
        while error == 0.0 {
            let Some(&partial) = partials.next() else { return total };
            (total, error) = two_sum(total, partial);
        }
        // If the last addition rounded a tie, the sign of the next partial decides the direction.
        let opposite_rounding = total + 2.0 * error;
        let was_tie = opposite_rounding - total == 2.0 * error;
        let is_past_tie = partials.next().is_some_and(|&next| (next > 0.0) == (error > 0.0));
        if was_tie && is_past_tie { opposite_rounding } else { total }
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut sum = Self::default();
        values.into_iter().for_each(|value| sum.add(value));
        sum
    }
}

/// Split `values` into arrays whose element-wise sum is exactly `values`, and within each of which
/// any subset sums without rounding (the extraction step of Rump, Ogita and Oishi, 2008). Whole
/// numbers usually need one band, and fractions of similar magnitude two.
pub fn split_into_bands(values: &[f64]) -> impl Iterator<Item = Vec<f64>> {
    let mut remainders = buffer::copy(values);
    std::iter::from_fn(move || {
        let total: f64 = remainders.iter().map(|remainder| remainder.abs()).sum();
        // Adding this power of two rounds a value to a grid on which every partial sum lies.
        let pivot = 4.0 * f64::from_bits(total.to_bits() & f64::INFINITY.to_bits());
        (total > 0.0).then(|| {
            buffer::collect_exact(remainders.iter_mut().map(|remainder| {
                let rounded = (pivot + *remainder) - pivot;
                *remainder -= rounded;
                rounded
            }))
        })
    })
}

/// The rounded sum and its rounding error.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let rounded_b = sum - a;
    (sum, (a - (sum - rounded_b)) + (b - rounded_b))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum_exactly(values: &[f64]) -> f64 {
        values.iter().copied().collect::<ExactSum>().value()
    }

    #[test]
    fn bands_preserve_the_values_and_sum_without_rounding() {
        let values = [0.1, 0.7, 1e290, 3.0, 1e17, 5e-324, 1e-310, -0.3, 0.0, 1.0 / 3.0];
        let bands: Vec<_> = split_into_bands(&values).collect();
        for (index, &value) in values.iter().enumerate() {
            assert_eq!(bands.iter().map(|band| band[index]).collect::<ExactSum>().value(), value);
        }
        for band in bands {
            let mut error: ExactSum = band.iter().copied().collect();
            error.add(-band.iter().sum::<f64>());
            assert_eq!(error.value(), 0.0);
        }
    }

    #[test]
    fn terms_are_exact_and_keep_the_sign() {
        for values in [&[0.1; 10][..], &[1.0, 1e-30, 1e-200], &[-0.7, -0.1, -1e-40], &[1.0, -1.0]] {
            let terms = values.iter().copied().collect::<ExactSum>().into_terms();
            let negated = terms.iter().map(|term| -term);
            assert_eq!(values.iter().copied().chain(negated).collect::<ExactSum>().value(), 0.0);
            assert!(terms.iter().all(|term| term * values[0] >= 0.0), "{terms:?}");
        }
    }

    #[test]
    fn sum_is_correctly_rounded() {
        let half_ulp = f64::EPSILON / 2.0;
        assert_eq!(sum_exactly(&[]), 0.0);
        assert_eq!(sum_exactly(&[0.1; 10]), 1.0);
        assert_eq!(sum_exactly(&[1e100, 3.0, -1e100]), 3.0);
        assert_eq!(sum_exactly(&[1.0, half_ulp]), 1.0);
        assert_eq!(sum_exactly(&[1.0, half_ulp, 1e-200]), 1.0 + f64::EPSILON);
        assert_eq!(sum_exactly(&[1.0, -half_ulp / 2.0, -1e-200]), 1.0 - half_ulp);
    }
}
