"""The service's share of a core, and its memory, on a live stream in real time.

A default model gets simulated 100 Hz motion and 8 Hz 24x32 frames as text through two
pseudo-terminals, and prints four labels a second. Three services run side by side, each with its
own default model: this one, this one with no history, and the last release. After them comes
the usual hand-written program's first step: a pyserial readline() loop that only parses.
With --page, headless Chromium keeps the live page open all the while.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil

from edge.progress import silent
from export.demo.data import simulate
from export.demo.story import train_and_export
from tests.support.page import LISTEN, chromium, link_of
from tests.support.released import ROOT, program_in, python_in, unpack_released
from tests.support.service import RunningService, playing

PEER_S = 10
TRAIN = """
import pathlib, sys, edge.progress, export.demo.story
export.demo.story.train_and_export(pathlib.Path(sys.argv[1]), edge.progress.silent)
"""
READLINE_LOOP = """
import sys, threading, serial
def read(address):
    port = serial.Serial(address, 115200)
    while True:
        [float(word) for word in port.readline().replace(b",", b" ").split()]
for address in sys.argv[1:]:
    threading.Thread(target=read, args=[address]).start()
"""


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def shares_of_a_core(processes: list[subprocess.Popen], seconds: float) -> list[float]:
    def spent() -> np.ndarray:
        return np.array([sum(psutil.Process(each.pid).cpu_times()[:2]) for each in processes])

    before = spent()
    time.sleep(seconds)
    return list((spent() - before) / seconds)


@contextmanager
def readline_loop(signals) -> Iterator[subprocess.Popen]:
    with playing(signals, speed=1) as (player, _):
        addresses = [port.address for port in player.ports.values()]
        with subprocess.Popen([sys.executable, "-c", READLINE_LOOP, *addresses]) as process:
            yield process
            process.kill()


@contextmanager
def open_page(service: RunningService) -> Iterator[None]:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 780}, reduced_motion="reduce")
        answers, started = [], time.monotonic()
        page.on("response", lambda response: answers.append(response.ok))
        page.goto(link_of(service))
        yield
        assert page.text_content("#link") == "Live"
        print(f"Page requests a second: {sum(answers) / (time.monotonic() - started):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=150, help="over 120 fills the buffers")
    parser.add_argument("--page", action="store_true", help="with the live page open")
    arguments = parser.parse_args()
    signals = simulate("running", 30, seed=1000)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        released = unpack_released(folder / "released")
        (folder / "first").mkdir()
        subprocess.run([*python_in(released), "-c", TRAIN, folder / "first"], check=True)
        train_and_export(folder, silent)
        first, model = next(folder.glob("first/*.felm")), folder / "motor.felm"
        runs = {
            "Service": (["--model", model, *(LISTEN if arguments.page else [])], ROOT),
            "With no history": (["--model", model, "--history-mb=0"], ROOT),
            "Last release": (["--model", first], released),
        }
        services = []
        for name, (options, tree) in runs.items():
            sensors = stack.enter_context(playing(signals, speed=1))[1]
            service = RunningService(folder / name, [*options, *sensors], program_in(tree))
            services.append(stack.enter_context(service))
            service.next_windows(24)
        if arguments.page:
            stack.enter_context(open_page(services[0]))
        counts = [len(service.windows) for service in services]
        shares = shares_of_a_core([service.process for service in services], arguments.seconds)
        for name, service, count, share in zip(runs, services, counts, shares, strict=True):
            pid, labels = service.process.pid, (len(service.windows) - count) / arguments.seconds
            print(
                f"{name}: {share:.2%} of a core, {share / shares[-1]:.2f} of the last release's; "
                f"{psutil.Process(pid).memory_info().rss / 1e6:.1f} MB, and "
                f"{peak_megabytes(pid):.1f} at most; {labels:.2f} labels a second"
            )
    with readline_loop(signals) as process:
        time.sleep(1)
        [peer] = shares_of_a_core([process], PEER_S)
    print(f"readline() loop: {peer:.2%} of a core, {peer / shares[0]:.1f} times the service")


if __name__ == "__main__":
    main()
