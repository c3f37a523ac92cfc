//! A distance that threads share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::Zeroable;

/// Never negative, so that its values are ordered like their bits.
#[derive(Zeroable)]
pub struct AtomicDistance(AtomicU64);

impl AtomicDistance {
    pub fn new(distance: f64) -> Self {
        Self(distance.to_bits().into())
    }

    #[inline(always)]
    pub fn load(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn store(&self, distance: f64) {
        self.0.store(distance.to_bits(), Relaxed);
    }

    #[inline(always)]
    pub fn lower_to(&self, distance: f64) {
        if distance < self.load() {
            self.0.fetch_min(distance.to_bits(), Relaxed);
        }
    }

    /// Returns `true` to one of the callers that pass the current value, which becomes NaN.
    pub fn claim(&self, distance: f64) -> bool {
        self.load() == distance
            && self.0.compare_exchange(distance.to_bits(), u64::MAX, Relaxed, Relaxed).is_ok()
    }
}
