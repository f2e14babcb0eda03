"""Tensors that write ONNX nodes as they are combined, so that a converter reads like numpy.

Axis 0 of every tensor is the batch. Constants become float32, or int64 if they are whole-number
arrays or lists.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, numpy_helper
from scipy.special import expit

Operand = Union["Tensor", ArrayLike]
Joinable = TypeVar("Joinable", "Tensor", NDArray[Any])
Axes = int | Sequence[int]

# From these opsets on, a reduction takes its axes as an input instead of an attribute.
_SUM_AXES_OPSET = 13
_OTHER_AXES_OPSET = 18
_END = np.iinfo(np.int64).max
_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.power: "Pow",
    np.abs: "Abs",
    np.sin: "Sin",
    np.cos: "Cos",
    np.tanh: "Tanh",
    expit: "Sigmoid",
}


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in the graph that an skl2onnx converter is writing."""

    name: str
    scope: Any
    container: Any

    def op(self, op_type: str, *others: Operand, **attributes: Any) -> "Tensor":
        """Apply an ONNX operator, with this tensor as its first input."""
        inputs = [self.name, *(self.constant(other).name for other in others)]
        output = self._fresh(op_type)
        opset = self.container.target_opset
        self.container.add_node(
            op_type, inputs, [output.name], op_version=opset, name=output.name, **attributes
        )
        return output

    def constant(self, value: Operand) -> "Tensor":
        """A constant in the same graph; a tensor is returned as it is."""
        if isinstance(value, Tensor):
            return value
        proto, tensor = numpy_helper.from_array(_stored(np.asarray(value))), self._fresh("constant")
        # skl2onnx copies only the raw bytes of a ready tensor, and one of text has none.
        content = list(proto.string_data) or proto
        self.container.add_initializer(tensor.name, proto.data_type, list(proto.dims), content)
        return tensor

    def _fresh(self, stem: str) -> "Tensor":
        # No sensor's name starts with an underscore.
        return Tensor(self.scope.get_unique_variable_name(f"_{stem}"), self.scope, self.container)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Operand) -> "Tensor":
        """Serves functions such as ``np.sqrt``, and arithmetic with an array on the left."""
        first, *rest = operands
        return self.constant(first).op(_OPERATORS[ufunc], *rest)

    def __getitem__(self, spans: tuple[slice, ...]) -> "Tensor":
        bounds = [(span.start or 0, _END if span.stop is None else span.stop) for span in spans]
        return self.op("Slice", *zip(*bounds, strict=True))

    def __add__(self, other: Operand) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.op("Sub", other)

    def __rsub__(self, other: Operand) -> "Tensor":
        return self.constant(other) - self

    def __mul__(self, other: Operand) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Operand) -> "Tensor":
        return self.op("MatMul", other)

    def __rmatmul__(self, other: Operand) -> "Tensor":
        return self.constant(other) @ self

    __radd__ = __add__
    __rmul__ = __mul__

    def least(self, count: int) -> "Tensor":
        """The smallest values along the last axis."""
        values, places = self._fresh("TopK"), self._fresh("TopK")
        inputs, opset = [self.name, self.constant([count]).name], self.container.target_opset
        self.container.add_node(
            "TopK",
            inputs,
            [values.name, places.name],
            op_version=opset,
            name=values.name,
            largest=0,
        )
        return values

    def as_float(self) -> "Tensor":
        """Cast to float32."""
        return self.op("Cast", to=TensorProto.FLOAT)

    def reshape(self, *shape: int) -> "Tensor":
        """Give the whole shape: 0 keeps an axis, such as the batch, and -1 takes the rest."""
        return self.op("Reshape", shape)

    def flatten(self) -> "Tensor":
        """One row per example."""
        return self.op("Flatten", axis=1)

    def transpose(self, *axes: int) -> "Tensor":
        """Put the axes in this order."""
        return self.op("Transpose", perm=list(axes))

    def take(self, indices: ArrayLike, axis: int) -> "Tensor":
        """Pick along an axis."""
        return self.op("Gather", indices, axis=axis)

    def sum(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        """Add up along some axes."""
        return self._reduce("ReduceSum", axis, keepdims, _SUM_AXES_OPSET)

    def mean(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        """Average along some axes."""
        return self._reduce("ReduceMean", axis, keepdims, _OTHER_AXES_OPSET)

    def max(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        """Take the largest along some axes."""
        return self._reduce("ReduceMax", axis, keepdims, _OTHER_AXES_OPSET)

    def min(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        """Take the smallest along some axes."""
        return self._reduce("ReduceMin", axis, keepdims, _OTHER_AXES_OPSET)

    def _reduce(self, op_type: str, axis: Axes, keepdims: bool, input_from: int) -> "Tensor":
        axes = [axis] if isinstance(axis, int) else list(axis)
        if self.container.target_opset >= input_from:
            return self.op(op_type, axes, keepdims=int(keepdims))
        return self.op(op_type, axes=axes, keepdims=int(keepdims))


def concatenate(parts: Sequence[Joinable], axis: int = 1) -> Joinable:
    """Join tensors, or arrays."""
    first, *rest = parts
    if not isinstance(first, Tensor):
        return np.concatenate(parts, axis)
    return first.op("Concat", *rest, axis=axis) if rest else first


def _stored(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == object:
        return array
    return array.astype(np.int64 if array.ndim and array.dtype.kind in "iu" else np.float32)
