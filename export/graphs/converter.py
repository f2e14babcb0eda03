"""Makes an estimator known to skl2onnx, through its per-object hooks rather than its registry."""

from collections.abc import Callable, Sequence
from typing import Any

from skl2onnx.common.data_types import FloatTensorType

from export.graphs.builder import Tensor


class Convertible:
    """The parser, shape calculator and converter that skl2onnx looks for on a model."""

    _onnx_output_names: tuple[str, ...] = ("features",)

    def _onnx_output_types(self, inputs: Sequence[Any]) -> list[Any]:
        """The skl2onnx type of each output, given the input variables."""
        raise NotImplementedError

    def _write_outputs(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        raise NotImplementedError

    def onnx_parser(self) -> Callable[..., list[Any]]:
        """Give the function that declares the outputs."""

        def declare(scope: Any, inputs: Sequence[Any]) -> list[Any]:
            names = self._onnx_output_names
            return [scope.declare_local_variable(name, FloatTensorType()) for name in names]

        return declare

    def onnx_shape_calculator(self) -> Callable[[Any], None]:
        """Give the function that sets the outputs' types."""

        def calculate(operator: Any) -> None:
            types = self._onnx_output_types(operator.inputs)
            for output, output_type in zip(operator.outputs, types, strict=True):
                output.type = output_type

        return calculate

    def onnx_converter(self) -> Callable[[Any, Any, Any], None]:
        """Give the function that writes the nodes."""

        def convert(scope: Any, operator: Any, container: Any) -> None:
            inputs = [_float_input(variable, scope, container) for variable in operator.inputs]
            for tensor, output in zip(self._write_outputs(inputs), operator.outputs, strict=True):
                container.add_node("Identity", tensor.name, output.full_name)

        return convert


def _float_input(variable: Any, scope: Any, container: Any) -> Tensor:
    tensor = Tensor(variable.full_name, scope, container)
    return tensor if isinstance(variable.type, FloatTensorType) else tensor.as_float()
