"""Process-level behavior: threads, forks, interrupts, progress and memory."""

import _thread
import contextlib
import inspect
import multiprocessing
import os
import subprocess
import sys
import sysconfig
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gridscan
from gridscan import _native
from support.edge_cases import ALGORITHMS

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).random((50_000, 2))
EPS = 0.005
TIME = np.random.default_rng(1).random(len(X))
# Each returns an array that depends on every phase of the call.
CALLS = {
    "cluster": lambda: gridscan.cluster(X, EPS, n_jobs=2).labels,
    "time": lambda: gridscan.cluster(X, 2 * EPS, time=TIME, eps_time=0.1, n_jobs=2).labels,
    "boxsize": lambda: gridscan.cluster(X, EPS, boxsize=0.9, n_jobs=2).labels,
    "hdbscan": lambda: gridscan.cluster_hdbscan(X[:10_000], n_jobs=2).labels,
    "duplicates": lambda: gridscan.find_duplicates(X, EPS, n_jobs=2).duplicate_of,
    "nearest": lambda: gridscan.find_nearest(X[:10_000], X[10_000:], n_jobs=2).index,
}


def find_nearest_in_shifted_rows(X, **options):
    return gridscan.find_nearest(X, X + 0.5, **options)


# By function: the arguments that it requires besides `X`.
FUNCTIONS = {
    gridscan.cluster: {"eps": 0.3},
    gridscan.k_distances: {},
    gridscan.build_hierarchy: {},
    gridscan.cluster_hdbscan: {},
    gridscan.find_duplicates: {"eps": 0.3},
}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def expected_labels():
    return gridscan.cluster(X, EPS).labels


def run_call(name):
    return CALLS[name]()


def run_slow_call(function=gridscan.cluster, rows=300_000, **options):
    """A call in which little can be pruned. At the default size it must be cancelled."""
    data = np.random.default_rng(0).random((rows, 24))
    return function(data, **FUNCTIONS.get(function, {}), metric="minkowski", p=2.5, **options)


def run_script(code, **environment):
    """What `code` prints in a new process, where `status(field)` reads /proc/self/status."""
    preamble = """
        import numpy as np, gridscan
        def status(field):
            return int(open("/proc/self/status").read().split(field + ":")[1].split()[0])
    """
    script = textwrap.dedent(preamble) + textwrap.dedent(code)
    process = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def assert_raises_memory_error_until_success(setup, call, spare_byte_counts):
    """Repeat `call` in a new process, with a rising limit on its address space."""
    loop = f"""
        from resource import RLIMIT_AS, getrlimit, setrlimit
        used_bytes, hard_limit = 1024 * status("VmSize"), getrlimit(RLIMIT_AS)[1]
        for spare_bytes in {spare_byte_counts}:
            setrlimit(RLIMIT_AS, (used_bytes + spare_bytes, hard_limit))
            try:
                gridscan.{call}
            except MemoryError:
                print("MemoryError")
            else:
                print("success")
                break
    """
    # With one arena, the allocator has no address space in reserve.
    outcomes = run_script(setup + loop, MALLOC_ARENA_MAX="1")
    assert (outcomes[0], outcomes[-1]) == ("MemoryError", "success")


@contextlib.contextmanager
def repeat_in_thread(action):
    """Repeat `action` on another thread."""
    stop_event = threading.Event()

    def repeat():
        while not stop_event.wait(1e-4):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", CALLS)
def test_forked_child_can_call_after_its_parent(name):
    expected = run_call(name)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for actual in pool.map_async(run_call, [name] * 4).get(60):
            assert_array_equal(actual, expected)


def test_eight_threads_can_call_at_once():
    expected, names = {name: run_call(name) for name in CALLS}, [*CALLS] * 8
    with ThreadPoolExecutor(8) as pool:
        for name, actual in zip(names, pool.map(run_call, names), strict=True):
            assert_array_equal(actual, expected[name])


@pytest.mark.parametrize(
    "options", [{}, {"time": TIME[:10_000], "eps_time": 0.1, "boxsize": 1}], ids=["open", "limits"]
)
def test_eight_threads_can_share_results(options):
    rows, time = X[:10_000], options.get("time")
    hierarchy = gridscan.build_hierarchy(rows, **options)
    results = gridscan.cluster(rows, 4 * EPS, **options), gridscan.cluster_hdbscan(rows, **options)
    barrier = threading.Barrier(8)

    def use_results(_):
        barrier.wait()  # The first `predict` builds the index.
        return *(
            result.predict(rows, time=time) for result in results
        ), hierarchy.extract_hdbscan().labels

    with ThreadPoolExecutor(8) as pool:
        for actual in pool.map(use_results, range(8)):
            assert_array_equal(actual, [results[0].labels, results[1].labels, results[1].labels])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="the build has a GIL")
def test_import_does_not_enable_the_gil():
    assert run_script("import sys; print(sys._is_gil_enabled())") == ["False"]


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        *({"algorithm": name} for name in ALGORITHMS),
        *({"function": function} for function in FUNCTIONS if function is not gridscan.cluster),
        {"function": find_nearest_in_shifted_rows},
        {"boxsize": 1},
        {"time": np.arange(300_000) % 3, "eps_time": 1},
    ],
)
def test_keyboard_interrupt_cancels_call_and_next_call_succeeds(expected_labels, options, n_jobs):
    fractions, interrupts = [], [_thread.interrupt_main]

    def interrupt_after_start():
        if len(fractions) > 2 and interrupts:
            interrupts.pop()()

    with repeat_in_thread(interrupt_after_start), pytest.raises(KeyboardInterrupt):
        run_slow_call(**options, n_jobs=n_jobs, progress=fractions.append)
    assert fractions[-1] < 0.9
    assert_array_equal(gridscan.cluster(X, EPS, n_jobs=n_jobs), expected_labels)


def test_other_threads_run_during_call():
    ticks, seen = [], []

    def cancel_after_five_reports(_):
        seen.append(len(ticks))
        if len(seen) == 5:
            raise TimeoutError

    # Prevent thread switches while the callback runs.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        with repeat_in_thread(lambda: ticks.append(None)), pytest.raises(TimeoutError):
            run_slow_call(progress=cancel_after_five_reports)
    finally:
        sys.setswitchinterval(interval)
    assert seen[-1] > seen[0]


@pytest.mark.parametrize("function", [*FUNCTIONS, find_nearest_in_shifted_rows])
def test_progress_increases_to_1(function):
    # Large enough for several reports, whatever the machine.
    for rows in (1000 * 2**doublings for doublings in range(10)):
        fractions = []
        run_slow_call(function, rows, progress=fractions.append)
        if len(fractions) > 4:
            break
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-2] < fractions[-1] == 1


def test_progress_bar_goes_to_standard_error_and_only_on_request(capfd):
    gridscan.cluster(X, EPS)
    assert capfd.readouterr() == ("", "")
    gridscan.cluster([0], 1, progress=True)
    out, err = capfd.readouterr()
    assert (out, "100%" in err, err[-1]) == ("", True, "\n")


@pytest.mark.parametrize("columns", [2, 3, 8, 100])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_thread_that_writes_to_data_cannot_crash_call(columns, metric):
    rng = np.random.default_rng(0)
    clean = rng.random((60_000 // columns, columns))
    data, eps = clean.copy(), np.median(gridscan.k_distances(clean, metric=metric))

    def overwrite_data():
        data[:] = clean
        data[rng.integers(9) :: 9] *= rng.choice([1, 1, 0, -1, 1e6, 1e300, np.nan, np.inf])

    with repeat_in_thread(overwrite_data):
        for algorithm in ALGORITHMS * 2:
            options = {"metric": metric, "algorithm": algorithm, "missing": "noise"}
            result = gridscan.cluster(data, eps, **options)
            assert -1 <= result.labels.min() <= result.labels.max() < result.n_clusters
            assert len(gridscan.k_distances(data, **options)) == len(data)
            with contextlib.suppress(ValueError):  # a core may have turned to NaN since
                result.predict(data)
        rows, options = data[:1500], {"metric": metric, "missing": "noise"}
        for _ in range(3):
            assert len(gridscan.cluster_hdbscan(rows, **options).labels) == len(rows)
            assert len(gridscan.find_duplicates(rows, eps, **options).keep) == len(rows)
            assert gridscan.find_nearest(rows, data, **options).index.max() < len(data)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_too_many_rows_are_rejected_before_copy(function):
    oversized = np.broadcast_to(np.zeros(1000), (_native.MAX_ROWS + 1, 1000))
    with pytest.raises(ValueError, match=f"X has .* rows, and the limit is {_native.MAX_ROWS:,}"):
        function(oversized, **FUNCTIONS[function])


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "cluster(rows, 0.1).predict(X[:3])",
        "cluster(rows, 0.1, time=rows[:, 0], eps_time=0.1, boxsize=0.5)",
        "build_hierarchy(rows).extract_hdbscan().predict(X[:3])",
        "find_duplicates(rows, 0.1)",
        "find_nearest(rows, rows)",
    ],
)
def test_repeated_calls_leak_no_threads_or_memory(call):
    threads, kilobytes = run_script(f"""
        X = np.random.default_rng(0).random((10_000, 2))
        def use(calls):
            for call in range(calls):
                rows = X[:100] if call % 100 else X
                gridscan.{call}
            return np.array([status("Threads"), status("VmRSS")])
        before = use(1000)
        print(*use(10_000) - before)
    """)
    assert int(threads) == 0
    assert int(kilobytes) < 2000  # one leaked array of labels a call would be 16,000


@linux_only
@pytest.mark.parametrize(
    ("rows", "reference"),
    [
        ("np.zeros((300_000, 2))", "np.ones((300_000, 2))"),
        ("np.zeros((5000, 64))", "np.ones((100_000, 64))"),
        ("np.zeros((3000, 12))", "np.indices([2] * 12).reshape(12, -1).T - 0.5"),
    ],
    ids=["equal narrow rows", "equal wide rows", "corners of a cube"],
)
def test_find_nearest_memory_is_linear_when_every_pair_ties(rows, reference):
    max_index, kilobytes = run_script(f"""
        rows, reference = {rows}, {reference}
        before = status("VmHWM")
        print(abs(gridscan.find_nearest(rows, reference).index).max(), status("VmHWM") - before)
    """)
    assert int(max_index) == 0
    assert int(kilobytes) < 80_000  # the cube's 12 million pairs would take 290,000


@linux_only
def test_omp_num_threads_limits_default():
    code = """
        before = status("Threads")
        gridscan.cluster(np.arange(100_000), 1)
        print(status("Threads") - before)
    """
    assert int(run_script(code, OMP_NUM_THREADS="1")[0]) <= 1


@linux_only
@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ((400_000, 2), "cluster(X, 0.002)"),
        ((400_000, 2), "cluster(X, 0.002, algorithm='queue')"),
        ((400_000, 2), "cluster(X, 200, metric='geo', groups=groups).predict(X, groups)"),
        ((400_000, 2), "cluster(X, 0.001, 2).summary()"),
        ((400_000, 2), "k_distances(X)"),
        ((600_000, 2), "k_distances(X, groups=np.arange(len(X)))"),
        ((200_000, 5), "cluster(X, 0.02)"),
        ((5000, 400), "cluster(X, 0.1, metric='cosine')"),
        ((400_000, 2), "cluster(X, 0.002, time=groups, eps_time=1, boxsize=0.5).summary()"),
        ((100_000, 2), "cluster_hdbscan(X).predict(X)"),
        ((100_000, 2), "build_hierarchy(X, groups=groups).to_linkage()"),
        ((400_000, 2), "find_duplicates(X, 0.002, priority=groups)"),
        ((400_000, 2), "find_nearest(X, X, groups=groups, reference_groups=groups)"),
    ],
)
def test_failed_allocation_raises_memory_error(shape, call):
    setup = f"""
        X = np.random.default_rng(0).random({shape})
        groups = np.arange(len(X)) % 3
        gridscan.cluster(X[:5000], 1e-3)  # starts the threads
    """
    assert_raises_memory_error_until_success(setup, call, range(1 << 20, 500 << 20, 1 << 20))


@linux_only
@pytest.mark.parametrize("call", ["__getstate__(hierarchy)", "__setstate__(hierarchy, state)"])
def test_failed_allocation_in_pickling_raises_memory_error(call):
    setup = """
        hierarchy = gridscan.build_hierarchy(np.arange(3_000_000.0), 2)
        state = hierarchy.__getstate__()
    """
    call = f"Hierarchy.{call}"
    assert_raises_memory_error_until_success(setup, call, range(1 << 20, 900 << 20, 16 << 20))


@linux_only
def test_omp_num_threads_set_after_import_is_ignored():
    code = """
        import os
        os.environ["OMP_NUM_THREADS"] = "{value}"
        before = status("Threads")
        gridscan.cluster(np.arange(100_000), 1)
        print(status("Threads") - before)
    """
    expected = run_script(code.format(value=""), OMP_NUM_THREADS="")
    assert run_script(code.format(value="1"), OMP_NUM_THREADS="") == expected
    assert run_script(code.format(value="2"), OMP_NUM_THREADS="1") == ["1"]


@linux_only
@pytest.mark.parametrize("is_first_call", [True, False])
def test_insufficient_memory_for_thread_stacks_raises_memory_error(is_first_call):
    setup = f"""
        X = np.random.default_rng(0).random((10_000, 2))
        if not {is_first_call}:
            gridscan.cluster(X[:10], 0.1)  # maps the reserve, but starts no thread
    """
    call = "cluster(X, 0.01, n_jobs=4)"
    assert_raises_memory_error_until_success(setup, call, range(2 << 20, 200 << 20, 1 << 16))


@pytest.mark.parametrize(
    ("name", "X", "options"),
    [
        ("X.*row 1", [0, np.nan], {}),
        ("X.*row 1", [0, np.inf], {"boxsize": 1}),
        ("X.*row 1", np.ma.array([0, 1], mask=[0, 1]), {}),
        *(("X", value, {}) for value in (["a", "b"], [1j, 2j], [[0, 1], [2]], np.zeros((2, 2, 2)))),
        ("metric", [0, 1], {"metric": "unknown"}),
        ("groups", [0, 1], {"groups": [0]}),
        ("time", [0, 1], {"time": [0], "eps_time": 1}),
        ("time.*row 1", [0, 1], {"time": [0, np.nan], "eps_time": 1}),
        *(
            ("eps_time", [0, 1], {"time": [0, 1], "eps_time": value})
            for value in (-1, np.nan, None)
        ),
        *(("boxsize", [0, 1], {"boxsize": value}) for value in (-1, np.nan, [1, 1])),
        *(("eps", [0, 1], {"eps": value}) for value in (0, -1, np.nan)),
        *(("min_samples", [0, 1], {"min_samples": value}) for value in (0, 2.5)),
        ("sample_weight", [0, 1], {"sample_weight": [1, 1, 1]}),
    ],
)
def test_every_function_names_the_invalid_argument(name, X, options):
    for function, arguments in FUNCTIONS.items():
        if options.keys() <= inspect.signature(function).parameters.keys():
            with pytest.raises((ValueError, TypeError), match=name):
                function(X, **arguments | options)


@linux_only
def test_avx512_is_used_wherever_the_processor_has_it():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    is_supported = {"avx512_vnni", "avx512_vbmi2", "avx512_bitalg", "gfni", "vaes"} <= flags
    assert ("avx512" in _native.list_simd_levels()) == is_supported
