"""How two simulated methods answer, and how often they are right in truth.

Each answer has a *level*: the method's skill on the class, plus a normal effect of the
sample, of the training, and so on. It is right if the level and some noise add up to
more than zero. So every true value has a closed form, which `chance` gives.

The first axis of a level or of an effect is the method.
"""

import numpy as np
from scipy.special import ndtr

METHODS = 0, 1
SKILL = 0.8  # about 75% right
CLEAR_GAP = 0.2  # about 5 points

# The standard deviation of each effect.
CLASS_SD = 0.5
SAMPLE_SD = 1.0
PATIENT_SD = 0.7
SUPPORT_SD = 0.3
TRAINING_SD = 0.06
NOISE_SD = 0.4  # new in every answer


def draw_skills(rng, gap, classes):
    """Return each method's skill on each class. Method 0 leads by the gap."""
    skill = SKILL + rng.normal(0, CLASS_SD, classes)
    return np.stack([skill + gap, skill])


def draw_effects(rng, sd, shape, correlation=0.8):
    """Return effects as (2, *shape). What is hard for one method often is for both."""
    common = rng.normal(0, sd, shape)
    own = rng.normal(0, sd, (len(METHODS), *shape))
    return np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own


def draw_samples(rng, classes, each, *, are_redrawn):
    """Return the effects of `each` samples a class, as (2, classes * each).

    If a verdict is for these very samples, luck with them must favour neither method.
    Method 1 then gets method 0's effects within each class, in its own order of ease.
    """
    effects = draw_effects(rng, SAMPLE_SD, (classes, each))
    if not are_redrawn:
        ranks = effects[1].argsort().argsort()
        effects[1] = np.take_along_axis(np.sort(effects[0]), ranks, axis=1)
    return effects.reshape(len(METHODS), -1)


def gain_from(shots):
    """Return what so many times the supports add to a level."""
    return 0.2 * np.log(shots)


def answer(rng, gt, level, classes):
    """Return the predictions at some levels. A wrong one is any other class."""
    is_right = level + rng.normal(0, NOISE_SD, gt.shape) > 0
    another = (gt + rng.integers(1, classes, gt.shape)) % classes
    return np.where(is_right, gt, another)


def chance(level, *redrawn_sds):
    """Return the chance of a right answer, over the noise and some further effects."""
    variance = NOISE_SD**2 + sum(sd**2 for sd in redrawn_sds)
    return ndtr(level / np.sqrt(variance))
