//! Estimates of what each kind of storage would cost, from the pairs of a sample of centered rows.

use ndarray::ArrayView2;

use super::storage::quantized::{COLUMNS_PER_WORD, Quantizer};
use crate::runtime::{parallel, simd::vectorized};
use crate::util::mask::LANES;
use crate::util::sampling::find_median;

/// For each pair of `rows`, their distance on the first `axis_count` axes and the sum of their
/// last values, which are error bounds.
fn measure_pairs<'a>(rows: impl Iterator<Item = &'a [f32]>, axis_count: usize) -> Vec<(f32, f32)> {
    let rows: Vec<&[f32]> = rows.collect();
    let mut pairs = Vec::with_capacity(rows.len() * rows.len() / 2);
    vectorized!(_ => for (index, a) in rows.iter().enumerate() {
        for b in &rows[..index] {
            let differences = a[..axis_count].iter().zip(*b).map(|(a, b)| a - b);
            let square = differences.fold(0.0, |sum: f32, x| sum.algebraic_add(x * x));
            pairs.push((square.sqrt(), a[a.len() - 1] + b[b.len() - 1]));
        }
    });
    pairs
}

fn iter_rows(matrix: ArrayView2<'_, f32>) -> impl Iterator<Item = &[f32]> {
    matrix.into_outer_iter().filter_map(|row| row.to_slice())
}

/// A rough estimate of the distance between nearest neighbors.
pub fn estimate_spacing(centered: ArrayView2<f32>) -> f32 {
    let rows = iter_rows(centered).step_by(centered.nrows().div_ceil(31));
    let distances = measure_pairs(rows, centered.ncols() - 1).into_iter().map(|pair| pair.0.into());
    (find_median(distances.chain([0.0])) / 100.0) as f32
}

/// Whether rounding to `f32` leaves many pairs undecided that are clearly not neighbors.
pub fn is_f32_too_coarse(centered: ArrayView2<f32>, radius: f32) -> bool {
    let axis_count = centered.ncols() - 1;
    let coarse_rows = iter_rows(centered).filter(|row| 2.0 * row[axis_count] > radius / 16.0);
    let pairs = measure_pairs(coarse_rows.take(64), axis_count);
    // A tiny radius does no harm unless rows are within a few error bounds of each other.
    pairs.iter().filter(|&&(distance, error_bound)| distance < 16.0 * error_bound).count() > 1
}

/// A quantizer, if `i8` products and the pairs that they leave undecided cost less than `f32` sums,
/// and whether boxes around the `projected` rows are worth testing.
pub fn plan_quantization(
    centered: ArrayView2<f32>,
    projected: ArrayView2<f32>,
    radius: Option<f32>,
) -> Option<(Quantizer, bool)> {
    let mut quantizer = Quantizer::new(centered);
    let mut rows = quantizer.bound_errors(centered);
    let pairs = measure_pairs(iter_rows(rows.view()), centered.ncols() - 1);
    // The nearest neighbors in the full data are no farther apart than those in the sample.
    let max_radius = radius.unwrap_or_else(|| {
        let mut distances: Vec<f32> = pairs.iter().map(|pair| pair.0).collect();
        *distances.select_nth_unstable_by(3, f32::total_cmp).1
    });
    let undecided_count = pairs.iter().filter(|pair| (pair.0 - max_radius).abs() <= pair.1).count();
    // A box reaches about twice as far as a point.
    let projected_pairs = measure_pairs(iter_rows(projected), 8);
    let unpruned_count = projected_pairs.iter().filter(|pair| pair.0 <= 2.0 * max_radius).count();
    // At a radius near the rounding error, `f32` sums end after a few axes.
    let typical_error = find_median(pairs.iter().map(|pair| pair.1.into())) as f32;
    if 4.0 * typical_error >= max_radius || 10 * undecided_count > unpruned_count {
        return None;
    }
    if let Some(radius) = radius {
        quantizer.dominant_columns.iter().for_each(|&column| rows.column_mut(column).fill(0.0));
        quantizer.prefix_word_count = choose_prefix_word_count(rows.view(), radius);
    }
    Some((quantizer, 10 * unpruned_count < 9 * pairs.len()))
}

/// After how many words of a row a test of the partial distances saves the most time, or 0.
fn choose_prefix_word_count(rows: ArrayView2<f32>, radius: f32) -> usize {
    /// The cost of the test, in words.
    const TEST_COST: f64 = 5.0;
    const STEP_COUNT: usize = 8;
    let word_count = (rows.ncols() - 1) / COLUMNS_PER_WORD;
    let step = word_count.div_ceil(STEP_COUNT);
    let prefix_lens = (step..word_count).step_by(step).take_while(|&len| 4 * len <= 3 * word_count);
    let costs = parallel::map(prefix_lens, |prefix_len| {
        let pairs = measure_pairs(iter_rows(rows), prefix_len * COLUMNS_PER_WORD);
        let passing_count = pairs.iter().filter(|pair| pair.0 <= radius + pair.1).count();
        let pair_share = (passing_count as f64 + 0.5) / pairs.len() as f64;
        let tile_share = 1.0 - (1.0 - pair_share).max(0.0).powi((LANES * LANES) as i32);
        (prefix_len as f64 + TEST_COST + tile_share * (word_count - prefix_len) as f64, prefix_len)
    });
    let useful = costs.into_iter().filter(|&(cost, _)| cost < 0.9 * word_count as f64);
    useful.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, prefix_len)| prefix_len)
}
