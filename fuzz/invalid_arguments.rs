//! No argument makes the crate panic: `cargo fuzz run -s none invalid_arguments`.

#![no_main]

#[expect(dead_code, reason = "the other target uses the rest")]
#[path = "../tests/rust/support/mod.rs"]
mod support;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(support::invalid_arguments::call_with_arbitrary_arguments(bytes));
});
