"""Computed longitudes in the range that the input uses, such as 0 to 360."""

import numpy as np

from gridscan._types import Floats


def align_longitudes(means: Floats, lowest: Floats, highest: Floats, half_turn: float) -> Floats:
    """Move each of `means` by whole turns into the range of the longitudes that it averages.

    That range is the turn around the multiple of `half_turn` that is nearest to their middle.
    """
    centers = np.round((lowest + highest) / 2 / half_turn) * half_turn
    aligned: Floats = means + 2 * half_turn * np.round((centers - means) / (2 * half_turn))
    return aligned
