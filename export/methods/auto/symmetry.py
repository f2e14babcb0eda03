"""Whether mirrored and turned copies of the frames keep their labels, and those copies.

They carry a model to a room where the camera hangs otherwise. They would erase classes that are a
direction or a place, so they are used only if groups that were held out gain by them.
"""

from itertools import product
from typing import Literal

import numpy as np
from scipy import linalg

from edge.arrays import Floats, Floats32, Ints
from export.estimators.layer import new_seed
from export.methods.auto.frames import FrameFeatures
from export.methods.auto.variation import LEAST_SPREAD
from export.methods.base import Examples
from export.methods.folds import inner_folds

Symmetry = Literal["none", "mirror", "flips", "all"]
# In a turn's number, 1 swaps left and right, 2 top and bottom, and 4 rows and columns.
TURNS: dict[Symmetry, int] = {"none": 1, "mirror": 2, "flips": 4, "all": 8}
MOST_WINDOWS, MOST_VALUES = 8000, 40_000_000  # with the copies
TRIED_WINDOWS = 600
RIDGE = 0.1  # for rows of unit energy
# Copies must save this share of the held-out error, and the errors of so many windows by luck.
LEAST_GAIN, LUCKY_WINDOWS = 0.06, 8
# Or they may leave that error nearly as it was, if they mend this share of the wrong answers.
TIED, LEAST_MENDED = 1.05, 0.25
ALIKE = 1.35  # of symmetries whose errors lie within this factor, the widest is taken
MERGED = 0.4  # two classes are, if the shares taken for each other rise by this much in all


def turned(clips: Floats32, turn: int) -> Floats32:
    """A frame that is not square keeps its shape: it is cut, and its edges are drawn out."""
    clips = clips[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]
    if turn & 4:
        rows, columns = clips.shape[-2:]
        down = (np.arange(rows) + (columns - rows) // 2).clip(0, columns - 1)
        across = (np.arange(columns) + (rows - columns) // 2).clip(0, rows - 1)
        clips = clips.swapaxes(-1, -2)[..., down, :][..., across]
    return clips


def with_copies(examples: Examples, symmetry: Symmetry, random: np.random.RandomState) -> Examples:
    """Each window, followed by its copies. A large set gets fewer, of turns drawn at random."""
    values = sum(windows.size for windows in examples.inputs.values())
    count = min(TURNS[symmetry], MOST_WINDOWS // len(examples), MOST_VALUES // values)
    if symmetry == "none":
        return examples
    turns = random.random((len(examples), TURNS[symmetry])).argsort(axis=1)[:, : max(1, count)]
    copies = examples.subset(np.arange(len(examples)).repeat(turns.shape[1]))
    for name, turn in product(_cameras(examples), range(1, TURNS[symmetry])):
        clips, rows = copies.inputs[name], turns.ravel() == turn
        clips[rows] = turned(clips[rows], turn)
    return copies


def best_symmetry(examples: Examples, random: np.random.RandomState) -> Symmetry:
    """The one under which a linear model of the frames does best on held-out groups."""
    folds = inner_folds(examples.labels, examples.groups)
    if not _cameras(examples) or np.ptp(folds) == 0 or np.ptp(examples.labels) == 0:
        return "none"
    rows = random.permutation(len(examples))[:TRIED_WINDOWS]
    tried = examples.subset(rows)
    features = np.concatenate([_features(tried, name, random) for name in _cameras(tried)], axis=2)
    truth = np.eye(len(examples.classes))[tried.labels]
    scores = {name: _held_out(features[:n], truth, folds[rows]) for name, n in TURNS.items()}
    errors = {name: float(np.square(own - truth).mean()) for name, own in scores.items()}
    mixed = {name: _confusions(own, truth) for name, own in scores.items()}
    safe = [name for name in TURNS if (mixed[name] - mixed["none"]).max() < MERGED]
    bar = errors["none"] * (1 - LEAST_GAIN - LUCKY_WINDOWS / len(tried))
    wrong = {name: np.sum(own.argmax(axis=1) != tried.labels) for name, own in scores.items()}
    most_wrong = min((1 - LEAST_MENDED) * wrong["none"], wrong["none"] - LUCKY_WINDOWS / 2)
    worst = min(TIED * errors["none"], ALIKE * min(errors[name] for name in safe))
    good = [name for name in safe if errors[name] < worst]
    return good[-1] if any(errors[x] < bar or wrong[x] <= most_wrong for x in good) else "none"


def _cameras(examples: Examples) -> list[str]:
    return [spec.name for spec in examples.contract.sensors if spec.shape]


def _features(examples: Examples, camera: str, random: np.random.RandomState) -> Floats32:
    """(turns, windows, features), with each block's share of a unit energy."""
    clips, turns = examples.inputs[camera], range(TURNS["all"])
    mixed = np.concatenate([turned(clips[turn :: len(turns)], turn) for turn in turns])
    layer = FrameFeatures(new_seed(random)).fit(mixed)
    features = np.array([layer.transform(turned(clips, turn)) for turn in turns])
    shares = np.array([block.prior / layer.blocks_.count(block) for block in layer.blocks_])
    scales = np.sqrt(shares / shares.sum()) / (features.std(axis=(0, 1)) + LEAST_SPREAD)
    return np.asarray(features * scales, dtype=np.float32)


def _held_out(features: Floats32, truth: Floats, folds: Ints) -> Floats:
    """The scores of the windows as they are, by models that learned the other folds' copies."""
    scores = np.zeros_like(truth)
    for held in (folds == fold for fold in np.unique(folds) if (folds != fold).any()):
        rows = features[:, ~held].reshape(-1, features.shape[2])
        centre, prior = rows.mean(axis=0), truth[~held].mean(axis=0)
        gram = ((rows - centre).T @ (rows - centre)).astype(np.float64) / len(features)
        moments = (features[:, ~held].mean(axis=0) - centre).T @ (truth[~held] - prior)
        beta = linalg.solve(gram + RIDGE * np.eye(len(gram)), moments, assume_a="pos")
        scores[held] = (features[0, held] - centre) @ beta + prior
    return scores


def _confusions(scores: Floats, truth: Floats) -> Floats:
    """For each pair of classes, the share of each that was taken for the other, added up."""
    given = np.eye(truth.shape[1])[scores.argmax(axis=1)]
    shares = truth.T @ given / truth.sum(axis=0).clip(min=1)[:, None]
    np.fill_diagonal(shares, 0)
    return np.asarray(shares + shares.T)
