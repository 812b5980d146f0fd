"""The one way in: from the arguments of a call to a checked `Batch`."""

from itertools import compress, repeat
from typing import Any

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.batch import Batch
from episodic_cm.core.columns import (
    PRED,
    QUERY_IDS,
    SUPPORT_IDS,
    TRUE,
    Columns,
    rows_of,
)
from episodic_cm.core.ragged import Ragged, starts_of
from episodic_cm.inputs import devices
from episodic_cm.inputs.arrays import as_array, as_ids
from episodic_cm.inputs.calls import Call, Rules, by_argument
from episodic_cm.inputs.labels import check_labels
from episodic_cm.inputs.masks import FEWEST_PIXELS, count_masks
from episodic_cm.inputs.no_answers import as_answers
from episodic_cm.inputs.probabilities import score_columns
from episodic_cm.inputs.scores import (
    check_winners,
    check_wiring,
    columns_of,
    in_class_order,
    winners,
)
from episodic_cm.inputs.shapes import (
    check_further_shapes,
    query_shapes,
    refuse_shuffled_queries,
    support_shapes,
)
from episodic_cm.inputs.values import as_numbers, check_finite


def read(call: Call, rules: Rules) -> Batch | None:
    """Check a call, and return it as a batch, or None if none of its queries counts."""
    _make_arrays(call, rules)
    _check_shapes(call, rules)
    if call.sizes[0] >= FEWEST_PIXELS:
        count_masks(call)
    if rules.ignore_index is not None:
        _drop_ignored(call, rules.ignore_index)
    if not any(call.sizes):
        return None
    pred = call.queries[PRED]
    if call.has_winners or pred.ndim == 2:
        _choose_answers(call, rules)
    check_labels(call, rules)
    if rules.value_columns:
        check_finite(call.queries | call.episodes, rules.value_columns)
    if rules.scores:
        true, best = call.queries[TRUE], call.queries[PRED]
        call.queries |= score_columns(pred, true, best, rules.scores, rules.is_first)
    return call


def _make_arrays(call: Call, rules: Rules) -> None:
    """Put tables in class order, mark missing answers, and shrink large tensors."""
    queries, supports = call.queries, call.supports
    pred: Any = queries[PRED]
    if type(pred) is not np.ndarray or len(queries) > 2:
        _refuse_shuffled(queries, "gt", call)
        for name in rules.value_columns:
            _place_value(call, name)
        if devices.is_large_on_device(pred):
            devices.shrink(call, rules)
        else:
            queries[PRED] = _in_class_order(pred, call, rules)
    queries[TRUE] = as_array(queries[TRUE], "gt")
    queries[PRED] = as_answers(queries[PRED], rules.no_answer, "pred")
    if QUERY_IDS in queries:
        queries[QUERY_IDS] = as_ids(queries[QUERY_IDS], QUERY_IDS)
    if supports:
        _refuse_shuffled(supports, "support_labels", call)
        supports[SUPPORT_IDS] = as_ids(supports[SUPPORT_IDS], SUPPORT_IDS)
        supports[TRUE] = as_array(supports[TRUE], "support_labels")


def _refuse_shuffled(columns: Columns, labels: str, call: Call) -> None:
    """Refuse pandas objects in different orders. `labels` names the true ones."""
    if call.lead or any(map(hasattr, columns.values(), repeat("iloc"))):
        refuse_shuffled_queries(by_argument(columns, labels), bool(call.lead))


def _place_value(call: Call, name: str) -> None:
    """Make a value a column of the queries or of the episodes, as its axes say."""
    numbers, axes = as_numbers(call.queries.pop(name), name), len(call.lead) + 1
    if numbers.ndim != axes - 1:
        is_column = numbers.ndim > axes and numbers.shape[-1] == 1  # as `gt` may be
        call.queries[name] = numbers[..., 0] if is_column else numbers
    elif call.is_test_set:
        raise ValueError(
            f"{name} is one number, but a batch of a test set is no episode; give one "
            "for each query, as a loss with reduction='none' does"
        )
    else:
        call.episodes[name] = numbers.astype(float).reshape(-1)


def _in_class_order(pred: Any, call: Call, rules: Rules) -> Any:
    """Return `pred`, with any table of scores as an array in class order."""
    settings = rules.classes.name_of, rules.label_space, "pred"
    if not call.lead:
        if not hasattr(pred, "columns"):
            return pred
        return in_class_order(pred, call.first_classes(rules), *settings)
    is_list = isinstance(pred, list | tuple) and len(pred) == len(call.ids)
    if not (is_list and any(map(columns_of, pred))):
        return pred
    way = call.ways[0]
    return [
        in_class_order(table, call.classes[n * way : (n + 1) * way], *settings)
        for n, table in enumerate(pred)
    ]


def _check_shapes(call: Call, rules: Rules) -> None:
    """Check that all columns line up, and put the episodes' rows end to end."""
    queries, lead = call.queries, call.lead
    gt, pred = queries[TRUE], queries[PRED]
    if lead or gt.ndim != 1 or gt.shape != pred.shape or not gt.size:
        if call.is_test_set and gt.shape[:1] == pred.shape[:1] == (0,):
            gt = pred = np.zeros(0, int)  # an empty batch records nothing
        else:
            # One column holds labels, unless it is the scores of a one-way episode.
            has_columns = pred.ndim > len(lead) + 1
            is_one_way = rules.scores and call.ways[0] == 1 and has_columns
            gt, pred = query_shapes(gt, pred, lead, call.ways[0] or None)
            pred = pred[..., None] if is_one_way else pred
        queries[TRUE], queries[PRED] = _for_each_episode(gt, lead), pred
    if len(queries) > 2 or call.episodes:
        check_further_shapes(queries, call.episodes, lead)
    call.sizes = [gt.shape[-1]] * len(call.ids)
    if supports := call.supports:
        supports[TRUE] = _for_each_episode(supports[TRUE], lead)
        support_shapes(supports[SUPPORT_IDS], supports[TRUE], lead)
        call.support_sizes = [supports[TRUE].shape[-1]] * len(call.ids)
    if lead:
        call.queries, call.supports = _end_to_end(queries), _end_to_end(supports)


def _for_each_episode(labels: Array, lead: tuple[int, ...]) -> Array:
    """Repeat the labels that all episodes of a meta-batch share."""
    return np.tile(labels, (*lead, 1)) if lead and labels.ndim == 1 else labels


def _end_to_end(columns: Columns) -> Columns:
    return {name: each.reshape(-1, *each.shape[2:]) for name, each in columns.items()}


def _drop_ignored(call: Call, ignore_index: int) -> None:
    """Drop the ignored queries and supports, and each episode with no query left."""
    call.queries, call.sizes = _not_ignored(call.queries, call.sizes, ignore_index)
    if call.supports:
        call.supports, call.support_sizes = _not_ignored(
            call.supports, call.support_sizes, ignore_index
        )
    if all(call.sizes) or not any(call.sizes):
        return
    kept = np.array(call.sizes) > 0
    call.classes = list(compress(call.classes, kept.repeat(call.ways)))
    call.episodes = rows_of(call.episodes, kept)
    if call.supports:
        call.supports = rows_of(call.supports, kept.repeat(call.support_sizes))
    call.ids = list(compress(call.ids, kept))
    call.ways, call.sizes, call.support_sizes = (
        list(compress(each, kept))
        for each in (call.ways, call.sizes, call.support_sizes)
    )


def _not_ignored(
    rows: Columns, sizes: Any, ignore_index: int
) -> tuple[Columns, list[int]]:
    """Return the rows that count, and how many of those each episode has."""
    keep = rows[TRUE] != ignore_index
    if len(sizes) == 1:
        return rows_of(rows, keep), [int(np.count_nonzero(keep))]
    left = Ragged(starts_of(sizes), {}).sum(keep.astype(np.int64))
    return rows_of(rows, keep), left.tolist()


def _choose_answers(call: Call, rules: Rules) -> None:
    """Turn each row of scores into the column that wins."""
    best, may_abstain = call.queries[PRED], rules.no_answer is not None
    if call.has_winners:  # which a device has found
        check_winners(best, "pred", may_abstain)
        return
    if not call.ways[0]:
        raise ValueError(
            "pred holds scores, but nothing says which class each column is; declare "
            "the classes with num_classes=, class_ids= or class_names=, or pass labels"
        )
    if rules.is_first:
        check_wiring(best[: call.sizes[0]], call.first_classes(rules), "pred")
    call.queries[PRED], call.has_winners = winners(best, "pred", may_abstain), True
