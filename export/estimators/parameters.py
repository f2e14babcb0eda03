"""Checks of estimators' parameters, made in ``fit`` as scikit-learn asks."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from sklearn.utils import check_scalar

from firmware_bridge.errors import FieldelmError


def check_count(least: int = 1, **values: Any) -> None:
    for name, value in values.items():
        check_scalar(value, name, Integral, min_val=least)


def check_positive(**values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise FieldelmError(f"{name} must be a number above 0, not {value!r}.")


def check_between(least: float, most: float, **values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and least <= float(value) <= most):
            raise FieldelmError(f"{name} must be a number from {least} to {most}, not {value!r}.")


def check_choice(choices: Collection[str], **values: Any) -> None:
    for name, value in values.items():
        if value not in choices:
            raise FieldelmError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
