"""Real few-shot episodes to try the library on, with no download."""

from episodic_cm.datasets.omniglot import (
    Omniglot,
    load_omniglot,
    omniglot_episodes,
    omniglot_image,
)

__all__ = ["Omniglot", "load_omniglot", "omniglot_episodes", "omniglot_image"]
