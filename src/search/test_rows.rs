//! Rows that strain error bounds.

use std::sync::Mutex;

use crate::Result;

pub const ROW_COUNT: usize = 96;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Uniform,
    LargeOffset,
    HeavyTails,
    DominantColumn,
    TightClusters,
    FarOutliers,
    Sentinels,
    /// Opposite rows whose rounding errors all point along their difference: the worst case.
    AlignedErrors,
    /// One column sets the scale of half the rows, whose other columns then round coarsely.
    HugeColumn,
    /// Prefixes can hold these rows without rounding.
    Lattice,
}

pub const SHAPES: [Shape; 10] = [
    Shape::Uniform,
    Shape::LargeOffset,
    Shape::HeavyTails,
    Shape::DominantColumn,
    Shape::TightClusters,
    Shape::FarOutliers,
    Shape::Sentinels,
    Shape::AlignedErrors,
    Shape::HugeColumn,
    Shape::Lattice,
];

/// Run `test` at each SIMD level, with its index. Other tests may run meanwhile, since no result depends on it.
pub fn for_each_simd_level(test: impl Fn(usize) -> Result<()>) -> Result<()> {
    static LEVEL_LOCK: Mutex<()> = Mutex::new(());
    let _guard = LEVEL_LOCK.lock();
    crate::list_simd_levels().into_iter().rev().enumerate().try_for_each(|(index, level)| {
        assert!(crate::set_simd_level(level));
        test(index)
    })
}

pub fn generate_rows(shape: Shape, column_count: usize) -> Vec<f64> {
    let draw = |seed: usize| {
        let hash = (seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((hash ^ hash >> 31).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 11) as f64 / 2f64.powi(52) - 1.0
    };
    let get_value = |row: usize, column: usize| {
        let noise = draw(row * column_count + column);
        let sign = if row.is_multiple_of(2) { 1.0 } else { -1.0 };
        match shape {
            Shape::LargeOffset => 1.7e9 + noise,
            Shape::HeavyTails => noise.recip(),
            Shape::DominantColumn if column == 1 => 40.0 * noise,
            Shape::TightClusters => draw(row % 3 * column_count + column) + 0.02 * noise,
            Shape::FarOutliers if row == 7 || row == 50 => 1e30 * noise,
            Shape::Sentinels if row % 8 == 3 && column == 1 => i32::MIN.into(),
            Shape::AlignedErrors if row % 8 > 1 => 0.0,
            Shape::AlignedErrors if column == 0 => sign,
            Shape::AlignedErrors => sign * ((noise.abs() * 100.0).floor() + 0.499) / 32767.0,
            Shape::HugeColumn if column == column_count - 1 => 1e4 * sign,
            Shape::Lattice if column < 16 => 0.0,
            Shape::Lattice => (0.6 * noise).round(),
            _ => noise,
        }
    };
    (0..ROW_COUNT * column_count).map(|i| get_value(i / column_count, i % column_count)).collect()
}
