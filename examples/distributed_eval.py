"""Share one evaluation among several processes, and count each episode once.

torchrun --nproc-per-node 3 examples/distributed_eval.py -o run.npz
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

import episodic_cm as ecm


def main() -> None:
    """Evaluate this rank's share, and let rank 0 report on the whole."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", default="run.npz")
    parser.add_argument("--episodes", type=int, default=1000)
    args = parser.parse_args()
    # NCCL takes a GPU for each rank, and gathers on the one that is current.
    has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu")
    if has_gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if has_gpus else "gloo")

    # Stands for your dataset and model. An index means one episode on every rank.
    episodes = list(
        ecm.datasets.omniglot_episodes(args.episodes, seed=0, with_ids=True)
    )
    agg = ecm.EpisodeAggregator(class_names=ecm.datasets.load_omniglot().class_names)
    for index in DistributedSampler(episodes):
        episode_classes, gt, pred, sample_ids = episodes[index]
        pred = torch.as_tensor(pred, device=device)  # where a model leaves it
        agg.add_episode(episode_classes, gt, pred, episode_id=index, **sample_ids)

    whole = ecm.distributed.all_gather(agg)
    if dist.get_rank() == 0:
        print(f"Rank 0 saw {agg.num_episodes} of {whole.num_episodes} episodes.")
        print(f"They were gathered through {dist.get_backend()}.")
        print(whole.report())
        whole.save(args.output)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
