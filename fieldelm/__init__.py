"""Sensor classification on a Raspberry Pi that keeps learning where it is installed.

Only the names listed here are public. Each is imported on first use, so that a device install,
which has no scikit-learn, can import the package.
"""

import importlib
from typing import TYPE_CHECKING

from fieldelm.imports import check_unshadowed, host_libraries

_HOMES = {
    "firmware_bridge.errors": ["FieldelmError"],
    "edge.engine.results": ["Alarm", "Event", "Notice", "Outage", "Result", "Window"],
    "edge.api.stream": ["Stream"],
    "edge.api.model": ["Model", "load"],
    "export.remote.connection": ["Connection", "connect"],
    "export.api.train": ["train"],
    "export.api.to_onnx": ["to_onnx"],
    "export.estimators.fields": ["LocalReceptiveFields"],
    "export.estimators.fuzzy": ["FuzzyClassifier"],
    "export.estimators.iirvfl": ["FlameClassifier", "IIRVFLClassifier"],
    "export.estimators.kernels": ["EmpiricalKernelMap"],
    "export.estimators.mkeln": ["MKELNClassifier"],
    "export.estimators.mslrf": ["MSLRFClassifier"],
    "export.estimators.oselm": ["OSELMClassifier", "RandomHiddenLayer"],
    "export.methods.auto.frames": ["FrameFeatures"],
    "export.methods.auto.motion": ["MotionFeatures"],
}

if TYPE_CHECKING:
    from edge.api.model import Model as Model
    from edge.api.model import load as load
    from edge.api.stream import Stream as Stream
    from edge.engine.results import Alarm as Alarm
    from edge.engine.results import Event as Event
    from edge.engine.results import Notice as Notice
    from edge.engine.results import Outage as Outage
    from edge.engine.results import Result as Result
    from edge.engine.results import Window as Window
    from export.api.to_onnx import to_onnx as to_onnx
    from export.api.train import train as train
    from export.estimators.fields import LocalReceptiveFields as LocalReceptiveFields
    from export.estimators.fuzzy import FuzzyClassifier as FuzzyClassifier
    from export.estimators.iirvfl import FlameClassifier as FlameClassifier
    from export.estimators.iirvfl import IIRVFLClassifier as IIRVFLClassifier
    from export.estimators.kernels import EmpiricalKernelMap as EmpiricalKernelMap
    from export.estimators.mkeln import MKELNClassifier as MKELNClassifier
    from export.estimators.mslrf import MSLRFClassifier as MSLRFClassifier
    from export.estimators.oselm import OSELMClassifier as OSELMClassifier
    from export.estimators.oselm import RandomHiddenLayer as RandomHiddenLayer
    from export.methods.auto.frames import FrameFeatures as FrameFeatures
    from export.methods.auto.motion import MotionFeatures as MotionFeatures
    from export.remote.connection import Connection as Connection
    from export.remote.connection import connect as connect
    from firmware_bridge.errors import FieldelmError as FieldelmError
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        home = next((home for home, names in _HOMES.items() if name in names), None)
        if home is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        check_unshadowed(home.partition(".")[0])
        with host_libraries():
            return getattr(importlib.import_module(home), name)

    def __dir__() -> list[str]:
        return __all__
