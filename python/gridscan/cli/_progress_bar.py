"""The progress bar of a run, from the first byte read to the last one written."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_BAR_WIDTH = 30
_REDRAW_INTERVAL_SECONDS = 0.04
# The range of the bar that each stage covers. Their true durations depend on the formats.
_RANGE_BY_STAGE = {
    "reading": (0.0, 0.25),
    "clustering": (0.25, 0.7),
    "reference": (0.25, 0.45),  # this and the next replace "clustering" in `nearest`
    "searching": (0.45, 0.7),
    "writing": (0.7, 0.99),
}


class ProgressBar:
    """One line on standard error, with the current stage and the overall fraction."""

    def __init__(self, *, is_visible: bool) -> None:
        self.is_visible = is_visible
        self._start_time = self._draw_time = time.monotonic()
        self._stage = ""
        self._stage_range = (0.0, 0.0)
        self._fraction = 0.0

    def start_stage(self, stage: str) -> None:
        """Advance to the start of `stage`, unless it is the current one."""
        if stage != self._stage:
            self._stage, self._stage_range = stage, _RANGE_BY_STAGE[stage]
            self._fraction = self._stage_range[0]
            self._draw_line()

    def update_stage(self, stage_fraction: float) -> None:
        """Set the completed fraction of the current stage. The bar never moves backward."""
        start, end = self._stage_range
        self._fraction = max(self._fraction, start + (end - start) * min(stage_fraction, 1))
        if time.monotonic() - self._draw_time >= _REDRAW_INTERVAL_SECONDS:
            self._draw_line()

    def close(self, *, is_complete: bool) -> None:
        """End the line, so that other output starts on a new one."""
        if is_complete:
            self._stage, self._fraction = "done", 1.0
        self._draw_line(end="\n")
        self.is_visible = False

    def _draw_line(self, end: str = "") -> None:
        self._draw_time = time.monotonic()
        if self.is_visible:
            bar, elapsed = (
                "#" * int(self._fraction * _BAR_WIDTH),
                self._draw_time - self._start_time,
            )
            line = f"[{bar:<{_BAR_WIDTH}}] {self._fraction:4.0%} {elapsed:.1f} s {self._stage:<10}"
            print(f"\r{line}", end=end, file=sys.stderr, flush=True)


@contextmanager
def open_progress_bar(*, is_visible: bool) -> Iterator[ProgressBar]:
    """Show a bar during the block. It reaches 100% only if the block succeeds."""
    progress_bar = ProgressBar(is_visible=is_visible)
    progress_bar.start_stage("reading")
    try:
        yield progress_bar
        progress_bar.close(is_complete=True)
    finally:
        progress_bar.close(is_complete=False)
