"""RR-EL-FS and RR-EL-FS-CVH: the multi-view fuzzy systems of Zhang, Deng and Wang."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from edge.arrays import Floats, Ints
from export.estimators.classifier import LabelledRows, ReadoutClassifier
from export.estimators.compose import Chain, SideBySide
from export.estimators.layer import (
    Array,
    Layer,
    Values,
    check_between,
    check_count,
    check_positive,
    new_seed,
)
from export.estimators.rules import FuzzyRules
from export.estimators.scaling import UnitRange
from export.estimators.views import Cooperation, SharedFactors
from firmware_bridge.errors import FieldelmError

HIDDEN_VIEW = "hidden view"


@dataclass(eq=False, repr=False)
class Chosen(Layer):
    """Some of the columns."""

    columns: Ints

    def forward(self, X: Values) -> Values:
        """Pick the columns."""
        return X.take(self.columns, axis=1)


@dataclass(eq=False, repr=False)
class WeightedViews(Layer):
    """The firing strengths of every view's rules, each scaled by its view's weight."""

    views: Sequence[Chain]

    def _fit(self, X: Array) -> None:
        self.firing_ = Chain([UnitRange(), SideBySide(self.views)]).fit(X)
        self.weights_ = np.ones(len(self.views))

    @property
    def rules(self) -> list[FuzzyRules]:
        """The rules of each view."""
        return [view.layers_[-1] for view in self.firing_.layers_[-1].layers_]

    def working_values(self) -> int:
        """Count what the rules hold."""
        return self.firing_.working_values()

    def forward(self, X: Values) -> Values:
        """Fire and weigh the rules."""
        return self.firing_.forward(X) * np.repeat(self.weights_, self.rules[0].n_rules)


@dataclass(eq=False, repr=False)
class FuzzyClassifier(ReadoutClassifier):
    """Random fuzzy rules for each view of the data, whose consequents are fitted together.

    With one view and ``n_factors=0`` this is RR-EL-FS. The view weights come from the first data
    seen, and stay frozen under ``partial_fit``.

    Parameters
    ----------
    n_rules : the number of rules in each view.
    views : for each column, the name or number of its view. By default there is one view.
    n_factors : the most inputs of the hidden view, which all views share; 0 for none.
    agreement : how much the views are pressed to give the same scores.
    entropy : the larger it is, the more even the view weights.
    geometric : take the geometric mean of a rule's memberships rather than their product.
    C : the inverse of the ridge term.
    random_state : seeds the rules and the factorisation.

    Attributes
    ----------
    view_weights_ : each view's name and weight.
    """

    solver = "primal"  # cooperation turns each row into one per view

    n_rules: int = 49
    _: KW_ONLY
    views: ArrayLike | None = None
    n_factors: int = 10
    agreement: float = 0.1
    entropy: float = 0.3
    geometric: bool = True
    C: float = 10.0
    random_state: Any = None

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        """Draw each view's rules, and weigh the views."""
        check_count(n_rules=self.n_rules)
        check_count(0, n_factors=self.n_factors)
        check_between(0, 1e6, agreement=self.agreement)
        check_positive(entropy=self.entropy)
        names, self._view_of_column = self._views(samples.rows[0].size)
        self._weighted = WeightedViews(self._rule_systems(random)).fit(samples.rows)
        weights = self._cooperate(samples)
        if self.n_factors:
            names.append(HIDDEN_VIEW)
        self.view_weights_ = dict(zip(names, weights.tolist(), strict=True))
        return self._weighted

    def rules(self, feature_names: Sequence[str] | None = None) -> dict[Any, list[str]]:
        """Each view's rules in words, with the class that each speaks for most."""
        check_is_fitted(self)
        numbered = [f"x{column}" for column in range(len(self._view_of_column))]
        known = getattr(self, "feature_names_in_", numbered)
        names = known if feature_names is None else feature_names
        return self.describe(names, self.classes_[self.beta_.argmax(axis=1)])

    def describe(self, feature_names: Sequence[str], verdicts: ArrayLike) -> dict[Any, list[str]]:
        """As ``rules``, given the class of every rule."""
        if len(feature_names) != len(self._view_of_column):
            raise FieldelmError(f"Give {len(self._view_of_column)} feature names, one per column.")
        by_view, words = np.reshape(verdicts, (-1, self.n_rules)), {}
        for view, (title, rules) in enumerate(
            zip(self.view_weights_, self._weighted.rules, strict=True)
        ):
            visible = np.asarray(feature_names)[self._view_of_column == view].tolist()
            names = visible or [f"shared factor {n + 1}" for n in range(rules.input_size)]
            pairs = zip(rules.conditions(names), by_view[view], strict=True)
            words[title] = [f"if {condition}, then {verdict}" for condition, verdict in pairs]
        return words

    def _views(self, columns: int) -> tuple[list[Any], Ints]:
        views = np.zeros(columns, int) if self.views is None else np.asarray(self.views)
        if views.shape != (columns,):
            raise FieldelmError(f"views must name the view of each of the {columns} columns.")
        names, numbers = np.unique(views, return_inverse=True)
        return names.tolist(), numbers

    def _rule_systems(self, random: np.random.RandomState) -> list[Chain]:
        views = self._view_of_column
        inputs: list[list[Layer]] = [[Chosen(np.flatnonzero(views == v))] for v in np.unique(views)]
        if self.n_factors:
            inputs.append([SharedFactors(views, self.n_factors, new_seed(random)), UnitRange()])
        return [
            Chain([*layers, FuzzyRules(self.n_rules, self.geometric, new_seed(random))])
            for layers in inputs
        ]

    def _cooperate(self, samples: LabelledRows) -> Floats:
        """Weigh the views, and set the mixing that makes the readout cooperative."""
        views = len(self._weighted.views)
        cooperation = Cooperation(views, self.agreement, self.entropy, 1 / self.C)
        firing = self._weighted.transform(samples.rows).astype(np.float64)
        weights = cooperation.view_weights(firing, samples.targets, samples.weights)
        self._weighted.weights_ = weights
        self.mixing_ = cooperation.mixing(weights, self.n_rules) if views > 1 else None
        return weights
