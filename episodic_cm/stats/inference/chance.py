"""How an accuracy stands to guessing, which gives away a miswired test loop."""

import numpy as np
from scipy.special import betainc, ndtri

from episodic_cm.core.run import Kind, Run
from episodic_cm.stats.inference.estimating import accuracy_of
from episodic_cm.stats.inference.intervals import wilson
from episodic_cm.stats.inference.moments import mean_of

_BEYOND_LUCK = 0.001  # the p-value under which an accuracy is below chance
_FEWEST_ANSWERS = 100  # with fewer, a fair model is often near chance by luck
_NEAR = 0.1  # of the way from chance to 100%


def is_below_chance(run: Run) -> bool:
    """Tell whether the accuracy is lower than bad luck explains."""
    answers, correct = _answers_of(run)
    if not answers:
        return False
    chance = _chance_level(run)
    # Queries fail together, so the episodes must show it too, if there are several.
    has_episodes = run.kind is not Kind.MATRIX
    if has_episodes and mean_of(run.episodes.accuracy, 0.99).high >= chance:
        return False
    as_few_by_luck = betainc(answers - correct, correct + 1.0, 1 - chance)  # binomial
    return bool(correct < chance * answers and as_few_by_luck < _BEYOND_LUCK)


def is_near_chance(run: Run) -> bool:
    """Tell whether the headline accuracy is so low that it may be mere guessing."""
    answers, correct = _answers_of(run)
    if answers < _FEWEST_ANSWERS:
        return False
    chance = _chance_level(run)
    if correct / answers >= chance + _NEAR * (1 - chance) or is_below_chance(run):
        return False
    if run.kind is not Kind.MATRIX:
        return accuracy_of(run).low <= chance
    # A bare matrix has no interval, but none would be narrower than this one.
    low, _ = wilson(np.array(correct / answers), np.array(answers), ndtri(0.975))
    return bool(low <= chance)


def _answers_of(run: Run) -> tuple[int, int]:
    """Count the answers and the right ones. A model that abstains is not miswired."""
    if run.kind is Kind.MATRIX:
        queries, correct = run.true_totals.sum(), run.correct_totals.sum()
    else:  # these sums are at hand, unlike those of the classes
        queries, correct = run.episodes.queries.sum(), run.episodes.correct.sum()
    return int(queries) - int(run.no_answers.sum()), int(correct)


def _chance_level(run: Run) -> float:
    """Return the accuracy of guessing; for a bare matrix, the least it can be."""
    if run.kind is not Kind.MATRIX:
        return float((1 / run.episodes.ways).mean())
    return 1 / len(run.classes)
