"""The commands that use a model file, with no device."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from edge.contract import Contract, ContractError
from edge.recordings import ReadOptions, Recording
from edge.recordings.reading import find_recordings
from edge.signals.conform import require_numbers
from edge.signals.windows import Cutter
from edge.tuning import AS_TRAINED
from fieldelm.device_output import print_result
from fieldelm.options import FILE, PATH
from fieldelm.output import print_json, say, warn
from fieldelm.reading_options import reading_options
from fieldelm.training_options import check_outputs
from fieldelm.tuning_options import tuning_options


@click.command("predict")
@click.argument("model_path", metavar="MODEL", type=FILE)
@click.argument("path", metavar="RECORDING", type=PATH)
@click.option("--stream", is_flag=True, help="Give the windows that a live stream would get.")
@click.option("--events", is_flag=True, help="Also print events.")
@click.option("--alarms", is_flag=True, help="Also print alarms and outages.")
@tuning_options
@reading_options
def predict(
    model_path: Path,
    path: Path,
    stream: bool,
    events: bool,
    alarms: bool,
    tuned: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Label each window of a RECORDING, or of each take in an export."""
    from edge.api.model import load
    from edge.engine.engine import classify_recording

    model, tuning = load(model_path).learner.snapshot(), AS_TRAINED.updated(tuned)
    tuning.check(model.classes)
    contract = model.manifest.contract
    recordings = find_recordings(path, reading.for_model(contract), whole=True).recordings
    chosen = {"window": True, "notice": True, "event": events, "alarm": alarms, "outage": alarms}
    for recording in _usable(recordings, contract, stream):
        warn(*recording.notes)
        source = {"recording": recording.name} if len(recordings) > 1 else {}
        for result in classify_recording(model, recording.signals, stream, tuning):
            if chosen[result.type]:
                print_result(result, **source)


def _usable(recordings: Sequence[Recording], contract: Contract, stream: bool) -> list[Recording]:
    """Those that hold a window. Every one is checked before the first line is printed."""
    usable = [recording for recording in recordings if _has_windows(recording, contract, stream)]
    seconds = contract.window.seconds
    if not usable:
        raise ContractError(
            f"{recordings[0].name} is shorter than the model's window. It needs {seconds:.3g} s "
            "without a gap."
        )
    if skipped := len(recordings) - len(usable):
        warn(f"Skipped {skipped} of the takes, for being shorter than {seconds:.3g} s.")
    return usable


def _has_windows(recording: Recording, contract: Contract, stream: bool) -> bool:
    try:
        cutter = Cutter.of(recording.signals, contract)
    except ContractError as error:
        raise ContractError(f"{recording.name}: {error}") from error
    require_numbers(recording.signals, contract, recording.name)
    return bool(cutter.places(stream=stream))


@click.command("export")
@click.argument("path", metavar="M.felm", type=FILE)
@click.option("--out", required=True, type=FILE, metavar="M.onnx", help="The file to write.")
def export_model(path: Path, out: Path) -> None:
    """Write a model as a plain ONNX file, with what its lessons taught it.

    The graph goes from raw windows, one input for each sensor, to 'scores' and 'hidden'.
    """
    from edge.api.model import load
    from edge.files import write_atomically
    from export.api.to_onnx import to_onnx

    check_outputs([out], [path])
    model = load(path)
    write_atomically(out, to_onnx(model).SerializeToString())
    sensors = model.manifest.contract.sensors
    inputs = {spec.name: spec.input_shape for spec in sensors}
    result = {"model": model.id, "classes": model.classes, "lessons": len(model.lessons)}
    print_json(result | {"inputs": inputs, "file_bytes": out.stat().st_size})
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)")
    for spec in sensors:
        holds = "the flame features" if spec.flame_contrast else spec.layout.describe()
        say(f"Input {spec.name}: float32 (n, {', '.join(map(str, spec.input_shape))}), {holds}")
    say(f"Output scores: a column each for {', '.join(model.classes)}")
