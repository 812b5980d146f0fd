"""Run the Lightning recipe, with the arguments ACCELERATOR DEVICES.

It trains for two epochs, and then a new model and trainer resume for a third.
That trainer also runs the recipe for a test set.
"""

import sys

import lightning
import numpy as np
import torch
from helpers import RECIPES

import episodic_cm as ecm

FEATURES = torch.tensor(ecm.datasets.load_omniglot().embeddings.reshape(-1, 64)[:400])
LABELS = np.arange(400) // 20
SAMPLER = ecm.EpisodeSampler(LABELS, episodes=31)  # two ranks need padding

recipe = {"ecm": ecm, "names": list("abc")}
exec(*RECIPES["Lightning"], recipe)
exec(*RECIPES["A test set under Lightning"], recipe)


class Model(recipe["FewShotModule"]):
    """Looks at more of the features each epoch, so that the epochs differ."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, support, support_labels, query):
        used = 4 * (self.current_epoch + 1)
        prototypes = support[support_labels.argsort(), :used]
        return -(query[:, None, :used] - prototypes).square().sum(-1)

    def training_step(self, batch, batch_index):
        return self.weight.square().sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(epochs, checkpoint=None):
    accelerator, devices = sys.argv[1:]
    tasks = [(e, FEATURES[e.support_ids], FEATURES[e.query_ids]) for e in SAMPLER]
    trainer = lightning.Trainer(
        accelerator=accelerator,
        devices=int(devices),
        strategy="ddp",
        max_epochs=epochs,
        logger=lightning.pytorch.loggers.TensorBoardLogger(".", version=0),
    )
    trainer.fit(
        Model(),
        torch.utils.data.DataLoader(range(4)),
        torch.utils.data.DataLoader(tasks, batch_size=None),
        ckpt_path=checkpoint,
    )
    return trainer


def test(trainer):
    """Test on 81 samples, of which the first, which pads a rank, is among 9 wrong."""
    gt, module = torch.arange(81) % 3, recipe["Classifier"]()
    scores = torch.eye(3)[(gt + (torch.arange(81) < 9)) % 3]
    module.weight, module.forward = torch.nn.Parameter(torch.ones(1)), lambda x: x
    samples = torch.utils.data.TensorDataset(scores, gt, torch.arange(81))
    [metrics] = trainer.test(module, torch.utils.data.DataLoader(samples, 16))
    assert abs(metrics["accuracy"] - 72 / 81) < 1e-6


if __name__ == "__main__":
    test(fit(3, checkpoint=fit(2).checkpoint_callback.best_model_path))
