import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from edge.progress import silent
from export.flash import wheels as downloads
from export.flash.wheels import BOOKWORM, TRIXIE, Platform, locked_wheels, own_wheel
from fieldelm import FieldelmError
from tests.support.needs import missing

PROJECT = Path(__file__).parents[2]


@pytest.mark.parametrize("platform", [BOOKWORM, TRIXIE])
def test_the_wheels_are_those_that_uv_reads_from_the_lock(platform):
    export = ["export", "--frozen", "--no-default-groups", "--no-hashes", "--no-emit-project"]
    listing = subprocess.check_output(
        [sys.executable, "-m", "uv", *export], cwd=PROJECT, text=True, timeout=120
    )
    needs = [Requirement(line) for line in listing.splitlines() if line[:1].isalpha()]
    expected = {
        f"{need.name}{need.specifier}"
        for need in needs
        if not need.marker or need.marker.evaluate(platform.environment())
    }
    ours = {"{}=={}".format(*parse_wheel_filename(x.filename)) for x in locked_wheels(platform)}
    assert {pin for pin in ours if not pin.startswith(("pip==", "tomlkit=="))} == expected
    assert not any(pin.startswith(("scipy", "colorama", "onnxruntime==1.21.0")) for pin in ours)


@pytest.mark.parametrize(("platform", "abi"), [(BOOKWORM, "cp311"), (TRIXIE, "cp313")])
def test_compiled_wheels_fit_the_releases_python(platform, abi):
    compiled = [
        each.filename for each in locked_wheels(platform) if "none-any" not in each.filename
    ]
    assert all("manylinux" in name and name.endswith("aarch64.whl") for name in compiled)
    assert all(f"-{abi}-{abi}-" in name or "-abi3-" in name for name in compiled)
    assert any(name.startswith("onnxruntime-") for name in compiled)


def test_a_system_without_wheels_is_named():
    with pytest.raises(FieldelmError, match=r"no wheel for Python 3\.11 on armv7l"):
        locked_wheels(Platform((3, 11), (2, 36), "armv7l"))


@pytest.mark.usefixtures("cached_wheels")
def test_the_cache_serves_offline_and_a_damaged_wheel_is_fetched_again(tmp_path, monkeypatch):
    wheels = downloads.fetch_wheels(BOOKWORM, silent)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (cache := tmp_path / "fieldelm").mkdir()
    for name, data in wheels.items():
        (cache / name).write_bytes(data)
    with monkeypatch.context() as offline:
        offline.setenv("PIP_NO_INDEX", "1")
        assert downloads.fetch_wheels(BOOKWORM, silent) == wheels
        next(cache.glob("segno-*")).write_bytes(b"damaged")
        with pytest.raises(FieldelmError, match=r"(?s)Could not download.*segno"):
            downloads.fetch_wheels(BOOKWORM, silent)
    assert downloads.fetch_wheels(BOOKWORM, silent) == wheels


def test_fieldelm_installed_from_a_wheel_packs_itself_again(tmp_path):
    uv = [sys.executable, "-m", "uv"]
    if subprocess.run(
        [*uv, "build", "-q", "--wheel", "-o", tmp_path, PROJECT], timeout=120
    ).returncode:
        missing("needs hatchling from the package index")
    built, site = next(tmp_path.glob("*.whl")), tmp_path / "site"
    shutil.unpack_archive(built, site, "zip")
    script = (
        "import sys; from export.flash import wheels;"
        "assert wheels.__file__.startswith(sys.argv[1]) and wheels.locked_wheels(wheels.TRIXIE);"
        "sys.stdout.buffer.write(wheels.own_wheel()[1])"
    )
    packed = subprocess.check_output([sys.executable, "-c", script, site], cwd=site, timeout=120)
    ours, theirs = zipfile.ZipFile(io.BytesIO(packed)), zipfile.ZipFile(built)
    assert set(ours.namelist()) == set(theirs.namelist())
    made_anew = ("/RECORD", "/WHEEL")
    for name in theirs.namelist():
        assert name.endswith(made_anew) or ours.read(name) == theirs.read(name)


def test_the_installer_needs_only_pythons_own_library(tmp_path):
    name, data = own_wheel()
    (tmp_path / name).write_bytes(data)
    command = [sys.executable, "-S", "-c", "import fieldelm.installer"]
    subprocess.run(
        command, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / name)}, check=True, timeout=120
    )
