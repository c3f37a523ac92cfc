"""A marker line for many points, which skips those that do not change the image."""

from typing import override

import numpy as np
from matplotlib.artist import allow_rasterization
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D

from gridscan._types import Indices

_CELLS_PER_PIXEL = 2  # along each axis; antialiased markers need some overlap to saturate
_MARGIN = 4.0  # pixels around the axes, from which a marker can reach inside
_MAX_CELLS_PER_POINT = 50  # above this, scanning the cells costs more than drawing every point


class DecimatedMarkers(Line2D):
    """Draws one point per subpixel cell of the current view, but keeps all points as its data."""

    _cached_view: bytes | None = None
    _cached_rows: Indices | None = None

    @override
    def recache(self, always: bool = False) -> None:
        self._cached_view = None
        super().recache(always)

    @override
    @allow_rasterization  # type: ignore[untyped-decorator]
    def draw(self, renderer: RendererBase) -> None:
        if (rows := self._select_rows()) is None:
            super().draw(renderer)
            return
        proxy = Line2D(*np.asarray(self.get_xydata()).take(rows, axis=0).T)
        proxy.update_from(self)
        proxy.axes = self.axes
        proxy.set_figure(self.figure)
        proxy.draw(renderer)
        self.stale = False

    def _select_rows(self) -> Indices | None:
        """One row for each occupied cell, or None if decimation does not apply."""
        transform, xy = self.get_transform(), np.asarray(self.get_xydata())
        if self.axes is None or not transform.is_affine:
            return None
        box = self.axes.bbox.padded(_MARGIN)
        shape = np.ceil(np.multiply(box.size, _CELLS_PER_PIXEL)).astype(np.intp) + 1
        if shape.prod() > _MAX_CELLS_PER_POINT * len(xy):
            return None
        # Saving a figure draws it several times with the same view.
        view = transform.get_matrix().tobytes() + box.get_points().tobytes()
        if view == self._cached_view:
            return self._cached_rows
        pixels = transform.transform(xy)
        # Points outside the view fall in the outermost cells, which are in the margin.
        x, y = (
            ((pixels[:, axis] - box.p0[axis]) * _CELLS_PER_PIXEL).clip(0, size - 1).astype(np.intp)
            for axis, size in enumerate(shape)
        )
        row_by_cell = np.full(shape.prod(), -1, np.min_scalar_type(-len(xy)))
        row_by_cell[y * shape[0] + x] = np.arange(len(xy))
        self._cached_view = view
        self._cached_rows = row_by_cell[row_by_cell >= 0].astype(np.intp)
        return self._cached_rows
