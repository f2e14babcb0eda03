"""Runs an ONNX graph on one quiet thread."""

import os
import re
from typing import Any

import numpy as np

from edge.arrays import Floats32, Windows
from edge.signals.windows import BATCH
from firmware_bridge.errors import ModelRefusedError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports usage by default, and reads this at import

import onnxruntime

RUNTIME_VERSION: str = onnxruntime.__version__


class GraphError(ModelRefusedError):
    """onnxruntime cannot load or run a graph, or the graph gives nonsense."""


class Graph:
    """An ONNX graph, loaded and ready to run."""

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        options.log_severity_level = 4  # its errors reach the user as exceptions
        options.enable_cpu_mem_arena = False  # an arena keeps a large batch's memory for good
        self._run_options = onnxruntime.RunOptions()
        self._run_options.only_execute_path_to_fetches = True  # hidden rows need no scores
        try:
            self._session = onnxruntime.InferenceSession(
                content, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's errors share no other base
            raise _explained("onnxruntime cannot load the model's graph", error) from error

    def hidden(self, inputs: Windows) -> Floats32:
        """Compute the hidden rows."""
        return self.run("hidden", inputs)

    def run(self, output: str, inputs: Windows) -> Floats32:
        """One output for float32 inputs of any number of windows."""
        count = len(next(iter(inputs.values())))
        if count <= BATCH:
            return self._run(output, dict(inputs))
        batches = (
            {name: array[first : first + BATCH] for name, array in inputs.items()}
            for first in range(0, count, BATCH)
        )
        return np.concatenate([self._run(output, batch) for batch in batches])

    def _run(self, output: str, inputs: dict[str, Any]) -> Floats32:
        try:
            result: Floats32 = self._session.run([output], inputs, self._run_options)[0]
        except Exception as error:
            raise _explained("The model's graph fails to run", error) from error
        return result


def _explained(what: str, error: Exception) -> Exception:
    """A lack of memory may pass, so it is not held against the graph."""
    if isinstance(error, MemoryError) or re.search("bad_alloc|Failed to allocate", str(error)):
        return MemoryError(str(error))
    return GraphError(f"{what}: {error}")
