"""How an accuracy stands to guessing, which gives away a miswired test loop."""

from scipy.special import betainc

from episodic_cm.core.run import Run
from episodic_cm.stats.inference.moments import mean_of

_BEYOND_LUCK = 0.001  # the p-value under which an accuracy is below chance


def is_below_chance(run: Run) -> bool:
    """Tell whether the accuracy is lower than bad luck explains."""
    if run.has_episodes:  # whose sums are at hand, unlike those of the classes
        queries, correct = run.episodes.queries.sum(), run.episodes.correct.sum()
    else:
        queries, correct = run.true_totals.sum(), run.correct_totals.sum()
    queries -= int(run.no_answers.sum())  # a model that abstains is not miswired
    if not queries:
        return False
    chance = _chance_level(run)
    # Queries fail together, so the episodes must show it too, if there are several.
    if run.has_episodes and mean_of(run.episodes.accuracy, 0.99).high >= chance:
        return False
    as_few_by_luck = betainc(queries - correct, correct + 1.0, 1 - chance)  # binomial
    return bool(correct < chance * queries and as_few_by_luck < _BEYOND_LUCK)


def _chance_level(run: Run) -> float:
    """Return the accuracy of guessing; for a bare matrix, the least it can be."""
    if run.has_episodes:
        return float((1 / run.episodes.ways).mean())
    return 1 / len(run.classes)
