"""Seeds in a fixed order, so that no two draws of a calibration share one."""

from itertools import count

import numpy as np

_seeds = count()


def restart():
    """Begin again at 0, so that a part's figures do not depend on earlier parts."""
    global _seeds
    _seeds = count()


def next_seed():
    return next(_seeds)


def new_rng():
    return np.random.default_rng(next_seed())
