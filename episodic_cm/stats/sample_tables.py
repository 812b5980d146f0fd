"""The tables of samples and of mistakes."""

from itertools import pairwise

import numpy as np
import pandas as pd

from episodic_cm.core.ragged import Ragged
from episodic_cm.core.run import Run
from episodic_cm.core.types import Array
from episodic_cm.inputs.arrays import as_id
from episodic_cm.stats import samples
from episodic_cm.stats.rates import ratio
from episodic_cm.stats.samples import Mistakes


def per_sample(run: Run) -> pd.DataFrame:
    """Return every sample, the most suspect first."""
    samples.require_query_ids(run)
    order = samples.most_suspect_first(samples.uses_of(run))
    table = _sample_table(run, order)
    table["support_effect"] = samples.support_effects(run)[order]
    return table


def suspects(run: Run, k: int) -> pd.DataFrame:
    """Return the k most suspect samples that had errors, without their effects."""
    samples.require_query_ids(run)
    uses = samples.uses_of(run)
    order = samples.most_suspect_first(uses)
    return _sample_table(run, order[uses.errors[order] > 0][:k])


def mistakes(run: Run, true: object, pred: object) -> pd.DataFrame:
    """Return the wrong queries of a cell, a class, or the whole run."""
    found = chosen_mistakes(run, true, pred)
    class_ids, class_of = np.array(run.classes.ids), run.episodes.offers["classes"]
    return pd.DataFrame(
        {
            "episode": found.episode,
            "sample": run.sample_ids[found.sample],
            "true": class_ids[class_of[found.true_offer]],
            "pred": class_ids[class_of[found.pred_offer]],
            "true_support": _support_lists(run, found.true_offer),
            "pred_support": _support_lists(run, found.pred_offer),
        }
    )


def chosen_mistakes(run: Run, true: object, pred: object) -> Mistakes:
    """Return the mistakes with these class ids, where None stands for any."""
    samples.require_query_ids(run)
    found, class_of = samples.mistakes_of(run), run.episodes.offers.columns["classes"]
    keep = np.ones(len(found.sample), bool)
    for name, class_id, offers in (
        ("true", true, found.true_offer),
        ("pred", pred, found.pred_offer),
    ):
        if class_id is not None:
            [position] = run.classes.positions([as_id(class_id, name)], name)
            keep &= class_of[offers] == position
    return Mistakes(*(column[keep] for column in found))


def supports_of(run: Run, offers: Array) -> Ragged:
    """Return the supports of some offers, as a row for each."""
    if "supports" not in run.roles:
        return Ragged.from_sizes(np.zeros_like(offers), support=offers[:0])
    episodes = run.episodes
    by_offer = episodes.support_offers.argsort(kind="stable")
    support = episodes.tables["supports"].columns["support"][by_offer]
    return Ragged.from_sizes(episodes.offer_supports, support=support).take(offers)


def _support_lists(run: Run, offers: Array) -> pd.Series:
    supports = supports_of(run, offers)
    ids = run.sample_ids[supports["support"]].tolist()
    lists = [ids[start:stop] for start, stop in pairwise(supports.starts.tolist())]
    return pd.Series(lists, dtype=object)


def _sample_table(run: Run, chosen: Array) -> pd.DataFrame:
    classes, uses, found = run.classes, samples.uses_of(run), samples.mistakes_of(run)
    is_chosen = np.zeros(len(run.sample_ids), bool)
    is_chosen[chosen] = True
    own = is_chosen[found.sample]
    answers = run.episodes.offers["classes"][found.pred_offer[own]]
    taken_for = samples.commonest(found.sample[own], answers, len(is_chosen))[chosen]
    index, class_of = (
        pd.Index(run.sample_ids[chosen], name="id"),
        run.sample_classes[chosen],
    )
    return pd.DataFrame(
        {
            "class_id": np.array(classes.ids)[class_of],
            "name": np.array(classes.names, object)[class_of],
            "queries": uses.queries[chosen],
            "errors": uses.errors[chosen],
            "error_rate": ratio(uses.errors, uses.queries)[chosen],
            # As objects, or pandas would turn ids beside a None into floats.
            "taken_for": pd.Series(
                np.array([*classes.ids, None], object)[taken_for], index, object
            ),
            "supports": uses.supports[chosen],
        },
        index,
    )
