"""Model files that are damaged, hostile, or sound until they meet the stream."""

import io
import json
import zipfile

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge.model.file import digest, model_id


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def resealed(data, members=None, **manifest):
    """A changed file whose hashes and id are right again."""
    contents = members_of(data) | (members or {})
    document = json.loads(contents.pop("manifest.json")) | manifest
    document["hashes"] = {name: digest(content) for name, content in contents.items()}
    document["id"] = model_id(document)
    return zipped({"manifest.json": json.dumps(document)} | contents)


def npy(array, **options):
    stream = io.BytesIO()
    np.save(stream, array, **options)
    return stream.getvalue()


def graph_of(data):
    return onnx.load_from_string(members_of(data)["model.onnx"])


def with_graph(data, graph):
    return resealed(data, {"model.onnx": graph.SerializeToString()})


def with_outside_weights(data, path):
    graph = graph_of(data)
    tensor = max(graph.graph.initializer, key=lambda each: len(each.raw_data))
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(path))
    return with_graph(data, graph)


def failing_above(data, peak):
    """The graph gives its known answers, and NaN for a window with a value above ``peak``."""
    model = graph_of(data)
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["checked" if name == "accel" else name for name in node.input]
    graph.initializer.extend(
        numpy_helper.from_array(np.float32(value), name)
        for name, value in (("limit", peak), ("nought", 0))
    )
    nodes = [
        helper.make_node("Sub", ["limit", "accel"], ["room"]),
        helper.make_node("Sqrt", ["room"], ["root"]),
        helper.make_node("Mul", ["root", "nought"], ["nought_or_nan"]),
        helper.make_node("Add", ["accel", "nought_or_nan"], ["checked"]),
    ]
    for node in reversed(nodes):
        graph.node.insert(0, node)
    return with_graph(data, model)
