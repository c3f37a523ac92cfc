//! Every algorithm matches the reference, at every SIMD level that the processor supports.
//!
//! `PROPTEST_CASES` sets the number of cases per level, and `PROPTEST_RNG_SEED` selects other cases.

mod support;

use std::cell::Cell;
use std::sync::Mutex;

use proptest::prelude::*;
use proptest::strategy::{NewTree, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use support::case::{Case, Reduction};

/// Generates a [`Case`], and shrinks it by removing rows, columns and options.
#[derive(Debug)]
struct CaseStrategy {
    row_limit: usize,
}

impl Strategy for CaseStrategy {
    type Tree = CaseTree;
    type Value = Case;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let bytes = any::<[u8; 32]>().new_tree(runner)?.current();
        let case = support::generator::generate_case(&bytes, self.row_limit);
        Ok(CaseTree { failing_case: case.clone(), candidate: case, reductions: Vec::new() })
    }
}

struct CaseTree {
    /// The smallest case known to fail.
    failing_case: Case,
    candidate: Case,
    /// The reductions of `failing_case` that are still untried, in reverse order.
    reductions: Vec<Reduction>,
}

impl ValueTree for CaseTree {
    type Value = Case;

    fn current(&self) -> Case {
        self.candidate.clone()
    }

    /// The candidate failed: reduce it further.
    fn simplify(&mut self) -> bool {
        self.failing_case = self.candidate.clone();
        self.reductions = self.failing_case.list_reductions();
        self.reductions.reverse();
        self.complicate()
    }

    /// The candidate passed: try the next reduction instead.
    fn complicate(&mut self) -> bool {
        let reduced = self.reductions.pop().map(|reduction| self.failing_case.reduce(reduction));
        let has_candidate = reduced.is_some();
        self.candidate = reduced.unwrap_or_else(|| self.failing_case.clone());
        has_candidate
    }
}

fn create_runner(seed_offset: u64) -> TestRunner {
    let config = Config::default();
    let seed = if let RngSeed::Fixed(seed) = config.rng_seed { seed } else { 0 };
    let rng_seed = RngSeed::Fixed(8 * seed + seed_offset);
    TestRunner::new(Config {
        rng_seed,
        max_shrink_iters: 20_000,
        failure_persistence: None,
        ..config
    })
}

/// The SIMD level is global, so the tests that set it run one at a time.
static SIMD_LEVEL_LOCK: Mutex<()> = Mutex::new(());

fn assert_cases_match_reference(row_limit: usize) {
    let _guard = SIMD_LEVEL_LOCK.lock();
    for (index, level) in (0..).zip(gridscan::list_simd_levels()) {
        assert!(gridscan::set_simd_level(level));
        let result = create_runner(index).run(&CaseStrategy { row_limit }, |case| {
            support::assert_matches_reference(&case);
            Ok(())
        });
        result.unwrap_or_else(|error| panic!("at SIMD level {level}: {error}"));
    }
}

#[test]
fn all_algorithms_match_reference() {
    assert_cases_match_reference(usize::MAX);
}

/// These cases are cheap, so a long run covers many more combinations of options with them.
#[test]
fn few_rows_match_reference() {
    assert_cases_match_reference(40);
}

#[test]
fn arbitrary_arguments_cause_no_panic() {
    let (accepted_count, call_count) = (Cell::new(0), Cell::new(0));
    let result = create_runner(0).run(&any::<[[u8; 32]; 16]>().no_shrink(), |seeds| {
        for bytes in seeds {
            let result = support::invalid_arguments::call_with_arbitrary_arguments(&bytes);
            accepted_count.update(|count| count + usize::from(result.is_ok()));
            call_count.update(|count| count + 1);
        }
        Ok(())
    });
    result.unwrap();
    // Many calls must get past the validation, but not all.
    assert!((call_count.get() / 4..call_count.get()).contains(&accepted_count.get()));
}

#[test]
fn unknown_simd_level_is_rejected() {
    assert!(!gridscan::set_simd_level("mmx"));
}

#[test]
fn failing_case_shrinks_to_a_minimal_data_set() {
    let result = create_runner(0).run(&CaseStrategy { row_limit: 200 }, |case| {
        prop_assert!(case.fitted_row_count < 3 || case.column_count() < 4);
        Ok(())
    });
    let Err(TestError::Fail(_, case)) = result else { panic!("no case failed") };
    assert_eq!((case.rows.len(), case.column_count(), case.min_samples), (3, 4, 1));
}
