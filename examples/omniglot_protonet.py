"""Train a Conv-4 prototypical network on Omniglot and embed the test classes.

This script made the embeddings and the drawings in ``episodic_cm.datasets``. It
needs PyTorch, tqdm, and a folder that holds ``images_background_small1.zip`` and
``images_background_small2.zip`` from https://github.com/brendenlake/omniglot::

    python examples/omniglot_protonet.py FOLDER -o omniglot.npz
"""

import argparse
import string
import zipfile
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from PIL import Image
from torch import nn
from tqdm import trange

TRAIN_ALPHABETS = ("Early_Aramaic", "Japanese_(katakana)", "Sanskrit", "Tagalog")
TEST_ALPHABETS = ("Balinese", "Greek", "Korean", "Latin")
# Omniglot numbers the characters of these two in alphabetical order.
LETTERS = {"Greek": "αβγδεζηθικλμνξοπρστυφχψω", "Latin": string.ascii_lowercase}
SIDE = 28
WAY, SHOT, QUERIES = 30, 1, 4

Character = tuple[str, int]


def read_characters(folder: Path) -> dict[Character, list[Image.Image]]:
    """Map (alphabet, number) to its drawings."""
    # Keyed by file name, because Greek and Latin are in both archives.
    drawings: dict[Character, dict[str, Image.Image]] = defaultdict(dict)
    for archive_path in sorted(folder.glob("*.zip")):
        with zipfile.ZipFile(archive_path) as archive:
            for member in archive.namelist():
                path = PurePosixPath(member)
                if not path.match("*/character*/[0-9]*.png"):
                    continue
                with archive.open(member) as file:
                    image = Image.open(file).convert("L")
                number = int(path.parts[-2].removeprefix("character"))
                drawings[path.parts[-3], number][path.name] = image
    return {
        character: [files[name] for name in sorted(files)]
        for character, files in sorted(drawings.items())
    }


def as_tensor(characters: list[list[Image.Image]]) -> torch.Tensor:
    """Return (classes, drawings, 1, SIDE, SIDE), with ink = 1."""
    small = [
        [image.resize((SIDE, SIDE), Image.Resampling.LANCZOS) for image in drawings]
        for drawings in characters
    ]
    return torch.tensor(1 - np.array(small, np.float32) / 255)[:, :, None]


def save_drawings(characters: list[list[Image.Image]], path: Path) -> None:
    """Write the drawings in the order of the embeddings, at one bit a pixel."""
    ink = np.concatenate([np.array(drawings) < 128 for drawings in characters])
    np.savez_compressed(path, ink=np.packbits(ink, axis=2))


def conv4() -> nn.Module:
    """Build the usual four-block encoder, with 64 outputs for 28 x 28 inputs."""
    layers: list[nn.Module] = []
    for channels in (1, 64, 64, 64):
        layers += [
            nn.Conv2d(channels, 64, 3, padding=1),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    return nn.Sequential(*layers, nn.Flatten())


def episode_loss(encoder: nn.Module, images: torch.Tensor) -> torch.Tensor:
    """Draw one episode from (classes, drawings, ...) images and score it."""
    classes = torch.randperm(len(images))[:WAY, None]
    drawings = torch.rand(WAY, images.shape[1]).argsort()[:, : SHOT + QUERIES]
    features = encoder(images[classes, drawings].flatten(0, 1)).unflatten(0, (WAY, -1))
    prototypes = features[:, :SHOT].mean(dim=1)
    queries = features[:, SHOT:].flatten(0, 1)
    scores = -(queries[:, None] - prototypes).square().sum(dim=-1)
    labels = torch.arange(WAY).repeat_interleave(QUERIES)
    return nn.functional.cross_entropy(scores, labels)


@torch.no_grad()
def embed(encoder: nn.Module, images: torch.Tensor) -> np.ndarray:
    """Return float16 embeddings of shape (classes, drawings, 64)."""
    encoder.eval()
    features = torch.stack([encoder(drawings) for drawings in images])
    encoder.train()
    return features.half().numpy()


def train(
    train_images: torch.Tensor, test_images: torch.Tensor, steps: int
) -> dict[str, np.ndarray]:
    """Return test embeddings after a third of the steps and after all of them."""
    # Each quarter turn of a character counts as a class of its own.
    rotated = torch.cat([train_images.rot90(turns, (3, 4)) for turns in range(4)])
    encoder = conv4()
    optimizer = torch.optim.Adam(encoder.parameters(), lr=1e-3)
    progress = trange(steps, desc="training")
    for step in progress:
        if step == steps // 3:
            early = embed(encoder, test_images)
        loss = episode_loss(encoder, rotated)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
    return {"early": early, "final": embed(encoder, test_images)}


def character_name(alphabet: str, number: int) -> str:
    """Name a character so that Latin o and Greek omicron can be told apart."""
    letter = LETTERS[alphabet][number - 1] if alphabet in LETTERS else f"{number:02}"
    return f"{alphabet} {letter}"


def main() -> None:
    """Read the archives, train, and write the embeddings and the drawings."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the Omniglot .zip archives")
    parser.add_argument("-o", "--output", type=Path, default=Path("omniglot.npz"))
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")

    characters = read_characters(args.folder)
    found = {alphabet for alphabet, _ in characters}
    if missing := sorted({*TRAIN_ALPHABETS, *TEST_ALPHABETS} - found):
        parser.error(f"no archive in {args.folder} holds {', '.join(missing)}")
    train_classes = [c for c in characters if c[0] in TRAIN_ALPHABETS]
    test_classes = [c for c in characters if c[0] in TEST_ALPHABETS]

    drawings_path = args.output.with_stem(f"{args.output.stem}_drawings")
    save_drawings([characters[c] for c in test_classes], drawings_path)
    torch.manual_seed(args.seed)
    embeddings = train(
        as_tensor([characters[c] for c in train_classes]),
        as_tensor([characters[c] for c in test_classes]),
        args.steps,
    )
    np.savez_compressed(
        args.output,
        names=[character_name(*character) for character in test_classes],
        alphabets=[alphabet for alphabet, _ in test_classes],
        **embeddings,
    )
    print(f"Wrote embeddings of {len(test_classes)} classes to {args.output}")


if __name__ == "__main__":
    main()
