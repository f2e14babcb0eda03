"""Refuses a graph that could read outside files or loop, before onnxruntime sees it.

The device has no onnx package, so the graph is walked by the field numbers of onnx.proto.
"""

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from edge.model.file import damaged
from firmware_bridge.errors import ModelRefusedError

MAX_NODES = 20_000
_MODEL_GRAPH, _MODEL_FUNCTIONS = 7, 25
_GRAPH_NODES, _GRAPH_TENSORS, _GRAPH_SPARSE_TENSORS = 1, 5, 15
_NODE_ATTRIBUTES, _NODE_DOMAIN = 5, 7
_ATTRIBUTE_TENSORS, _ATTRIBUTE_GRAPHS_AND_SPARSE = (5, 10), (6, 11, 22, 23)
_TENSOR_EXTERNAL_DATA, _TENSOR_LOCATION = 13, 14


def screen_graph(graph: bytes) -> None:
    """Refuse a graph that is not plain, self-contained ONNX."""
    try:
        model = _fields(graph)
        if not model[_MODEL_GRAPH]:
            raise DecodeError("it holds no graph")
        if model[_MODEL_FUNCTIONS]:
            raise _unsafe("defines functions")
        for body in model[_MODEL_GRAPH]:
            _screen_body(_fields(body))
    except (DecodeError, TypeError) as error:
        raise damaged(f"model.onnx is not ONNX ({error})") from error


def _screen_body(graph: dict[int, list[Any]]) -> None:
    if len(graph[_GRAPH_NODES]) > MAX_NODES:
        raise _unsafe(f"has over {MAX_NODES:,} nodes")
    if graph[_GRAPH_SPARSE_TENSORS]:
        raise _unsafe("has sparse tensors")
    for tensor in graph[_GRAPH_TENSORS]:
        _screen_tensor(tensor)
    for node in map(_fields, graph[_GRAPH_NODES]):
        if set(node[_NODE_DOMAIN]) - {b"", b"ai.onnx", b"ai.onnx.ml"}:
            raise _unsafe("uses operators from outside the ONNX standard")
        for attribute in map(_fields, node[_NODE_ATTRIBUTES]):
            if any(attribute[number] for number in _ATTRIBUTE_GRAPHS_AND_SPARSE):
                raise _unsafe("has loops, branches or sparse tensors")
            for number in _ATTRIBUTE_TENSORS:
                for tensor in attribute[number]:
                    _screen_tensor(tensor)


def _screen_tensor(content: bytes) -> None:
    tensor = _fields(content)
    if tensor[_TENSOR_EXTERNAL_DATA] or any(tensor[_TENSOR_LOCATION]):
        raise _unsafe("points at external data, in files outside the model")


def _fields(content: bytes) -> dict[int, list[Any]]:
    message, fields = Empty.FromString(content), defaultdict(list)
    unknown: Any = UnknownFieldSet(message)
    for field in unknown:
        fields[field.field_number].append(field.data)
    return fields


def _unsafe(cause: str) -> ModelRefusedError:
    return ModelRefusedError(f"The model's graph {cause}. Use a file that 'fieldelm train' wrote.")
