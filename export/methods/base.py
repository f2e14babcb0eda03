"""What a method provides. Training, export and the runtime are the same for all of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Struct

from edge.arrays import Floats32, Ints, Windows
from edge.contract import Contract
from edge.model.manifest import ViewMixing
from edge.progress import Progress
from export.graphs.features import FeatureMap
from firmware_bridge.errors import FieldelmError


class UnsuitableMethodError(FieldelmError):
    """A method does not fit the data, or would need more memory than the limit."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled windows, shaped as the graph takes them."""

    contract: Contract
    inputs: Windows
    labels: Ints  # indices into classes; a fold may lack some
    groups: Ints  # settings must be chosen on held-out groups
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, rows: Ints) -> "Examples":
        """Pick some of the windows."""
        inputs = {name: array[rows] for name, array in self.inputs.items()}
        return replace(self, inputs=inputs, labels=self.labels[rows], groups=self.groups[rows])


@dataclass(frozen=True, eq=False)
class Fitted:
    """A method's feature map, and how its readout is to be fitted."""

    features: FeatureMap
    ridge: float  # 1/C, added to the diagonal of H'WH
    mixing: ViewMixing | None = None
    balanced: bool = False  # weigh the windows so that every class counts alike
    details: dict[str, Any] = field(default_factory=dict)  # name -> text or lines, for inspect
    # For a map that was fitted with the labels, and so flatters any score on its own examples:
    # item k holds the inputs' hidden rows under a map that never saw the labels of inner fold k.
    blind: Callable[[Windows], Mapping[int, Floats32]] | None = None
    examples: Examples | None = None  # to learn and calibrate on, in place of those given
    copies: Examples | None = None  # altered examples, which the readout learns too


class Method(Struct, frozen=True):
    """A way to fit the feature map. Its fields are its options."""

    def adapt(self, contract: Contract) -> Contract:
        """Give the contract that windows are cut by, or raise UnsuitableMethodError."""
        return contract

    def check(self, contract: Contract, windows: int) -> None:
        """Raise UnsuitableMethodError, before allocating, if the job is too large."""
        raise NotImplementedError

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Fit the map and choose every setting from these examples alone."""
        raise NotImplementedError
