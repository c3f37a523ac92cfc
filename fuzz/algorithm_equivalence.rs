//! The property test's assertion on fuzzed cases: `cargo fuzz run -s none algorithm_equivalence`.

#![no_main]

#[expect(dead_code, reason = "the fuzzer shrinks the bytes, not the case")]
#[path = "../tests/rust/support/mod.rs"]
mod support;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    support::assert_matches_reference(&support::generator::generate_case(bytes, usize::MAX));
});
