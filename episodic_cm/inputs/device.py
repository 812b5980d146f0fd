"""Tensors on a GPU: wait for it once, and let only the counts of a mask cross.

Nothing here judges input. What is at all unusual goes to the host, whole, where the
usual checks accept it or name its fault.
"""

import sys
from typing import Any, TypeAlias

from episodic_cm.core.types import Array
from episodic_cm.inputs.arrays import as_ids
from episodic_cm.inputs.masks import is_mask

# Class lists, gt, pred, episode ids, and the three arguments on samples or None.
Arguments: TypeAlias = tuple[Any, Any, Any, Any, Any]


def on_gpu(values: object) -> bool:
    """Tell whether `values` is a torch tensor on a CUDA device."""
    return getattr(values, "is_cuda", False) is True


def fetched(*arguments: Any) -> list[Any]:
    """Return the arguments with their tensors on the host, after a single wait."""
    devices = set()

    def start_copy(values: Any) -> Any:
        # A class list may have a plain id at one end, such as the background's.
        if type(values) in (list, tuple) and any(map(on_gpu, values[:1] + values[-1:])):
            return list(map(start_copy, values))
        if not on_gpu(values):
            return values
        devices.add(values.device)
        return values.detach().contiguous().to("cpu", non_blocking=True)

    copies = list(map(start_copy, arguments))
    for device in devices:
        _wait_for(device)
    return copies


def from_gpu(
    arguments: Arguments, label_space: str, ignore_index: int | None, *, batch: bool
) -> tuple[Array | None, Arguments]:
    """Return the arguments on the host, or tables of counts for `gt` and `pred`."""
    classes, gt, pred, ids, samples = arguments
    if samples is None:
        bordered = _start_counting(classes, gt, pred, label_space, ignore_index, batch)
        if bordered is not None:
            bordered, classes, ids = fetched(bordered, classes, ids)
            tables = _tables_of(bordered.numpy(), from_scores=pred.ndim > gt.ndim)
            if tables is not None:
                return tables, (classes, None, None, ids, None)
    classes, gt, pred, ids, *others = fetched(classes, gt, pred, ids, *samples or ())
    return None, (classes, gt, pred, ids, tuple(others) or None)


def _start_counting(
    classes: Any,
    gt: Any,
    pred: Any,
    label_space: str,
    ignore_index: int | None,
    is_batch: bool,
) -> Any:
    """Queue the counting of masks, and return a table for each episode; or None."""
    if not (on_gpu(gt) and on_gpu(pred) and gt.ndim == 1 + is_batch):
        return None
    if not is_mask(gt.shape[-1], 1) or gt.device != pred.device:
        return None
    torch = sys.modules["torch"]
    if not is_batch:
        gt, pred = gt[None], pred[None]
    shape = _shape(classes)
    count, way = len(gt), shape[-1] if shape else 0
    integers = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64
    floats = torch.float16, torch.bfloat16, torch.float32, torch.float64
    is_scores = pred.dtype in floats and pred.shape == (*gt.shape, way)
    if not (
        shape == ((count, way) if is_batch else (way,))
        and way > 1
        and is_mask(gt.shape[-1], way)
        and gt.dtype in integers
        and (is_scores or (pred.dtype in integers and pred.shape == gt.shape))
        and label_space in ("local", "global")
    ):
        return None

    gt = true = gt.long()
    if is_scores:
        best, answers = pred.detach().max(dim=-1)
        answers = answers.where(best.isfinite(), -1)
    else:
        answers = pred.long()
    if label_space == "global":
        ids = _class_ids(classes, gt)
        if ids is None:
            return None
        true = _positions(gt, ids)
        answers = answers if is_scores else _positions(answers, ids)

    # A border around each table takes the labels that are out of range.
    side = way + 2
    cells = true.clamp(-1, way).mul_(side).add_(answers.clamp(-1, way)).add_(side + 1)
    weights = (
        torch.ones_like(cells) if ignore_index is None else gt.ne(ignore_index).long()
    )
    tables = torch.zeros((count, side * side), dtype=torch.int64, device=gt.device)
    return tables.scatter_add_(1, cells, weights).view(count, side, side)


def _tables_of(whole: Array, *, from_scores: bool) -> Array | None:
    """Return the fetched counts of each episode, unless the host must have a look."""
    tables = whole[:, 1:-1, 1:-1]
    # Scores that all tie would give nothing but label 0.
    may_tie = from_scores and not tables[:, :, 1:].any(axis=(1, 2)).all()
    return None if may_tie or tables.sum() < whole.sum() else tables


def _wait_for(device: Any) -> None:
    sys.modules["torch"].cuda.current_stream(device).synchronize()


def _shape(classes: Any) -> tuple[int, ...]:
    """Return the shape of class lists, without reading any that are on a GPU."""
    if isinstance(classes, list | tuple):
        return (len(classes), *(_shape(classes[0]) if classes else ()))
    return tuple(getattr(classes, "shape", ()))


def _class_ids(classes: Any, gt: Any) -> Any:
    """Return integer class lists beside `gt`, a row for each episode; or None."""
    if not on_gpu(classes):
        ids = as_ids(classes, "episode_classes")
        if ids.dtype.kind == "U":
            return None
        classes = sys.modules["torch"].tensor(ids.tolist())
    return classes.to(gt.device, gt.dtype, non_blocking=True).reshape(len(gt), -1)


def _positions(labels: Any, ids: Any) -> Any:
    """Return the local label of each class id, or -1."""
    ordered, order = ids.contiguous().sort()
    found = sys.modules["torch"].searchsorted(ordered, labels.contiguous())
    local = order.gather(1, found.clamp_(max=ids.shape[1] - 1))
    return local.where(ids.gather(1, local) == labels, -1)
