import pytest

import fieldelm
from export.scoring import folds
from export.scoring.stretches import stretches_of
from tests.support.files import impulse_sample, write_files
from tests.support.tones import SMALL, saved, take, takes, tone
from tests.support.watch import watch_recordings


def split_of(recordings):
    return folds.split(stretches_of(recordings), background=(), step_s=1.0)


def test_sorted_group_i_is_held_out_in_fold_i_mod_5():
    split = split_of(takes(groups="gfedcba", seconds=2))
    held = [{one.group for one in split.fold(number).held} for number in split.numbers]
    assert held == [{"a", "f"}, {"b", "g"}, {"c"}, {"d"}, {"e"}]


def samples_in(stretches):
    return [(one.name, time) for one in stretches for time in one.signals["accel"].times]


@pytest.mark.parametrize(
    ("rare", "rule", "by_time"),
    [("ab", "groups", []), ("af", "stratified groups", []), ("a", "stratified groups", ["shrill"])],
)
def test_no_fold_trains_on_what_it_scores_or_lacks_a_class(rare, rule, by_time):
    recordings = [*takes(groups="abcdef", seconds=2), *takes(["shrill"], rare)]
    split, everything = split_of(recordings), sorted(samples_in(recordings))
    assert (split.rule, split.by_time) == (rule, by_time)
    parts = list(map(split.fold, split.numbers))
    assert sorted(samples_in(one for fold in parts for one in fold.held)) == everything
    for _, kept, held in parts:
        assert len({one.scenes[0].label for one in kept}) == 4
        assert sorted(samples_in(kept + held)) == everything


def test_labels_that_only_the_group_gives_away_score_no_better_than_chance(run_json, tmp_path):
    """Any window that leaked across folds would be recognised by its recording's pitch."""
    pitches = ["slow", "mid", "fast", "shrill"]
    recordings = [take(label, kind, kind) for label, kind in zip("abab", pitches, strict=True)]
    assert run_json("evaluate", saved(tmp_path, recordings), *SMALL)["accuracy"] <= 0.5


def test_the_scores_count_windows_that_do_not_overlap(run_json, data, tmp_path):
    saved(tmp_path, [take("slow", "cy", kind="fast", seconds=3), take("mid", "cy", seconds=0.5)])
    result = run_json("evaluate", data, tmp_path, *SMALL)
    assert result["confusion"] == [[18, 0, 0], [0, 18, 0], [3, 0, 18]]
    assert result["recall"] == {"fast": 1, "mid": 1, "slow": 18 / 21}
    assert (result["accuracy"], result["windows"], result["skipped"]) == (54 / 57, 57, 1)
    assert result["groups"] == {"ann": 1, "bo": 1, "cy": 18 / 21}


def test_one_group_is_split_by_time_and_flagged(run, tmp_path):
    done = run("evaluate", saved(tmp_path, takes(groups=["ann"], seconds=10)), *SMALL)
    assert "(optimistic) of 30 windows from held-out stretches of time" in done.stdout
    assert "Record it on another day" in done.stderr


def test_a_model_is_scored_as_it_stands(run, run_json, data, out):
    run("train", data, "--out", out, *SMALL, "--no-score")
    fresh = saved(out.parent / "fresh", takes(["mid", "shrill"], ["dee"]))
    result = run_json("evaluate", fresh, "--model", out)
    assert (result["recall"], result["optimistic"]) == ({"mid": 1, "shrill": 0}, [])
    assert "was trained on or taught ann, bo, cy" in run("evaluate", data, "--model", out).stderr


def test_no_score_leaves_out_a_class(run, run_json, refused, data, tmp_path, out):
    rare = saved(tmp_path / "rare", [take("shrill", seconds=1)])
    assert run_json("evaluate", data, rare, *SMALL)["recall"]["shrill"] == 0

    run("train", data, "--out", out, *SMALL, "--no-score")
    later = saved(tmp_path / "later", [take("mid", "dee")])
    assert "says nothing of fast, slow" in run("evaluate", later, "--model", out).stdout
    saved(later, [take("fast", "dee", seconds=0.5)])
    refused("No recording of 'fast' is as long", 1, "evaluate", later, "--model", out)


def test_an_edge_impulse_export_trains_on_its_training_split_and_is_scored_on_the_other(
    run_json, tmp_path, out
):
    def sample(kind, group):
        return impulse_sample(9.81 * tone(kind, group)["accel"].values[:250])

    files = {f"training/{k}.{g}.json": sample(k, g) for k in ("slow", "fast") for g in "12"}
    files |= {f"testing/{label}.3.json": sample("slow", label) for label in ("slow", "fast")}
    files["testing/anomaly.1.json"] = sample("mid", "1")
    export = write_files(tmp_path / "export", files)
    held_out = run_json("train", export, "--out", out, *SMALL)["held_out"]
    assert (held_out["split"], held_out["confusion"]) == ("test split", [[0, 4], [0, 4]])
    assert run_json("inspect", out)["training"]["recordings"] == 4
    for options in (SMALL, ("--model", out)):
        assert run_json("evaluate", export, *options)["confusion"] == held_out["confusion"]


@pytest.fixture
def replayed(run, run_json, data, tmp_path, out):
    def replayed(recordings):
        run("train", data, "--out", out, *SMALL, "--no-score")
        in_order = [saved(tmp_path / f"take{at}", [one]) for at, one in enumerate(recordings)]
        return run_json("evaluate", *in_order, "--model", out)["stream"]

    return replayed


def test_the_replay_counts_misses_false_events_and_delay(replayed):
    found = replayed([take("mid"), take("fast"), take("fast", kind="slow")])
    expected = {
        "recordings": 3,
        "accuracy": 2 / 3,
        "misses": 1,
        "false_events": 1,
        "false_events_per_hour": 3600 / 18,
        "delay_s": 1.25,  # an event starts with its second window
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_recordings_too_short_for_an_event_are_played_end_to_end(replayed):
    found = replayed([*takes(["slow", "fast"], seconds=1.8), take("mid", kind="slow", seconds=1)])
    assert (found["joined"], found["recordings"], found["misses"]) == (True, 7, 1)
    assert found["seconds"] == pytest.approx(11.8)
    assert 1 <= found["delay_s"] < 2


def test_a_take_model_is_also_scored_sliding(run_json, tmp_path, out):
    data = saved(tmp_path / "data", takes(seconds=2))
    result = run_json("train", data, "--out", out, "--window", "take", "--option", "hidden=256")
    assert result["held_out"]["windows"] == result["held_out"]["stream"]["windows"] == 9


def test_method_all_compares_those_that_fit_and_says_why_not(run, run_json, tmp_path):
    data = saved(tmp_path, takes(["slow", "fast"], "ab", seconds=4))
    rows = {row["method"]: row for row in run_json("evaluate", data, "--method", "all")["methods"]}
    assert "thermal camera" in rows.pop("flame")["skipped"]
    assert list(rows) == ["auto", "oselm", "mslrf", "mkeln", "fuzzy", "iirvfl"]
    for row in rows.values():
        assert row["windows"] == 8
        assert min(row[key] for key in ("training_s", "latency_ms", "file_bytes", "device_mb")) > 0
    assert rows["auto"]["accuracy"] == rows["mslrf"]["accuracy"] == 1


def test_real_shoulder_exercises_reach_85_per_cent_for_new_people():
    recordings = watch_recordings()
    samples = [one.signals["accel"].values for one in recordings]
    labels, people = [one.label for one in recordings], [one.group for one in recordings]
    model = fieldelm.train(samples, labels, groups=people, rate=50, unit="g", window=2.0)
    assert model.manifest.training["held_out"]["windows"] == 2369
    assert model.manifest.training["held_out"]["accuracy"] >= 0.85
