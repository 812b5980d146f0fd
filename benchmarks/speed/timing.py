"""A fair clock."""

import gc
import time

import numpy as np


def race(contenders, rounds, clock=time.perf_counter):
    """Return the best time and the result of each; they take turns, to share noise."""
    seconds, results = dict.fromkeys(contenders, np.inf), {}
    for _ in range(rounds):
        for name, function in contenders.items():
            gc.collect()  # or one pays for the garbage of another
            start = clock()
            results[name] = function()
            seconds[name] = min(seconds[name], clock() - start)
    return seconds, results
