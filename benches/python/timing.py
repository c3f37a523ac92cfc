"""Measure the time and peak memory of a call in a child process, under any interpreter."""

import contextlib
import ctypes
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

type Call = Callable[[], Any]
type Prepare = Callable[[], Call]  # does the untimed setup and returns the call to time
type Worker = Callable[..., Any]  # worker(function, *args, **kwargs) calls in another interpreter

FORK = multiprocessing.get_context("fork")
MEMORY_LIMIT_BYTES = 12 << 30
AVX2_ENVIRONMENT = {
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENBLAS_L2_SIZE": "512",  # without it, the Haswell kernel crashes on Zen 5
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


class Timing(NamedTuple):
    seconds: float  # of the fastest run
    cpu_seconds: float  # of that run, on all threads
    peak_bytes: int  # the growth of peak resident memory in the first run
    output: Any


class Repeats(NamedTuple):
    """The minimum number of runs after the warm-up, and their minimum total time."""

    run_count: int = 5
    slow_run_count: int = 2  # replaces run_count for a call of over a second
    total_seconds: float = 0.3


FULL, QUICK = Repeats(), Repeats(2, 0, 0.05)


def measure_call(
    prepare: Prepare,
    timeout_seconds: float = 300,
    repeats: Repeats = FULL,
    extract_output: Callable[[Any], Any] = lambda result: None,
) -> Timing | None:
    """Time `prepare()` in a forked child. None means a timeout in the first run or no memory."""
    receiver, sender = FORK.Pipe(duplex=False)
    child = FORK.Process(target=_run_child, args=(sender, prepare, repeats, extract_output))
    child.start()
    os.setpgid(child.pid, child.pid)
    sender.close()
    try:
        receiver.recv()
        if not receiver.poll(timeout_seconds):
            return None
        receiver.recv()
        return receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode:
            raise RuntimeError(f"the timed process exited with status {child.exitcode}") from None
        return None
    finally:
        # The whole process group, because joblib's workers outlive their parent.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.join()


def _run_child(
    sender: Connection, prepare: Prepare, repeats: Repeats, extract_output: Callable[[Any], Any]
) -> None:
    def time_run() -> tuple[tuple[float, float], Any]:
        cpu_start, start = time.process_time(), time.perf_counter()
        result = call()
        return (time.perf_counter() - start, time.process_time() - cpu_start), result

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    with contextlib.suppress(MemoryError):
        call = prepare()
        ctypes.CDLL(None).malloc_trim(0)  # otherwise reused heap pages do not count as growth
        Path("/proc/self/clear_refs").write_text("5")
        initial_bytes = _read_anonymous_peak()
        sender.send("prepared")
        warm_up, result = time_run()
        peak_bytes = _read_anonymous_peak() - initial_bytes
        sender.send("warmed up")
        output = extract_output(result)
        del result
        run_count = repeats.slow_run_count if warm_up[0] > 1 else repeats.run_count
        runs, deadline = [], time.perf_counter() + (repeats.total_seconds if run_count else 0)
        while len(runs) < run_count or time.perf_counter() < deadline:
            runs.append(time_run()[0])
        sender.send(Timing(*min(runs, default=warm_up), peak_bytes, output))


def read_memory_bytes(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def _read_anonymous_peak() -> int:
    """Exclude mapped files: a forked child faults a library's code in again on first use."""
    return read_memory_bytes("VmHWM") - read_memory_bytes("RssFile")


def call_in_child[T](function: Callable[..., T], *args: Any) -> T:
    """Call in a forked child, so that this process gains neither threads nor peak memory."""
    with ProcessPoolExecutor(1, FORK) as pool:
        return pool.submit(function, *args).result()


@contextlib.contextmanager
def start_worker(python: Path | str = sys.executable, avx2: bool = False) -> Iterator[Worker]:
    """Start `python`, with BLAS on its best kernel or, with `avx2`, on its AVX2 kernel."""

    def call_function(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        connection.send((function, args, kwargs))
        result, error = connection.recv()
        if error:
            raise RuntimeError(error)
        return result

    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    environment |= AVX2_ENVIRONMENT if avx2 else {}
    source_directory = Path(__file__).resolve().parent
    environment["PYTHONPATH"] = f"{source_directory}:{source_directory.parents[1]}/tests/python"
    connection, remote = FORK.Pipe()
    command = [python, "-P", "-c", f"import timing; timing.serve_calls({remote.fileno()})"]
    with subprocess.Popen(command, env=environment, pass_fds=[remote.fileno()]), connection:
        remote.close()
        yield call_function


def serve_calls(file_descriptor: int) -> None:
    connection = Connection(file_descriptor)
    with contextlib.suppress(EOFError):
        while True:
            function, args, kwargs = connection.recv()
            try:
                connection.send((function(*args, **kwargs), None))
            except Exception:
                connection.send((None, traceback.format_exc()))
