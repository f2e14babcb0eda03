"""``--method fuzzy``: RR-EL-FS-CVH on named measures, with each sensor as a view."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from edge.contract import Contract
from edge.model.readout import Readout, Statistics
from edge.progress import Progress
from export.estimators.fuzzy import FuzzyClassifier
from export.estimators.rules import CHOICES
from export.methods.base import Examples, Fitted, Method
from export.methods.joined import Joined, fit_summaries, summary_names
from export.methods.limits import Count, Footprint, Positive, Whole, input_values

ALL_SENSORS = "all sensors"


class FuzzyMethod(Method, frozen=True):
    """Fuzzy rules that people can read, with a weight for each sensor."""

    variant: Literal["cvh", "single"] = "cvh"  # "single" is RR-EL-FS: one system for all sensors
    rules: Count = 49
    factors: Whole = 10
    agreement: Annotated[float, Meta(ge=0, le=1000)] = 0.1
    entropy: Positive = 0.3
    ridge: Positive = 0.1

    def check(self, contract: Contract, windows: int) -> None:
        """Refuse too many rules."""
        hidden_views = 1 if self.factors else 0
        views = len(contract.sensors) + hidden_views if self.variant == "cvh" else 1
        measures = sum(len(summary_names(sensor)) for sensor in contract.sensors)
        conditions, hidden = CHOICES * measures * self.rules, views * self.rules
        scratch = 4 * (input_values(contract) + CHOICES * measures)
        footprint = Footprint(hidden, conditions, per_window=4 * hidden, scratch=scratch)
        footprint.check(contract, windows, "Use a smaller --option rules=N.")

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Draw the rules, weigh the views, and put both in words."""
        progress("Fitting the fuzzy rules", 0, 1)
        columns = [(s.name, name) for s in examples.contract.sensors for name in summary_names(s)]
        cooperative = self.variant == "cvh"
        estimator = FuzzyClassifier(
            self.rules,
            views=[sensor if cooperative else ALL_SENSORS for sensor, _ in columns],
            n_factors=self.factors if cooperative else 0,
            agreement=self.agreement,
            entropy=self.entropy,
            C=1 / self.ridge,
            random_state=seed,
        )
        features = fit_summaries(examples).then_features_of(estimator, examples)
        names = [name if cooperative else f"{sensor} {name}" for sensor, name in columns]
        details = _in_words(estimator, names, self._verdicts(features, estimator, examples))
        return Fitted(features, self.ridge, estimator.mixing_, details=details)

    def _verdicts(
        self, features: Joined, estimator: FuzzyClassifier, examples: Examples
    ) -> list[str]:
        """The class that each rule speaks for most, before any lesson."""
        hidden, classes = features.transform(examples.inputs), examples.classes
        statistics = Statistics.empty(hidden.shape[1], len(classes), self.ridge, estimator.mixing_)
        statistics.add(hidden, examples.labels)
        return [classes[column] for column in Readout(statistics).beta.argmax(axis=1)]


def _in_words(estimator: FuzzyClassifier, names: list[str], verdicts: list[str]) -> dict[str, Any]:
    weights = [f"{view}: {weight:.3f}" for view, weight in estimator.view_weights_.items()]
    rules = estimator.describe(names, verdicts)
    return {"view weights": weights} | {f"rules ({view})": lines for view, lines in rules.items()}
