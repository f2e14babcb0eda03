"""Mirrored and turned copies are used when other rooms need them, and never erase a class."""

import numpy as np
import pytest

import fieldelm
from export.methods.auto.symmetry import turned

RANDOM = np.random.default_rng(0)
SHAPES = {
    "ell": [(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2)],
    "bar": [(n, 0) for n in range(6)],
}
SHAPES["tee"] = [(0, 0), (0, 1), (0, 2), (1, 1), (2, 1), (3, 1)]


def scene(cells, turn, corner=None):
    frame = RANDOM.normal(20, 0.2, (1, 12, 12)).astype(np.float32)
    top, left = corner or RANDOM.integers(2, 5, 2)
    for row, column in cells:
        frame[0, top + row, left + column] += 5
    return turned(frame, turn)


def trained(rooms, rate=None, **options):
    """Each room is a dict of a label and a function that draws it."""
    rows = [
        (draw(), x, n)
        for n, room in enumerate(rooms)
        for x, draw in room.items()
        for _ in range(15)
    ]
    frames, labels, groups = zip(*rows, strict=True)
    options["hidden"] = 256
    return fieldelm.train(
        {"thermal": np.array(frames)},
        labels,
        groups=groups,
        rate=rate,
        options=options,
        score=False,
    )


def room(turn):
    return {name: lambda cells=cells: scene(cells, turn) for name, cells in SHAPES.items()}


def accuracy(model, drawn):
    frames = {"thermal": np.array([draw() for draw in drawn.values() for _ in range(20)])}
    return np.mean(model.predict(frames) == np.repeat(list(drawn), 20))


def symmetry(model):
    return model.manifest.training["details"]["symmetry"]


def test_rooms_that_differ_by_a_turn_choose_the_copies():
    model = trained([room(0), room(3), room(5)])
    assert (symmetry(model), accuracy(model, room(6))) == ("all", pytest.approx(1, abs=0.05))


def test_one_room_needs_the_option():
    plain, told = trained([room(0)] * 3), trained([room(0)] * 3, symmetry="all")
    assert symmetry(plain) == "none"
    assert accuracy(plain, room(6)) < 0.9 < accuracy(told, room(6))


@pytest.mark.parametrize("kind", ["direction", "place"])
def test_a_direction_or_a_place_survives_even_where_the_other_classes_would_gain(kind):
    dot = [(0, 0), (0, 1), (1, 0), (1, 1)]
    if kind == "place":
        pair = {"left": lambda: scene(dot, 0, (5, 1)), "right": lambda: scene(dot, 1, (5, 1))}
    else:
        arrow = [(0, 0), (1, 1), (2, 2), (3, 1), (4, 0)]
        pair = {"left": lambda: scene(arrow, 1), "right": lambda: scene(arrow, 0)}
    assert accuracy(trained([room(turn) | pair for turn in (0, 3, 5)]), pair) >= 0.95


def test_a_clip_is_known_wherever_in_the_frame_its_subject_is():
    def clip(cells, top, left):
        frames = RANDOM.normal(20, 0.2, (3, 24, 32)).astype(np.float32)
        for row, column in cells:
            frames[:, top + 2 * row :, left + 2 * column :][:, :2, :2] += 5
        return frames

    def near_the_middle(cells):
        return lambda: clip(cells, RANDOM.integers(5, 8), RANDOM.integers(11, 14))

    model = trained([{name: near_the_middle(cells) for name, cells in SHAPES.items()}] * 3, rate=4)
    places = [(top, left) for top in range(2, 11) for left in range(3, 23)]
    for name, cells in SHAPES.items():
        clips = np.array([clip(cells, *place) for place in places])
        assert np.mean(model.predict({"thermal": clips}) == name) >= 0.95
