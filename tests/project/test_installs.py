"""The package, installed outside the checkout as users install it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.cli import fieldelm
from tests.support.models import saved_model, saved_take, take
from tests.support.needs import missing, need_program
from tests.support.service import RunningService, playing

ROOT = Path(__file__).parents[2]
HOST_LIBRARIES = {"matplotlib", "onnx", "pandas", "scikit-learn", "scipy", "skl2onnx"}


def uv(*arguments):
    command = [find_uv_bin(), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=240)
    if done.returncode and "Failed to fetch" in done.stderr:
        missing(f"needs the package index: {done.stderr}")
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel_url(folder):
    uv("build", "--wheel", "--out-dir", folder)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    need_program("git", "git")
    return f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else missing("needs a git checkout")


def install(requirement, folder):
    """At the locked versions, which are in uv's cache already. Gives the program."""
    (folder / "locked.txt").write_text(uv("export", "--frozen", "--no-emit-project", "--no-hashes"))
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", "-c", folder / "locked.txt", requirement)
    return [folder / "venv" / "bin" / "fieldelm"]


@pytest.mark.slow
@pytest.mark.parametrize("url_of", [wheel_url, git_url])
def test_the_demo_learns_a_class_that_it_did_not_know(tmp_path, url_of):
    program = install(f"fieldelm[host] @ {url_of(tmp_path)}", tmp_path)
    done = fieldelm("demo", "--seconds", 5, "--json", program=program, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert "simulated" in done.stderr
    known = result["before"]["recall"].keys() - {result["new_class"]}
    assert min(result["before"]["recall"][label] for label in known) > 0.8
    assert min(result["after"]["recall"].values()) > 0.8


def test_without_the_host_extra_it_predicts_runs_and_learns(tmp_path):
    program = install(f"fieldelm @ {wheel_url(tmp_path)}", tmp_path)
    packages = json.loads(uv("pip", "list", "--python", tmp_path / "venv", "--format=json"))
    assert not HOST_LIBRARIES & {package["name"] for package in packages}

    there, state = {"program": program, "cwd": tmp_path}, tmp_path / "state"
    model, recording = saved_model(tmp_path), saved_take(tmp_path / "data", "idle")
    assert "idle" in fieldelm("predict", model, recording, **there).stdout
    with (
        playing(take("bad_bearing", 30)) as (_, sensors),
        RunningService(state, ["--model", model, *sensors], **there) as service,
    ):
        service.next_windows(1)
        fieldelm("teach", "rattle", "--new", "--next", 4, "--state", state, **there)
        assert service.usual_label() == "rattle"
    for command in (["train", "data", "--out", "new.felm"], ["demo"], ["flash", "."]):
        assert "[host]" in fieldelm(*command, exit_code=1, **there).stderr
