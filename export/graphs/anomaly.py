"""Adds the anomaly score to an exported graph. It works as ``edge.model.anomaly`` does."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import compose
from skl2onnx.common.data_types import FloatTensorType

from edge.model.anomaly import LEVELS, Normal
from edge.model.references import NEAREST, OTHER_STATE
from export.graphs.builder import Tensor
from export.graphs.converter import Convertible
from export.graphs.features import convert

ANOMALY = "anomaly"


class _Score(Convertible):
    def __init__(self, normal: Normal) -> None:
        self.normal = normal

    def _onnx_output_types(self, inputs: Sequence[Any]) -> list[Any]:
        return [FloatTensorType([None])]

    def _write_outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        points = inputs[0].op("Max", self.normal.floors) * self.normal.weights
        each = points.reshape(0, 1, -1) - self.normal.points(self.normal.references)
        squares = (each * each).sum(2)
        last = squares.least(NEAREST).max(1, keepdims=True)
        bound = last.op("Min", squares.min(1, keepdims=True) * OTHER_STATE**2)
        is_near = squares.op("LessOrEqual", bound).as_float()
        changes = ((is_near / is_near.sum(1, keepdims=True)).reshape(0, 1, -1) @ each).flatten()
        powers = changes * changes
        slacks = squares.constant(self.normal.slacks(self.normal.references))
        slack = slacks.op("Gather", squares.op("ArgMin", axis=1, keepdims=0))
        return [(powers * powers).sum(1).op("Sqrt").op("Sqrt") / slack]


def with_anomaly(graph: bytes, normal: Normal) -> bytes:
    """The graph with a third output, ``anomaly``, of one value for each window."""
    if not normal.can_score:
        return graph
    model, levels = onnx.load_from_string(graph), onnx.load_from_string(normal.onnx)
    score = convert(_Score(normal), {LEVELS: normal.references.shape[1:]}, [ANOMALY])
    for part, prefix in ((levels, "_levels"), (score, "_score")):
        body = compose.add_prefix_graph(
            part.graph, prefix, rename_inputs=False, rename_outputs=False
        )
        model.graph.node.extend(body.node)
        model.graph.initializer.extend(body.initializer)
    model.graph.output.extend(score.graph.output)
    return model.SerializeToString()
