"""Merge the aggregators of all `torch.distributed` ranks."""

import sys
from functools import partial
from typing import Any

from episodic_cm.aggregator import EpisodeAggregator
from episodic_cm.collecting.merging import merge_runs
from episodic_cm.results import merge, merged


def all_gather(agg: EpisodeAggregator, group: Any = None) -> EpisodeAggregator:
    """Return the merge of every rank's aggregator, on every rank.

    All ranks of the group must call this. The episodes that a ``DistributedSampler``
    or Accelerate hands out again, to even out the ranks, count once. With episode ids,
    the first rank's answer stands. So do the queries of `add_queries`, if they have
    `query_ids`; without those, their padding cannot be seen and stays in.

    Parameters
    ----------
    agg : EpisodeAggregator
        This rank's episodes. It stays unchanged.
    group : torch.distributed.ProcessGroup, optional
        The default group if omitted.

    Returns
    -------
    EpisodeAggregator
        The merge in rank order, or a copy of `agg` if no process group is running.

    Examples
    --------
    >>> agg = ecm.EpisodeAggregator()
    >>> agg.add_episode([7, 3], gt=[0, 0, 1], pred=[0, 1, 1])
    >>> ecm.distributed.all_gather(agg)  # at the end of the loop, on every rank
    <EpisodeAggregator: 2 classes, 1 episode>
    """
    # A program that has not imported torch has no process group.
    dist = sys.modules.get("torch.distributed")
    if dist is None or not dist.is_available() or not dist.is_initialized():
        return merge([agg])
    if dist.get_rank(group) < 0:
        raise ValueError("this rank is not in group; call all_gather on its ranks only")
    parts = [agg] * dist.get_world_size(group)
    dist.all_gather_object(parts, agg, group=group)
    return merged(parts, partial(merge_runs, are_ranks=True))
