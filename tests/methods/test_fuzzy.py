import numpy as np
import pytest
from scipy import optimize, special
from sklearn.datasets import load_iris

from export.estimators.rules import FuzzyRules
from export.estimators.summaries import FRAME_MEASURES, FrameMeasures, SeriesSummary
from export.estimators.views import SharedFactors
from fieldelm import FuzzyClassifier

IRIS = load_iris()
VIEWS = ["sepal", "sepal", "petal", "petal"]


def two_rules(geometric):
    rules = FuzzyRules(2, geometric, seed=0).fit(np.zeros((1, 2)))
    rules.widths_[:], rules.allowed_[:] = 0.25, False
    rules.read_[:] = [[True, True], [True, False]]
    rules.allowed_[[1, 2], 0, 0] = rules.allowed_[3, 1, 0] = rules.allowed_[4, 0, 1] = True
    rules.shares_ = rules.shares()
    return rules


@pytest.mark.parametrize("geometric", [False, True])
def test_firing_strengths_worked_by_hand(geometric):
    # From (0, 0.5), "low", "medium" and "very high" are 1, 2 and 4 widths away; "high" is 1.
    low, medium, very_high, high = np.exp(-(np.array([1, 2, 4, 1]) ** 2) / 2)
    first = (low + medium - low * medium) * high
    strengths = np.array([np.sqrt(first) if geometric else first, very_high])
    firing = two_rules(geometric).transform([[0, 0.5]])[0]
    assert firing == pytest.approx(2 * strengths / strengths.sum(), rel=1e-5)


def test_rules_read_as_they_fire():
    assert two_rules(True).conditions(["speed", "heat"]) == [
        "speed is low or medium, and heat is high",
        "speed is very high",
    ]


def test_no_rule_is_empty_or_always_true():
    rules = FuzzyRules(200, True, seed=0).fit(np.zeros((1, 2)))
    assert rules.read_.any(axis=0).all()
    assert set(rules.allowed_.sum(axis=0).ravel()) == {1, 2, 3, 4}


def test_many_inputs_do_not_leave_one_rule_with_all_the_weight():
    rows = np.random.default_rng(0).random((5, 649), np.float32)
    assert FuzzyRules(49, True, seed=0).fit_transform(rows).max() < 2


def test_shared_factors_rebuild_both_views_as_well_as_least_squares():
    random = np.random.default_rng(0)
    rows = random.random((120, 3)) ** 3 @ random.random((3, 12)) ** 3 / 3
    layer = SharedFactors(np.arange(12) // 6, 3, seed=0).fit(rows)
    factors = layer.transform(rows)
    best = np.linalg.norm([optimize.nnls(layer.bases_.T, row)[1] for row in rows])
    error = np.linalg.norm(factors @ layer.bases_ - rows)
    assert factors.min() >= 0
    assert error < 1.1 * best and error < 0.1 * np.linalg.norm(rows)


def test_view_weights_are_the_softmax_of_the_views_errors_and_stay_frozen():
    model = FuzzyClassifier(views=VIEWS, random_state=0).fit(IRIS.data, IRIS.target)
    weights = dict(model.view_weights_)
    parts = zip(np.hsplit(model.hidden(IRIS.data), 3), np.vsplit(model.beta_, 3), strict=True)
    errors = [
        np.square(hidden @ beta / weight - np.eye(3)[IRIS.target]).sum() / 150
        for (hidden, beta), weight in zip(parts, weights.values(), strict=True)
    ]
    assert list(weights.values()) == pytest.approx(special.softmax(-np.array(errors) / 0.3))
    assert weights["petal"] > weights["sepal"]
    assert model.partial_fit(IRIS.data[:9], [2] * 9).view_weights_ == weights


def test_each_views_rules_name_its_own_columns():
    model = FuzzyClassifier(5, views=VIEWS, random_state=0)
    rules = model.fit(IRIS.data, IRIS.target_names[IRIS.target]).rules(IRIS.feature_names)
    assert list(rules) == ["petal", "sepal", "hidden view"]
    assert all(rule.startswith("if petal") and "sepal" not in rule for rule in rules["petal"])
    assert all("shared factor" in rule for rule in rules["hidden view"])
    verdicts = [rule.rpartition("then ")[2] for lines in rules.values() for rule in lines]
    assert verdicts == model.classes_[model.beta_.argmax(axis=1)].tolist()


def test_the_measures_of_a_ramp_are_what_their_names_say():
    window = np.column_stack([np.arange(20.0), np.full(20, 7.0)])[None]
    summary = SeriesSummary(detailed=True).fit(window)
    found = dict(zip(summary.names(20, ["ax", "ay"]), summary.transform(window)[0], strict=True))
    expected = {"ax level": 9.5, "ax trend": 10, "ax low": 0, "ax high": 19, "ay level": 7}
    expected |= {"ax variation": np.log(399 / 12), "ax medium change": np.log(16), "ay trend": 0}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_the_measures_of_a_warm_bar_are_what_their_names_say():
    frames = np.full((1, 1, 5, 9), 20.0)
    frames[..., 1, 4:9] += 9
    found = dict(zip(FRAME_MEASURES, FrameMeasures().fit_transform(frames)[0, 0], strict=True))
    expected = {"peak above the mean": 8, "contrast": 8**0.5, "warm area": 1 / 9}
    expected |= {"warm spot's row": 0.25, "warm spot's column": 0.75}
    expected |= {"warm spot's height": 0, "warm spot's width": 2**0.5 / 8}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)
