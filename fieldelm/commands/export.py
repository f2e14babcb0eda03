from pathlib import Path

import click

from fieldelm.options import FILE
from fieldelm.output import print_json, say
from fieldelm.training_options import check_outputs


@click.command()
@click.argument("path", metavar="M.felm", type=FILE)
@click.option("--out", required=True, type=FILE, metavar="M.onnx", help="The file to write.")
def command(path: Path, out: Path) -> None:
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
