//! The hash by which equal rows are found. A collision costs time, and never changes a result.

/// A hash of the sequence `words`. Its terms are independent, so that the loop vectorizes.
#[inline(always)]
pub fn hash_words(words: impl Iterator<Item = u64>) -> u64 {
    const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
    words.enumerate().fold(0, |hash: u64, (index, word)| {
        let product = (word ^ word >> 32).wrapping_add(index as u64).wrapping_mul(MULTIPLIER);
        hash.wrapping_add((product ^ product >> 29).wrapping_mul(MULTIPLIER))
    })
}
