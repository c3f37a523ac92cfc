"""The `gridscan` command. It reads and writes files, and calls the public API to cluster.

Each format's module imports its own library, so a run loads only the libraries that it needs.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from gridscan.cli._commands import COMMANDS
from gridscan.cli._errors import CliError, print_message
from gridscan.cli._parser import parse_options

# A shell reports 128 + the signal number for a process that a signal terminates.
_SIGNAL_STATUS_BASE = 128
_BROKEN_PIPE_STATUS = 141  # Windows has no signal.SIGPIPE
_TERMINATION_SIGNALS = [
    member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP", "SIGQUIT")
]
_GC_THRESHOLD = 200_000  # allocations: more than the imports make, so that they run no collection
_EXTRA_BY_MODULE = dict.fromkeys(("geopandas", "pyogrio", "pyproj", "shapely"), "geo") | {
    "plyfile": "ply"
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        options = parse_options(argv)
        COMMANDS[options.command].run(options)
    except BrokenPipeError:
        return _BROKEN_PIPE_STATUS
    except KeyboardInterrupt:
        return _report_error("interrupted", _SIGNAL_STATUS_BASE + signal.SIGINT)
    except CliError as error:
        return _report_error(str(error), error.exit_status)
    except MemoryError:
        return _report_error("out of memory")
    except ModuleNotFoundError as error:
        extra = _EXTRA_BY_MODULE.get(error.name or "", "cli")
        return _report_error(f"{error.name} is required: install gridscan with the extra [{extra}]")
    except (OSError, ImportError, RuntimeError, ValueError) as error:
        return _report_error(str(error))
    return 0


def run() -> NoReturn:
    """Run the command as the main program of this process."""
    gc.set_threshold(_GC_THRESHOLD)
    warnings.showwarning = lambda message, *_, **__: print_message(f"gridscan: warning: {message}")
    # Plots go to files. matplotlib fails to import if a notebook names a backend that is absent.
    os.environ["MPLBACKEND"] = "agg"
    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # as nohup sets it
            signal.signal(signal_number, _exit_on_signal)
    status = main()
    # All output is flushed. Interpreter shutdown would retry a failed write, and can abort
    # while a pyarrow thread is releasing a Python callback.
    sys.stderr.flush()
    os._exit(status)


def _exit_on_signal(signal_number: int, _frame: object) -> NoReturn:
    """Exit by an exception, which removes the temporary files, unlike the default action."""
    # A terminal and its shell each send SIGHUP, and the second must not interrupt the cleanup.
    for other in _TERMINATION_SIGNALS:
        signal.signal(other, signal.SIG_IGN)
    sys.exit(_SIGNAL_STATUS_BASE + signal_number)


def _report_error(message: str, status: int = 1) -> int:
    print_message(f"gridscan: {message}")
    return status
