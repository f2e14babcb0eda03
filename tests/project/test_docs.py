"""The manual's commands run as they are written, with stand-ins for the hardware and the hosts."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
import pytest

from export.fleet.keys import public_key
from fieldelm import connect
from fieldelm.cli import program
from tests.flash import cards
from tests.support.cli import FIELDELM, fieldelm, wait_for
from tests.support.models import saved_model, saved_take, take
from tests.support.mosquitto import Mosquitto
from tests.support.service import RunningService, playing
from tests.support.sshd import sshd

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Only parsed here. Each needs a rig or a data set of its own, and has tests that run it there.
# `action`, and a `flash` that is no dry run, could also send to a real service.
ELSEWHERE = re.compile(
    r"demo|firmware|action|flash \S+(@|\.img)"
    r"|.*(witmotion,|ttyACM0|--method all|--clip|--dismiss|--pull)"
)
# Retraining comes before any wrong lesson is shared, and lessons before the pages that pull them.
# A baseline comes last, as it changes what is normal.
REFERENCE = sorted(
    (page for page in PAGES if "guide" not in page.name),
    key=lambda page: {"retraining.md": -2, "teaching.md": -1, "baseline.md": 1}.get(page.name, 0),
)


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = "\n".join(blocks).replace("\\\n", " ")
    return re.findall(r"^ *(?:uv run )?fieldelm (.*)", lines, re.MULTILINE)


def commands_in(pages):
    return list(dict.fromkeys(command for page in pages for command in commands_of(page)))


@pytest.mark.parametrize("line", commands_in(PAGES))
def test_a_command_has_the_options_that_the_docs_give_it(line):
    name, *arguments = shlex.split(line)
    command = program.get_command(click.Context(program), name)
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(arguments)
    assert not left_over


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_manual_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings]


def write_the_files_that_are_named(folder):
    for label in ("idle", "running", "unbalanced"):
        for day in range(2):
            saved_take(folder / "data", label, 10, seed=day)
        saved_take(folder / "next-week", label)
    shutil.copy(saved_take(folder / "loose", "running"), folder / "take.csv")
    shutil.copy(saved_model(folder), folder / "motor.felm")
    np.savetxt(folder / "monitor.txt", take("idle")["accel"].values, fmt="%.3f")
    cards.write_folder(folder / "bootfs", cards.imager_card("trixie"))
    pair = saved_take(folder / "pairs", "idle", sensors=("accel", "thermal"))
    return {
        r"data/\w+/\w+\.accel\.csv": pair.relative_to(folder),
        r"data/\w+/\w+\.csv": "take.csv",
        "/media/you/bootfs": "bootfs --dry-run",
        "(?<=[ =])/tmp/": "./link-",
    }


def add_a_second_device(folder):
    """To share with and to retrain. The first is taught wrong labels, which retrain may refuse."""
    state = folder / "pump-2"
    fieldelm("push", "motor.felm", "--state", state)
    fieldelm("teach", "running", "--recording", "take.csv", "--state", state)
    return state


def run_until_ready(arguments, folder):
    """For a command that goes on until it is stopped."""
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen([*FIELDELM, *arguments], stdout=output, stderr=output) as process,
    ):
        said = wait_for(log.read_text, "its first words")
        process.terminate()
    assert not re.search("Error|Usage|Traceback", said), said


def run_as_written(line, stand_ins, service, folder):
    for pattern, stand_in in stand_ins.items():
        line = re.sub(pattern, str(stand_in), line)
    with ExitStack() as stack:
        if "/dev/ttyUSB0" in line:
            player, _ = stack.enter_context(playing(take("idle", 30), speed=1))
            line = line.replace("/dev/ttyUSB0", player.ports["accel"].address)
        if given := re.search(r"(?:undo|--lesson) (\w+)", line):
            line = line.replace(given[1], connect(service.state).lessons()[-1]["id"][:4])
        name, *arguments = shlex.split(line)
        arguments += {
            "run": ["--state", "second-state", "--seconds=0.5", "--wait"],
            "watch": ["--seconds=0.5"],
            "record": ["--seconds=5"],
            "doctor": ["--seconds=1"] * ("--capture" in line),
            "open": ["--no-browser"],
            "train": ["--no-score"],
        }.get(name, [])
        if name == "simulate" or (name == "open" and "--link" not in line):
            run_until_ready([name, *arguments], folder)
        else:
            fieldelm(name, *arguments)
        if name == "baseline":
            wait_for(lambda: not service.status()["baseline"]["learning"], "the baseline", 180)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("pages", "has_model"),
    [(REFERENCE, True), ([ROOT / "docs/guide-machine.md"], False)],
    ids=["reference", "machine"],
)
def test_the_commands_run(tmp_path, monkeypatch, pages, has_model):
    monkeypatch.chdir(tmp_path)
    state, stand_ins = tmp_path / "default-state", write_the_files_that_are_named(tmp_path)
    with ExitStack() as stack:
        pi = stack.enter_context(
            sshd(tmp_path / "sshd", {"FIELDELM_STATE": state, "FIELDELM_PORTS": tmp_path / "none"})
        )
        monkeypatch.setenv("FIELDELM_SSH", pi.command)
        broker = stack.enter_context(Mosquitto(tmp_path))
        _, [sensor] = stack.enter_context(playing(take("running", 30)))
        options = ["--listen=127.0.0.1:0", f"{sensor},unit=g", *["--model=motor.felm"] * has_model]
        options += ["--mqtt", broker.url, "--group=pumps", "--fleet-key", public_key()]
        service = stack.enter_context(RunningService(state, options))
        second = add_a_second_device(tmp_path)
        stand_ins |= {
            "--device pi@pump-2.local": f"--state {state} --state {second}",
            "^retrain": f"retrain --state {second}",
            r"--for \w+": "--for 2m",
            r"pi@[\w-]+\.local": pi.host,
            "mqtt://broker.local": broker.url,
            "0.0.0.0:8080": "127.0.0.1:0",
        }
        for line in commands_in(pages):
            if not ELSEWHERE.match(line):
                run_as_written(line, stand_ins, service, tmp_path)
