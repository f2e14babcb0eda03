import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_classification

from export.estimators.growth import GrowthPlan, Network
from fieldelm import IIRVFLClassifier
from tests.support.ridge import batch_ridge

ROWS, LABELS = make_classification(200, 6, n_informative=4, n_classes=3, random_state=0)
TARGETS = np.eye(3)[LABELS]


class Recorded(np.random.RandomState):
    """Keeps the batches of raw candidates that it hands out."""

    def __init__(self, seed):
        super().__init__(seed)
        self.batches = []

    def uniform(self, *arguments):
        self.batches.append(super().uniform(*arguments))
        return self.batches[-1]


def network(variant, candidates=10):
    return Network(
        ROWS, TARGETS, np.ones(200), GrowthPlan(variant, candidates, 1.0, 0.01), most_nodes=30
    )


def gains(candidates, residual):
    outputs = expit(ROWS @ candidates[:, :-1].T + candidates[:, -1]).T
    return np.array([(output @ residual) ** 2 / (output @ output) for output in outputs])


@pytest.mark.parametrize(("variant", "candidates"), [("i", 1), ("ei", 40)])
def test_a_greedy_step_takes_the_best_candidate_and_leaves_old_weights(variant, candidates):
    grown, random = network(variant), Recorded(0)
    beta, residual = grown.beta, grown.residual
    grown.grow(random)
    (drawn,) = random.batches
    totals = gains(drawn, residual).sum(axis=1)
    assert len(drawn) == candidates
    assert np.array_equal(grown.nodes[0], drawn[totals.argmax()])
    assert np.array_equal(grown.beta[:-1], beta)
    assert np.square(residual).sum() - np.square(grown.residual).sum() == pytest.approx(
        totals.max()
    )


def test_each_node_is_the_best_smoothed_candidate_that_keeps_the_errors_convex():
    grown, outcomes = network("ii", candidates=1), set()
    errors = [np.square(grown.residual).sum(axis=0)]
    grown.grow(Recorded(0))
    for seed in range(1, 30):
        random, residual, last = Recorded(seed), grown.residual, grown.nodes[-1]
        errors.append(np.square(residual).sum(axis=0))
        grown.grow(random)
        raw = np.vstack(random.batches)
        candidates = np.vstack([a * last + (1 - a) * raw for a in (0.4, 0.5, 0.6, 0.7)])
        each = gains(candidates, residual)
        convex = (each <= errors[-2] - errors[-1]).all(axis=1)
        assert convex.any() or len(random.batches) == 5
        best = np.where(convex | ~convex.any(), each.sum(axis=1), -1).argmax()
        assert grown.nodes[-1] == pytest.approx(candidates[best])
        outcomes.add(convex.any())
    assert outcomes == {True, False} and grown.fallbacks > 0
    assert grown.beta == pytest.approx(batch_ridge(grown.columns, LABELS, 1.0, 3, 0.01), abs=1e-7)


def test_growth_stops_at_the_tolerance():
    model = IIRVFLClassifier(tol=7.5, random_state=0).fit(ROWS, LABELS)
    assert 1 < model.n_nodes_ < 100
    assert np.linalg.norm(model.scores(ROWS) - TARGETS) <= 7.5


def test_greedy_weights_fit_worse_than_refitted_ones_and_cannot_go_online():
    greedy, refitted = (
        IIRVFLClassifier(variant="i", refit=refit, random_state=0).fit(ROWS, LABELS)
        for refit in (False, True)
    )
    errors = [np.linalg.norm(model.scores(ROWS) - TARGETS) for model in (greedy, refitted)]
    assert errors[1] < 0.9 * errors[0]
    assert not hasattr(greedy, "partial_fit")
