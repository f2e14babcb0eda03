"""The service's share of a core, and its memory, on a live stream in real time.

A default model gets simulated 100 Hz motion and 8 Hz 24x32 frames as text through two
pseudo-terminals, and prints four labels a second. The peer, run after it on the same samples, is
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

import psutil

from edge.progress import silent
from export.demo.data import simulate
from export.demo.story import train_and_export
from tests.support.page import LISTEN, chromium, link_of
from tests.support.service import RunningService, playing

PEER_S = 10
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


def share_of_a_core(process: subprocess.Popen, seconds: float) -> float:
    times = psutil.Process(process.pid).cpu_times
    before = sum(times()[:2])
    time.sleep(seconds)
    return (sum(times()[:2]) - before) / seconds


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
    parser.add_argument("--seconds", type=float, default=150, help="over 120 fills the history")
    parser.add_argument("--page", action="store_true", help="with the live page open")
    arguments = parser.parse_args()
    signals = simulate("running", 30, seed=1000)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        options = ["--model", train_and_export(folder, silent)["path"]]
        options += stack.enter_context(playing(signals, speed=1))[1]
        options += LISTEN if arguments.page else []
        service = stack.enter_context(RunningService(folder / "state", options))
        if arguments.page:
            stack.enter_context(open_page(service))
        service.next_windows(8)
        windows, ours = len(service.windows), share_of_a_core(service.process, arguments.seconds)
        print(f"Labels a second: {(len(service.windows) - windows) / arguments.seconds:.2f}")
        pid = service.process.pid
        memory = f"{psutil.Process(pid).memory_info().rss / 1e6:.1f} MB"
        print(f"Service: {ours:.2%} of a core; {memory}, and {peak_megabytes(pid):.1f} at most")
    with readline_loop(signals) as process:
        time.sleep(1)
        peer = share_of_a_core(process, PEER_S)
    print(f"readline() loop: {peer:.2%} of a core, {peer / ours:.1f} times the service")


if __name__ == "__main__":
    main()
