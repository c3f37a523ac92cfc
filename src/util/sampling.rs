//! Deterministic samples and their statistics.

/// Up to `max_count` indices below `len`, ascending and spread over the range with no period.
pub fn sample_indices(
    len: usize,
    max_count: usize,
) -> impl ExactSizeIterator<Item = usize> + Clone {
    let count = len.min(max_count);
    let stride = ((len as u64) << 32) / count.max(1) as u64; // in units of 2^-32
    (0..count).map(move |i| {
        let jitter = ((i + len) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        (((i as u64 * stride) >> 32) + ((jitter * (stride >> 32)) >> 32)) as usize
    })
}

/// `count` indices below `len` that behave like independent draws, even if rows are sorted.
pub fn sample_with_replacement(len: usize, count: usize) -> impl Iterator<Item = usize> {
    let draw_next =
        |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let states = std::iter::successors(Some(0x9E37_79B9_7F4A_7C15), draw_next);
    states.take(count).map(move |state| (((state >> 32) * len as u64) >> 32) as usize)
}

/// The upper median of one or more values.
pub fn find_median(values: impl Iterator<Item = f64>) -> f64 {
    find_quantile(values, 0.5)
}

/// The one of one or more values that has `share` of them before it.
pub fn find_quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let index = ((values.len() as f64 * share) as usize).min(values.len() - 1);
    *values.select_nth_unstable_by(index, f64::total_cmp).1
}
