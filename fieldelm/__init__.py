"""Sensor classification on a Raspberry Pi that keeps learning where it is installed.

Only the names listed here are public. Each is imported on first use, so that a device install,
which has no scikit-learn, can import the package.
"""

import importlib
from typing import Any

from fieldelm.host_extra import host_libraries

_HOMES = {
    "FieldelmError": "firmware_bridge.errors",
    "Model": "edge.model.model",
    "load": "edge.model.model",
    "train": "export.training.public",
    "to_onnx": "export.graphs.public",
    "FlameClassifier": "export.estimators.iirvfl",
    "FuzzyClassifier": "export.estimators.fuzzy",
    "IIRVFLClassifier": "export.estimators.iirvfl",
    "MKELNClassifier": "export.estimators.mkeln",
    "MSLRFClassifier": "export.estimators.mslrf",
    "OSELMClassifier": "export.estimators.oselm",
    "EmpiricalKernelMap": "export.estimators.kernels",
    "FrameFeatures": "export.methods.auto.frames",
    "MotionFeatures": "export.methods.auto.motion",
    "LocalReceptiveFields": "export.estimators.fields",
    "RandomHiddenLayer": "export.estimators.hidden",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with host_libraries():
        return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
