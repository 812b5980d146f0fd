"""Shrink large torch tensors on their device, and copy only the result to the host.

Copying a mask, or its scores, can take far longer than the model did. So this rewrites
a call as a small one with the same counts: scores become the labels that win, and masks
become their distinct pairs of labels, each with a weight.

Nothing is checked here. Whenever anything is unusual, there is no small call, and the
caller copies the tensors whole. It does so too if its checks refuse the small call, so
that every error is the host's.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.inputs.arrays import INTEGER, to_numpy
from episodic_cm.inputs.labels import Rules
from episodic_cm.inputs.no_answers import with_no_answers

# Under this many numbers, one copy is faster than the kernels that would shrink them.
_FEWEST_NUMBERS = 40_000
# What a row of scores gives if it has no winner.
_ALL_MINUS_INF, _HAS_NAN = -1, -2
# Where any id may come, those in this range are counted on the device.
_USUAL_IDS = range(2**15)


class SmallCall(NamedTuple):
    """Labels on the host, which give the same counts as a call's tensors."""

    gt: Any
    pred: Array
    weights: Array | None  # how many queries each pair of labels stands for, if not 1


class _Labels(NamedTuple):
    """A tensor of labels, and the values that it should hold."""

    values: Any
    usual: range
    special: int | None  # one more, such as the `ignore_index`, which may be any number

    @property
    def num_codes(self) -> int:
        """How many codes there are: the usual values, two ends, and the special one."""
        return self.usual.stop - self.usual.start + 3


def is_large_on_device(values: Any) -> bool:
    """Tell whether copying something whole would be slower than shrinking it first."""
    return not getattr(values, "is_cpu", True) and values.numel() >= _FEWEST_NUMBERS


def shrunk(
    gt: Any, pred: Any, class_ids: Array | None, rules: Rules, *, has_query_ids: bool
) -> SmallCall | None:
    """Return a small call in place of one whose `pred` is large and on a device.

    `class_ids` has shape (way,) for one episode, or (B, way) for a meta-batch. It is
    None for a test set without declared classes.
    """
    batch = () if class_ids is None else class_ids.shape[:-1]
    label_axes = len(batch) + 1
    if not _is_plain(pred) or tuple(pred.shape[: len(batch)]) != batch:
        return None
    has_scores = pred.ndim == label_axes + 1
    if has_scores:
        # A run's first scores are checked for faults in the loop, which needs them all.
        has_all_columns = (
            class_ids is not None and pred.shape[-1] == class_ids.shape[-1]
        )
        if rules.is_first or not (has_all_columns and pred.is_floating_point()):
            return None
        if pred.shape[-1] < 2:  # one column holds labels
            return None
        pred = _winners(pred)
    elif pred.ndim != label_axes:
        return None

    weights = None
    if not has_query_ids and _is_mask(gt, pred):
        usual = _label_range(class_ids, rules)
        true = _Labels(gt, usual, rules.ignore_index)
        answers = _Labels(pred, usual, _as_number(rules.no_answer))
        if has_scores and class_ids is not None:
            answers = _Labels(pred, range(class_ids.shape[-1]), _ALL_MINUS_INF)
        if (pairs := _distinct_pairs(true, answers)) is None:
            return None
        gt, pred, weights = (column.reshape(*batch, -1) for column in pairs)
    pred = to_numpy(pred)
    if has_scores and class_ids is not None:
        pred = _labels_of_winners(pred, class_ids, rules)
    return None if pred is None else SmallCall(gt, pred, weights)


def _is_plain(values: Any) -> bool:
    """Tell whether this is a dense tensor, of a type that all of torch supports."""
    torch = sys.modules["torch"]
    integers = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64
    floats = torch.float16, torch.bfloat16, torch.float32, torch.float64
    is_dense = torch.is_tensor(values) and values.layout == torch.strided
    return is_dense and values.numel() > 0 and values.dtype in (*integers, *floats)


def _is_mask(gt: Any, pred: Any) -> bool:
    """Tell whether true labels are many, and lie beside the answers on their device."""
    return (
        is_large_on_device(gt)
        and _is_plain(gt)
        and gt.device == pred.device
        and gt.shape in (pred.shape, pred.shape[-1:])  # episodes may share their gt
    )


def _winners(scores: Any) -> Any:
    """Return the column of the highest score in each row, the first on a tie."""
    top, best = scores.detach().max(dim=-1)
    best.masked_fill_(top == -np.inf, _ALL_MINUS_INF)
    return best.masked_fill_(top != top, _HAS_NAN)  # a NaN is the top of its row


def _labels_of_winners(best: Array, class_ids: Array, rules: Rules) -> Array | None:
    """Return the winning columns as a caller would give them as labels."""
    lowest = best.min()
    if lowest == _HAS_NAN or (lowest == _ALL_MINUS_INF and rules.no_answer is None):
        return None
    labels = best
    if rules.label_space == "global":
        labels = np.take_along_axis(class_ids, best, axis=-1)
    return with_no_answers(labels, best < 0) if lowest < 0 else labels


def _label_range(class_ids: Array | None, rules: Rules) -> range:
    """Return a range that holds every label that the host would take."""
    if class_ids is not None and rules.label_space == "local":
        return range(class_ids.shape[-1])
    if class_ids is None or class_ids.dtype.kind == "U":
        return _USUAL_IDS
    return range(int(class_ids.min()), int(class_ids.max()) + 1)


def _as_number(no_answer: Id | None) -> int | None:
    """Return the number that stands for no answer among numbers, if one does."""
    is_number = no_answer is not None and INTEGER.fullmatch(str(no_answer))
    return int(str(no_answer)) if is_number else None


def _distinct_pairs(true: _Labels, answers: _Labels) -> list[Array] | None:
    """Return the true label, the answer and the count of each episode's distinct pairs.

    Each has shape (B, P). An episode with fewer than P pairs is filled up with its last
    one, at a count of zero.
    """
    torch, device = sys.modules["torch"], answers.values.device
    if not (_can_be_coded(true) and _can_be_coded(answers)):
        return None
    count = len(answers.values) if answers.values.ndim > 1 else 1
    shape = count, true.num_codes, answers.num_codes
    if (num_keys := count * true.num_codes * answers.num_codes) >= 2**63:
        return None
    key_type = torch.int32 if num_keys < 2**31 else torch.int64  # which sorts faster

    keys = _codes(true, key_type) * answers.num_codes + _codes(answers, key_type)
    if count > 1:
        episodes = torch.arange(count, dtype=key_type, device=device)
        keys += episodes[:, None] * (num_keys // count)
    distinct, counts = torch.unique(keys, return_counts=True)
    distinct, counts = to_numpy(torch.stack([distinct.long(), counts]))  # one copy

    episode, true_codes, answer_codes = np.unravel_index(distinct, shape)
    (gt, is_odd_gt), (pred, is_odd_pred) = map(
        _values, (true, answers), (true_codes, answer_codes)
    )
    if is_odd_gt.any() or (is_odd_pred & (gt != true.special)).any():
        return None
    sizes = np.bincount(episode)[:, None]
    places = np.arange(sizes.max())
    rows = sizes.cumsum(axis=0) - sizes + np.minimum(places, sizes - 1)
    return [gt[rows], pred[rows], counts[rows] * (places < sizes)]


def _can_be_coded(labels: _Labels) -> bool:
    """Tell whether every value that has a code is exact in the labels' type."""
    largest = max(
        abs(labels.usual.start), abs(labels.usual.stop), abs(labels.special or 0)
    )
    if not labels.values.is_floating_point():
        return largest < 2**63 - 1
    return bool(largest < 2 / sys.modules["torch"].finfo(labels.values.dtype).eps)


def _codes(labels: _Labels, key_type: Any) -> Any:
    """Return codes from 1 for the usual values, and the last for the special one.

    All other values, and so all faults, get one of the two codes around the usual ones.
    """
    values, below = labels.values.detach(), labels.usual.start - 1
    whole = values.long()  # also, a uint8 would take -100 for 156
    codes = (whole.clamp(below, labels.usual.stop) - below).to(key_type)
    if labels.special is not None:
        codes.masked_fill_(whole == labels.special, labels.num_codes - 1)
    if values.is_floating_point():
        codes.masked_fill_(whole != values, 0)  # a fraction, inf or NaN
    return codes


def _values(labels: _Labels, codes: Array) -> tuple[Array, Array]:
    """Undo `_codes`, and mark the codes that stand for other values."""
    is_odd = (codes == 0) | (codes == labels.num_codes - 2)
    values = np.where(is_odd, 0, codes - 1) + labels.usual.start
    values[codes == labels.num_codes - 1] = labels.special or 0
    return values, is_odd
