//! Run-time selection of the SIMD instruction set.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::Level;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
use fearless_simd::Simd;

static BEST_LEVEL: LazyLock<Level> = LazyLock::new(detect_best_level);
/// The index of the active level in [`detect_levels`].
static LEVEL_INDEX: AtomicUsize = AtomicUsize::new(0);

/// The SIMD levels that this processor supports, fastest first: a subset of `"avx512"`, `"avx2"`,
/// `"sse4_2"`, `"neon"` and `"baseline"`.
#[must_use]
pub fn list_simd_levels() -> Vec<&'static str> {
    detect_levels().map(|(name, _)| name).collect()
}

/// Use the SIMD level `name` in the whole process. Returns `false`, and changes nothing, if `name`
/// is not in [`list_simd_levels`]. For tests and benchmarks: results do not depend on the level.
#[must_use]
pub fn set_simd_level(name: &str) -> bool {
    let index = detect_levels().position(|(supported_name, _)| supported_name == name);
    index.inspect(|&index| LEVEL_INDEX.store(index, Relaxed)).is_some()
}

/// The active SIMD level.
#[inline]
pub fn level() -> Level {
    match LEVEL_INDEX.load(Relaxed) {
        0 => *BEST_LEVEL,
        index => detect_levels().nth(index).map_or(Level::baseline(), |(_, level)| level),
    }
}

/// [`Level::new`], except that AVX-512 does not require XSAVES, which some hypervisors hide, or
/// RDSEED, which Linux hides on some Zen 5 processors.
fn detect_best_level() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has_features {
            ($($name:tt)*) => { $(std::arch::is_x86_feature_detected!($name))&&* };
        }
        if has_features!(
            "adx" "aes" "avx512bitalg" "avx512bw" "avx512cd" "avx512dq" "avx512f" "avx512ifma"
            "avx512vbmi" "avx512vbmi2" "avx512vl" "avx512vnni" "avx512vpopcntdq" "bmi1" "bmi2"
            "cmpxchg16b" "fma" "fxsr" "gfni" "lzcnt" "movbe" "pclmulqdq" "popcnt" "rdrand"
            "sha" "vaes" "vpclmulqdq" "xsave" "xsavec" "xsaveopt"
        ) {
            // SAFETY: these are all the features of the token except `xsaves` and `rdseed`.
            // Only their intrinsics generate their instructions, and the crate calls none of those.
            #[expect(unsafe_code, reason = "creates a SIMD token")]
            return unsafe { fearless_simd::Avx512::assume_supported() }.level();
        }
    }
    Level::new()
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn detect_levels() -> impl Iterator<Item = (&'static str, Level)> {
    let best = *BEST_LEVEL;
    let levels = [
        ("avx512", best.as_avx512().map(Simd::level)),
        ("avx2", best.as_avx2().map(Simd::level)),
        ("sse4_2", best.as_sse4_2().map(Simd::level)),
        ("baseline", Some(Level::baseline())),
    ];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?)))
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
fn detect_levels() -> impl Iterator<Item = (&'static str, Level)> {
    let name = if cfg!(target_arch = "aarch64") { "neon" } else { "baseline" };
    std::iter::once((name, Level::new()))
}

/// Whether the active level multiplies `i8` values several times as fast as `f32` values.
#[inline]
pub fn has_fast_dot_product() -> bool {
    cfg_select! {
        target_arch = "x86_64" => level().as_avx2().is_some(),
        target_arch = "aarch64" => std::arch::is_aarch64_feature_detected!("dotprod"),
        _ => false,
    }
}

/// Compile an expression once per SIMD level and evaluate it at the active level. Only callees that
/// are `#[inline(always)]` are compiled with that level's instructions.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::runtime::simd::level(), $simd => $body)
    };
}
pub(crate) use vectorized;
