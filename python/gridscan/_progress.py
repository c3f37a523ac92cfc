"""The `progress` argument."""

import sys
import time

from gridscan._errors import Argument, ArgumentTypeError
from gridscan._types import ProgressCallback

_BAR_WIDTH = 30
_REDRAW_INTERVAL_SECONDS = 0.04


def create_progress_callback(progress: bool | ProgressCallback | None) -> ProgressCallback | None:
    """The function to call with the completed fraction, if any."""
    if progress is False or progress is None:
        return None
    if progress is True:
        return _create_progress_bar()
    if not callable(progress):
        raise ArgumentTypeError(
            t"{Argument('progress')} must be True, False or a callable, got {progress!r}"
        )
    return progress


def scale_progress(
    callback: ProgressCallback | None, start: float, end: float
) -> ProgressCallback | None:
    """The callback for a stage that takes the total progress from `start` to `end`."""
    return callback and (lambda fraction: callback(start + (end - start) * fraction))


def _create_progress_bar() -> ProgressCallback:
    start_time, drawn_at = time.monotonic(), 0.0

    def draw_bar(fraction: float) -> None:
        nonlocal drawn_at
        elapsed = time.monotonic() - start_time
        if fraction == 1 or elapsed - drawn_at >= _REDRAW_INTERVAL_SECONDS:
            drawn_at, bar = elapsed, "#" * int(fraction * _BAR_WIDTH)
            line = f"\r[{bar:<{_BAR_WIDTH}}] {fraction:4.0%} {elapsed:.1f} s"
            print(line, end="\n" if fraction == 1 else "", file=sys.stderr, flush=True)

    return draw_bar
