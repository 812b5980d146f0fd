"""How likely each pair of classes is to be among the worst confusions."""

import numpy as np
from scipy.special import softmax

from episodic_cm.core.run import Run
from episodic_cm.core.types import Array
from episodic_cm.stats.pairs import pairs_that_met, prior_of


def top_probabilities(run: Run, k: int) -> Array:
    """Return P(rate > c) for all pairs, where c is such that these add up to k."""
    pairs, prior, size = pairs_that_met(run), prior_of(run), len(run.classes)
    posteriors, kind_of = prior.posterior(pairs.sums)
    # The last kind is that of the pairs that never met.
    masses = np.vstack([posteriors, softmax(prior.log_mass)])
    times = np.append(np.bincount(kind_of), size * (size - 1) - len(kind_of))
    tails = np.pad(
        masses[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0))
    )  # from the top down
    place = np.interp(k, times @ tails, np.arange(tails.shape[1]))
    step = min(int(place), tails.shape[1] - 2)
    between = tails[:, step : step + 2] @ [step + 1 - place, place - step]
    probability = np.clip(between, 0, 1)
    matrix = np.full((size, size), probability[-1], np.float32)
    matrix[pairs.true, pairs.pred] = probability[kind_of]
    return matrix
