//! The time of each row, and the window within which two rows can be neighbors.

use std::ops::RangeInclusive;

use crate::{Error, Result};

/// One time for each row, and the largest difference `eps_time` between the times of neighbors.
#[derive(Clone, Copy, Debug)]
pub struct Times<'a> {
    /// Integers, or the bits of doubles.
    pub(crate) bits: &'a [i64],
    pub(crate) window: TimeWindow,
}

/// `eps_time`, in the type of the times. It compares *keys*: integers in the order of the times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeWindow {
    Integer(u64),
    Float(f64),
}

impl<'a> Times<'a> {
    /// Integer times, which are compared exactly.
    #[must_use]
    pub fn from_integers(times: &'a [i64], eps_time: u64) -> Self {
        Self { bits: times, window: TimeWindow::Integer(eps_time) }
    }

    /// Floating-point times, whose differences are rounded to `f64`.
    ///
    /// # Errors
    /// If `eps_time` is negative or NaN.
    pub fn from_floats(times: &'a [f64], eps_time: f64) -> Result<Self> {
        if eps_time.is_nan() || eps_time < 0.0 {
            return Err(Error::Parameter {
                name: "eps_time",
                expected: "at least 0",
                value: eps_time,
            });
        }
        Ok(Self { bits: bytemuck::cast_slice(times), window: TimeWindow::Float(eps_time) })
    }

    #[inline(always)]
    pub(crate) fn get_key(&self, row: usize) -> i64 {
        match self.window {
            TimeWindow::Integer(_) => self.bits[row],
            // Adding 0 gives -0 the key of 0.
            TimeWindow::Float(_) => encode_time(f64::from_bits(self.bits[row] as u64) + 0.0),
        }
    }

    pub(crate) fn is_finite(&self, row: usize) -> bool {
        matches!(self.window, TimeWindow::Integer(_)) || decode_key(self.get_key(row)).is_finite()
    }
}

impl TimeWindow {
    /// The window of the same type that holds only equal times.
    pub fn shrink_to_zero(self) -> Self {
        match self {
            Self::Integer(_) => Self::Integer(0),
            Self::Float(_) => Self::Float(0.0),
        }
    }

    /// The keys of exactly the times that are within the window of `key`.
    #[inline(always)]
    pub fn find_key_range(self, key: i64) -> RangeInclusive<i64> {
        match self {
            Self::Integer(window) => {
                key.saturating_sub_unsigned(window)..=key.saturating_add_unsigned(window)
            }
            // The complement of a key is that of the negated time.
            Self::Float(window) => {
                !find_last_float_key(!key, window)..=find_last_float_key(key, window)
            }
        }
    }
}

/// Maps the bits of a double to its key, and back.
#[inline(always)]
fn flip_negative_bits(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

#[inline(always)]
fn encode_time(time: f64) -> i64 {
    flip_negative_bits(time.to_bits() as i64)
}

#[inline(always)]
fn decode_key(key: i64) -> f64 {
    f64::from_bits(flip_negative_bits(key) as u64)
}

/// The key of the latest time whose rounded difference from that of `key` is at most `window`.
#[inline(always)]
fn find_last_float_key(key: i64, window: f64) -> i64 {
    let time = decode_key(key);
    let count_within = |key: i64| i64::from(decode_key(key) - time <= window);
    // The rounded sum is nearly always within one step, except after cancellation.
    let guess = encode_time(time + window).max(key);
    if count_within(guess - 1) > count_within(guess + 2) {
        return guess - 1 + count_within(guess) + count_within(guess + 1);
    }
    bisect_last_float_key(key, window)
}

#[cold]
fn bisect_last_float_key(key: i64, window: f64) -> i64 {
    let is_within = |other: i64| decode_key(other) - decode_key(key) <= window;
    let (mut within, mut beyond) = (key, encode_time(f64::INFINITY) + 1);
    // A difference rounds to `window` up to half a step above it, which locates the end to within
    // a few steps of its own.
    let guess = encode_time(decode_key(key) + window + (window.next_up() - window) / 2.0);
    if (key + 4..beyond - 4).contains(&guess) && is_within(guess - 4) && !is_within(guess + 4) {
        (within, beyond) = (guess - 4, guess + 4);
    }
    while within + 1 < beyond {
        let middle = within.midpoint(beyond);
        (within, beyond) =
            std::hint::select_unpredictable(is_within(middle), (middle, beyond), (within, middle));
    }
    within
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn float_key_range_ends_exactly_at_the_window() -> Result<()> {
        let times =
            [0.0, -0.0, 0.1, 0.3, -0.3, 1.0, -1.0 + 1e-12, 1.7e9, 5e-324, f64::MAX, f64::MIN];
        for eps_time in [0.0, 1e-300, 0.1, 0.3, 1.0, 1e300, f64::INFINITY] {
            let keys = Times::from_floats(&times, eps_time)?;
            for (row, time) in times.into_iter().enumerate() {
                let (first, last) = keys.window.find_key_range(keys.get_key(row)).into_inner();
                let is_within = |key| (decode_key(key) - time).abs() <= eps_time;
                assert_eq!(
                    [first - 1, first, last, last + 1].map(is_within),
                    [false, true, true, false],
                    "{time}, {eps_time}"
                );
            }
        }
        Ok(())
    }
}
