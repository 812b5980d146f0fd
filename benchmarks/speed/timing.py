"""A fair clock."""

import gc
import time

import numpy as np


def race(contenders, rounds):
    """Return the best time and the result of each; they take turns, to share noise."""
    seconds, results = dict.fromkeys(contenders, np.inf), {}
    for _ in range(rounds):
        for name, function in contenders.items():
            gc.collect()  # or one pays for the garbage of another
            start = time.perf_counter()
            results[name] = function()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds, results
