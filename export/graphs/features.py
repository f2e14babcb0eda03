"""Exports a fitted feature map as a graph that ends in ``hidden``."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import onnx
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType

from edge.arrays import Floats32, Windows
from edge.contract import Contract
from export.graphs.builder import Tensor
from export.graphs.converter import Convertible
from export.graphs.readout import HIDDEN, SCORES
from firmware_bridge.errors import FieldelmError

# Newer versions, which onnx writes by default, are refused by older runtimes.
OPSET = 17
IR_VERSION = 8


class FeatureMap(Protocol):
    """A fitted, fixed map from a graph's inputs to hidden rows.

    ``export.graphs`` exports it through skl2onnx, with one named input per sensor.
    """

    def transform(self, inputs: Windows) -> Floats32:
        """The hidden rows, (n, hidden), in memory that does not grow with n beyond the result."""

    def write_graph(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Write the nodes that compute ``transform``."""


class _SensorInputs(Convertible):
    """Presents a map from named inputs to skl2onnx, which passes inputs by position."""

    def __init__(self, features: FeatureMap, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.features, self.shapes = features, shapes

    def _onnx_output_types(self, inputs: Sequence[Any]) -> list[Any]:
        blank = {name: np.zeros((1, *shape), np.float32) for name, shape in self.shapes.items()}
        return [FloatTensorType([None, self.features.transform(blank).shape[1]])]

    def _write_outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [self.features.write_graph(dict(zip(self.shapes, inputs, strict=True)))]


def features_to_onnx(features: FeatureMap, contract: Contract) -> bytes:
    """A graph from one float32 input per sensor, (n, *input_shape), to ``hidden``."""
    shapes = {sensor.name: sensor.input_shape for sensor in contract.sensors}
    if taken := shapes.keys() & {HIDDEN, SCORES}:
        raise FieldelmError(
            f"The name {min(taken)!r} is an output of the model. Rename that sensor."
        )
    return convert(_SensorInputs(features, shapes), shapes, [HIDDEN]).SerializeToString()


def convert(
    model: Any, shapes: Mapping[str, tuple[int, ...]], outputs: Sequence[str], **settings: Any
) -> onnx.ModelProto:
    """Convert with skl2onnx, with pinned versions and exactly these input and output names."""
    # skl2onnx would respell a name such as "left-wrist", so the names are put in afterwards.
    inputs = {f"_input{index}": name for index, name in enumerate(shapes)}
    types = [
        (stand_in, FloatTensorType([None, *shapes[name]])) for stand_in, name in inputs.items()
    ]
    proto: onnx.ModelProto = convert_sklearn(
        model, "fieldelm", types, target_opset=OPSET, naming="_v", **settings
    )
    ends = [*proto.graph.input, *proto.graph.output]
    _rename(proto.graph, dict(zip([end.name for end in ends], [*shapes, *outputs], strict=True)))
    for end in ends:
        end.type.tensor_type.shape.dim[0].dim_param = "n"
    for opset in proto.opset_import:
        opset.version = opset.version if opset.domain else OPSET
    proto.ir_version = IR_VERSION
    return proto


def _rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    for value in (*graph.input, *graph.output):
        value.name = names[value.name]
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
