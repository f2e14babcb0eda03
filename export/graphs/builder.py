"""Tensors that write ONNX nodes as they are combined, so that a converter reads like numpy.

Axis 0 of every tensor is the batch. Constants become float32, or int64 if they are whole-number
arrays or lists.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, numpy_helper

Operand = Union["Tensor", ArrayLike]
Axes = int | Sequence[int]

# From these opsets on, a reduction takes its axes as an input instead of an attribute.
_SUM_AXES_OPSET = 13
_OTHER_AXES_OPSET = 18


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in the graph that an skl2onnx converter is writing."""

    name: str
    scope: Any
    container: Any

    __array_ufunc__ = None  # makes "array * tensor" call __rmul__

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
        array, tensor = np.asarray(value), self._fresh("constant")
        whole = array.ndim > 0 and array.dtype.kind in "iu"
        proto = numpy_helper.from_array(array.astype(np.int64 if whole else np.float32))
        self.container.add_initializer(tensor.name, proto.data_type, array.shape, proto)
        return tensor

    def _fresh(self, stem: str) -> "Tensor":
        # No sensor's name starts with an underscore.
        return Tensor(self.scope.get_unique_variable_name(f"_{stem}"), self.scope, self.container)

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

    def as_float(self) -> "Tensor":
        return self.op("Cast", to=TensorProto.FLOAT)

    def reshape(self, *shape: int) -> "Tensor":
        """Give the whole shape: 0 keeps an axis, such as the batch, and -1 takes the rest."""
        return self.op("Reshape", shape)

    def flatten(self) -> "Tensor":
        """One row per example."""
        return self.op("Flatten", axis=1)

    def transpose(self, *axes: int) -> "Tensor":
        return self.op("Transpose", perm=list(axes))

    def slice(self, axis: int, start: int, stop: int, step: int = 1) -> "Tensor":
        return self.op("Slice", [start], [stop], [axis], [step])

    def take(self, indices: ArrayLike, axis: int) -> "Tensor":
        return self.op("Gather", indices, axis=axis)

    def sum(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceSum", axis, keepdims, _SUM_AXES_OPSET)

    def mean(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceMean", axis, keepdims, _OTHER_AXES_OPSET)

    def max(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceMax", axis, keepdims, _OTHER_AXES_OPSET)

    def min(self, axis: Axes, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceMin", axis, keepdims, _OTHER_AXES_OPSET)

    def _reduce(self, op_type: str, axis: Axes, keepdims: bool, input_from: int) -> "Tensor":
        axes = [axis] if isinstance(axis, int) else list(axis)
        if self.container.target_opset >= input_from:
            return self.op(op_type, axes, keepdims=int(keepdims))
        return self.op(op_type, axes=axes, keepdims=int(keepdims))


def concatenate(tensors: Sequence[Tensor], axis: int = 1) -> Tensor:
    first, *rest = tensors
    return first.op("Concat", *rest, axis=axis) if rest else first
