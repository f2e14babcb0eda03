"""What a model file holds, as plain data. Its graph is not run."""

import zipfile
from pathlib import Path
from typing import Any

import msgspec

from edge.contract import SensorSpec
from edge.model.archive import read_model_file
from edge.model.file import GRAPH


def is_model_file(path: Path) -> bool:
    """Tell a model by its ending, so that a damaged one is refused as one, or by its graph."""
    if path.suffix.lower() == ".felm":
        return path.is_file()
    try:
        with zipfile.ZipFile(path) as archive:
            return GRAPH in archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def summarise_model(path: Path) -> dict[str, Any]:
    """Give what ``inspect`` says of a model file."""
    file = read_model_file(path)
    manifest, labels = file.manifest, file.records.labels(file.lessons)
    trained = list(map(file.records.renamed, manifest.classes))
    waiting = file.records.waiting(labels, trained)
    taught = [label for key, label in labels.items() if key not in waiting]
    return {
        "type": "model",
        "model": file.id,
        "format_version": manifest.format_version,
        "method": manifest.method,
        "classes": list(dict.fromkeys(trained + taught)),
        "hidden": manifest.hidden,
        "window": msgspec.to_builtins(manifest.contract.window),
        "sensors": [_sensor(spec) for spec in manifest.contract.sensors],
        "lessons": [
            {"id": lesson.id, "label": labels[lesson.id], "seconds": lesson.seconds}
            for lesson in file.lessons
            if lesson.id in labels
        ],
        "bytes": path.stat().st_size,
        "graph_bytes": len(file.graph),
        "training": manifest.training,
    }


def _sensor(spec: SensorSpec) -> dict[str, Any]:
    return {
        "name": spec.name,
        "channels": len(spec.channels),
        "channel_names": None if spec.shape else list(spec.channels),
        "shape": spec.shape,
        "samples": spec.samples,
        "rate_hz": spec.rate_hz,
        "min_rate_hz": spec.min_rate_hz,
        "gap_s": spec.gap_s,
        "unit": spec.unit,
        "gyro_unit": spec.gyro_unit,
    }
