import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from fieldelm import OSELMClassifier
from tests.support.ridge import batch_ridge, relative_error

ROWS, NUMBERS = load_iris(return_X_y=True)
NAMES = np.array(["wave", "10", "círculo"])[NUMBERS]


def oselm(**settings):
    return OSELMClassifier(**{"n_hidden": 40, "random_state": 0} | settings)


@given(st.permutations(range(150)), st.sets(st.integers(1, 149), max_size=6))
def test_any_chunks_in_any_order_give_the_model_that_fit_gives(order, cuts):
    online = oselm()
    for chunk in np.split(np.array(order), sorted(cuts)):
        online.partial_fit(ROWS[chunk], NAMES[chunk], classes=NAMES[chunk])
    batch = oselm().fit(ROWS, NAMES)
    assert online.classes_.tolist() == batch.classes_.tolist() == ["10", "círculo", "wave"]
    assert relative_error(online.beta_, batch.beta_) < 1e-9


@pytest.mark.parametrize("solver", ["primal", "dual"])
@pytest.mark.parametrize(
    "chosen", [np.arange(0, 150, 25), np.tile([0, 50, 100], 170)], ids=["few rows", "repeated rows"]
)
def test_both_solvers_give_ridge_on_degenerate_data(solver, chosen):
    rows = np.column_stack([ROWS, np.full(150, 9.81)])[chosen]
    model = oselm(n_hidden=200, solver=solver, standardize=True, C=100).fit(rows, NUMBERS[chosen])
    expected = batch_ridge(model.hidden(rows), NUMBERS[chosen], 1.0, 3, 0.01)
    assert relative_error(model.beta_, expected) < 1e-9


def test_a_label_that_is_not_declared_is_refused_and_changes_nothing():
    model = oselm().fit(ROWS, NAMES)
    before = model.beta_
    with pytest.raises(ValueError, match=r"\['wavy'\] are not among .* name it in classes="):
        model.partial_fit(ROWS[:2], ["wave", "wavy"])
    with pytest.raises(ValueError, match="negative"):
        model.partial_fit(ROWS[:1], ["new"], classes=["new"], sample_weight=[-1])
    with pytest.raises(ValueError, match="string and number"):
        model.partial_fit(ROWS[:1], [7], classes=[7])
    assert len(model.classes_) == 3
    assert np.array_equal(model.beta_, before)


def test_a_new_class_with_a_longer_name_is_predicted_in_full():
    model = oselm().fit(ROWS[50:], NAMES[50:])
    model.partial_fit(ROWS[:50], ["a much longer name"] * 50, classes=["a much longer name"])
    assert set(model.predict(ROWS[:50])) == {"a much longer name"}


def test_fit_starts_afresh_and_models_share_nothing():
    first, second = oselm().fit(ROWS, NAMES), oselm().fit(ROWS, NUMBERS)
    assert first.predict(ROWS[:1]).tolist() == ["wave"]
    assert np.array_equal(first.fit(ROWS, NUMBERS).beta_, second.beta_)


def test_a_failed_fit_does_not_leave_half_of_the_last_model():
    model = oselm().fit(ROWS, NAMES)
    with pytest.raises(ValueError, match="n_hidden"):
        model.set_params(n_hidden=0).fit(ROWS[:, :2], NAMES)
    with pytest.raises(NotFittedError):
        model.predict(ROWS[:, :2])
