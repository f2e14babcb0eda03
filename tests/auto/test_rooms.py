"""A camera's model follows its room, unless the room's own warmth is the class. All simulated."""

from collections import Counter

import numpy as np
import pytest

import fieldelm
from edge.engine.engine import Engine
from edge.model.lesson import Lesson
from edge.signals.signal import joined
from edge.signals.windows import cut
from tests.support.cli import wait_for
from tests.support.service import RunningService, playing
from tests.support.signals import frames as signal_of

RATE_HZ, SIDE, SKIN, USUAL = 8, 16, 33.0, 22.0
ROWS, COLUMNS = np.indices((SIDE, SIDE))
RANDOM = np.random.default_rng(0)


def spot(row, column, radius=2.0):
    row, column = np.reshape(row, (-1, 1, 1)), np.reshape(column, (-1, 1, 1))
    return np.exp(-((ROWS - row) ** 2 + (COLUMNS - column) ** 2) / radius**2)


def empty(seconds, room=USUAL):
    return room + 0.05 * ROWS + RANDOM.normal(0, 0.2, (int(seconds * RATE_HZ), SIDE, SIDE))


def sit(seconds, room=USUAL, place=None):
    return empty(seconds, room) + 0.4 * (SKIN - room) * spot(*(place or RANDOM.uniform(3, 12, 2)))


def crossing(seconds):
    path = RANDOM.permutation([2, 13])
    return spot(RANDOM.uniform(3, 12), np.linspace(*path, int(seconds * RATE_HZ)))


def walk(seconds, room=USUAL):
    return empty(seconds, room) + 0.4 * (SKIN - room) * crossing(seconds)


def trained(classes, **options):
    takes = [(draw(4), name, day) for name, draw in classes.items() for day in [0, 1, 2] * 6]
    clips, labels, days = zip(*takes, strict=True)
    settings = {"rate": RATE_HZ, "unit": "degC", "window": 2, "hop": 2, "score": False}
    options |= {"hidden": 256, "symmetry": "none"}
    return fieldelm.train({"thermal": clips}, labels, groups=days, options=options, **settings)


def results(model, *clips):
    return model.stream().feed({"thermal": np.concatenate(clips)})


def labels(found):
    return ["unknown" if x.unknown else x.label for x in found if x.type == "window"]


def details(model):
    found = model.manifest.training["details"]
    return found["absolute temperature"], found["slow changes"]


def sunrise(seconds=600):
    return empty(seconds) + np.linspace(0, 6, seconds * RATE_HZ)[:, None, None] * spot(4, 4, 2.5)


PEOPLE = {"empty": empty, "sit": sit, "walk": walk}


@pytest.fixture(autouse=True)
def own_noise():
    """A test's frames do not depend on which tests ran before it."""
    RANDOM.bit_generator.state = np.random.PCG64(1).state


@pytest.fixture(scope="module")
def model():
    RANDOM.bit_generator.state = np.random.PCG64(0).state
    return trained(PEOPLE)


@pytest.mark.parametrize("warming", [-3, 0, 2, 5])
def test_people_are_known_on_a_warmer_or_colder_day_and_nothing_alarms(model, warming):
    for label, draw in PEOPLE.items():
        found = results(model, *(draw(4, USUAL + warming) for _ in range(10)))
        assert Counter(labels(found))[label] >= 18
        assert not [x for x in found if x.type == "alarm"]


def test_a_patch_of_sun_is_nobody_and_hides_nobody(model):
    someone = sit(10, place=(11, 11)) + 6 * spot(4, 4, 2.5)
    assert labels(results(model, sunrise(), someone)) == ["empty"] * 300 + ["sit"] * 5


def test_the_sun_is_seen_if_the_user_wants_slow_changes_kept():
    assert labels(results(trained(PEOPLE, room=False), sunrise()))[-1] != "empty"


def test_someone_still_from_the_start_is_seen_for_an_hour_and_leaves_no_ghost(model):
    found = labels(results(model, sit(3600, USUAL + 2), empty(10, USUAL + 2)))
    assert Counter(found[:1800])["sit"] >= 1782
    assert found[1795:] == ["sit"] * 5 + ["empty"] * 5


def walking(start, end, radius=2.0, seconds=6):
    """The warmth of someone on the way from one place to another."""
    return 4.4 * spot(*np.linspace(start, end, seconds * RATE_HZ).T, radius)


def scene(*warmths):
    warmth = np.concatenate(warmths)
    return empty(len(warmth) / RATE_HZ) + warmth


def lasting(seconds, warmth):
    return np.broadcast_to(warmth, (seconds * RATE_HZ, SIDE, SIDE))


MUG, PAN = 8 * spot(4, 4, 0.8), 35 * (spot(4, 4, 3) > 0.5)


@pytest.mark.parametrize("thing", [MUG, PAN], ids=["small", "hotter than skin"])
def test_a_thing_that_turns_warm_joins_the_room_hides_nobody_and_leaves_no_ghost(model, thing):
    cooling = thing * np.linspace(1, 0.9, 120 * RATE_HZ)[:, None, None]
    beside = lasting(10, 0.9 * thing + 4.4 * spot(11, 11))
    found = labels(results(model, scene(lasting(10, 0), cooling, beside, lasting(20, 0))))
    assert found[40:70] == ["empty"] * 25 + ["sit"] * 5
    assert found[71:] == ["empty"] * 9


def test_something_hotter_than_boiling_water_goes_on_alarming(model):
    found = results(model, scene(lasting(10, 0), lasting(120, 4 * PAN)))
    assert [x.phase for x in found if x.type == "alarm"][-1:] == ["start"]


def test_a_mug_that_someone_leaves_behind_joins_the_room(model):
    arriving = walking((14, 18), (5, 6)) + 8 * spot(*np.linspace((13, 16), (4, 4), 48).T, 0.8)
    staying, leaving = lasting(100, MUG + 4.4 * spot(5, 6)), MUG + walking((5, 6), (20, 8))
    found = labels(results(model, scene(arriving, staying, leaving, lasting(100, MUG))))
    assert "empty" not in found[3:53]
    assert found[-15:] == ["empty"] * 15


def swaying(seconds, radius):
    sway = 0.15 * np.sin(np.arange(seconds * RATE_HZ) * 2 * np.pi / (9 * RATE_HZ))
    return 4.4 * spot(4 + sway, 4 + 0 * sway, radius)


@pytest.mark.parametrize(
    "person",
    [
        lambda: [walking((9, -2), (4, 4), 1.0), lasting(3600, 4.4 * spot(4, 4, 1.0))],
        lambda: [walking((4, 2), (4, 4), 1.0, seconds=1), lasting(3600, 4.4 * spot(4, 4, 1.0))],
        lambda: [swaying(600, 1.0), lasting(3000, 4.4 * spot(4, 4, 1.0))],
        lambda: [lasting(3600, MUG + 4.4 * spot(5, 6))],
        lambda: [lasting(3600, PAN + 4.4 * spot(6, 8))],
    ],
    ids=["far, walked in", "far, one step", "far, swayed", "with a mug", "by a pan"],
)
def test_someone_who_might_pass_for_a_thing_is_still_seen_after_an_hour(model, person):
    assert "empty" not in labels(results(model, scene(lasting(4, 0), *person())))[5:]


def test_after_two_still_hours_only_what_walked_in_is_still_someone(model):
    radiator, someone = 6 * spot(3, 12, 2.5), lasting(7300, 4.4 * spot(12, 4))
    frames = scene(lasting(4, 0), walking((12, -3), (12, 4)), someone, lasting(10, 0)) + radiator
    assert labels(results(model, frames))[-10:] == ["sit"] * 5 + ["empty"] * 5


def test_the_room_outlives_a_restart(model, tmp_path):
    def run(frames, count):
        signals = {"thermal": signal_of(frames.reshape(-1, SIDE**2), (SIDE, SIDE))}
        with (
            playing(signals, speed=20, loop=False) as (_, sensors),
            RunningService(tmp_path / "state", ["--model", path, *sensors]) as service,
        ):
            wait_for(lambda: len(service.windows) >= count, "the windows")
        return [line["label"] for line in service.windows[:count]]

    model.save(path := tmp_path / "room.felm")
    sun = 6 * spot(4, 4, 2.5)
    assert run(np.concatenate([sunrise(120), empty(20) + sun]), 68) == ["empty"] * 68
    assert run(empty(20) + sun, 8) == ["empty"] * 8
    assert run(sit(20, place=(11, 11)) + sun, 8) == ["sit"] * 8
    assert run(empty(20), 8) == ["empty"] * 8  # the sun has gone meanwhile


def test_a_lesson_in_the_sun_keeps_the_room_that_the_stream_saw(model):
    engine, contract = Engine(model.learner.snapshot()), model.manifest.contract
    clip = np.concatenate([sunrise(), empty(60) + 6 * spot(4, 4, 2.5)]).reshape(-1, SIDE**2)
    lines = engine.feed_timed({"thermal": signal_of(clip, (SIDE, SIDE))}, {"thermal": RATE_HZ})
    lesson = Lesson.of("empty", joined([engine.between(650, 660)]))
    seen = [list(x.scores.values()) for x in lines if x.type == "window"][-5:]
    np.testing.assert_allclose(model.scores(cut(lesson.signals, contract).inputs), seen, atol=0.1)

    taught = fieldelm.Model(model.file.with_lessons([lesson]))
    assert labels(results(taught, sit(10, place=(4, 4)))) == ["sit"] * 5


def test_a_bearing_that_warms_slowly_is_still_seen():
    def machine(seconds, bearing):
        return empty(seconds, RANDOM.uniform(20, 24)) + 5 * crossing(seconds) + bearing

    model = trained({"well": lambda s: machine(s, 0), "hot": lambda s: machine(s, 6 * spot(4, 4))})
    assert details(model) == ("ignored", "seen")
    clips = [machine(4, rise * spot(4, 4)) for rise in np.linspace(0, 6, 150)]
    found = labels(results(model, *clips))
    assert (found[:5], found[-5:]) == (["well"] * 5, ["hot"] * 5)


@pytest.mark.parametrize(
    "classes",
    [
        {"cold": lambda s: empty(s, 20), "warm": lambda s: empty(s, 24)},
        {
            "cold": lambda s: empty(s) + 5 * crossing(s),
            "warm": lambda s: empty(s) + 8 * crossing(s),
        },
    ],
    ids=["a whole surface", "things that pass"],
)
def test_a_class_that_is_a_temperature_is_told_by_it(classes):
    model = trained(classes)
    for label, draw in classes.items():
        assert labels(results(model, *(draw(4) for _ in range(10)))) == [label] * 20
