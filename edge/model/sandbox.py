"""Tries a pushed graph in a child process, where a crash or a hang cannot harm the service."""

import os
import subprocess
import sys
import time
from dataclasses import replace

from edge.model.archive import pack_model, unpack_model
from edge.model.file import ModelFile
from edge.model.graph import Graph
from firmware_bridge.errors import FieldelmError, ModelRefusedError

TIMEOUT_S = 90
MEMORY_LIMIT_BYTES = 1_500_000_000
SLOWEST_WINDOW_S = 5.0
_NOT_RUN = ("readout/", "novelty/", "probes/")


def try_out(file: ModelFile) -> None:
    """Refuse a model whose graphs are unsafe, crash, hang or take too much memory."""
    needed = {k: v for k, v in file.members.items() if not k.startswith(_NOT_RUN)}
    data = pack_model(replace(file, members=needed, lessons=()))
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            command,
            input=data,
            capture_output=True,
            timeout=TIMEOUT_S,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )
    except subprocess.TimeoutExpired as error:
        raise _failed(f"took over {TIMEOUT_S} s") from error
    if done.returncode == ModelRefusedError.exit_code:
        raise ModelRefusedError(done.stdout.decode(errors="replace")[:2000])
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise _failed(f"crashed or ran out of memory (status {done.returncode}) {last_words}")


def _failed(how: str) -> ModelRefusedError:
    return ModelRefusedError(f"In a trial run, the model {how.strip()}. Train a smaller one.")


def _trial(data: bytes) -> None:
    from edge.model.screening import screen_graph  # protobuf stays out of the service

    file = unpack_model(data)
    for content in file.graphs:
        screen_graph(content)
    graph, started = Graph(file.graph), time.process_time()
    for output in ("hidden", "scores") if file.manifest.classes else ("hidden",):
        graph.run(output, file.known_inputs)
    file.normal()
    if time.process_time() - started > 2 * SLOWEST_WINDOW_S * len(file.manifest.known_scores):
        raise _failed(f"needed over {SLOWEST_WINDOW_S:g} s for a window")


def _main() -> int:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    try:
        _trial(sys.stdin.buffer.read())
    except FieldelmError as error:
        sys.stdout.buffer.write(str(error).encode())
        return ModelRefusedError.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(_main())
