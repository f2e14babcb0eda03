"""What goes to systemd and cloud-init, judged by their own checkers."""

import configparser
import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from export import flash
from export.flash.hooks import hooked_user_data
from export.flash.installer import layout
from tests.flash import cards
from tests.flash.debian import python_root
from tests.support.needs import need_program


def verify(root, unit, text):
    """The programs that the units run, and the targets that they imply, exist only on a Pi."""
    cards.write_folder(root / "etc/systemd/system", {unit: text, "sysinit.target": "[Unit]\n"})
    for name in ("/bin/sh", "/bin/chmod", f"{layout.CURRENT}/bin/fieldelm"):
        program = root / name.lstrip("/")
        cards.write_folder(program.parent, {program.name: ""})
        program.chmod(0o755)
    analyze = need_program("systemd-analyze", "systemd")
    command = [analyze, "verify", f"--root={root}", "--recursive-errors=no", unit]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("unit", [layout.UNIT, layout.SETUP_UNIT])
def test_systemd_finds_no_fault_in_the_unit(tmp_path, unit):
    text = layout.packaged(unit).decode()
    verdict = verify(tmp_path, unit, text)
    assert (verdict.returncode, verdict.stderr) == (0, "")
    assert verify(tmp_path, unit, text.replace("Type=", "Tpye=")).returncode != 0


def test_the_units_name_the_places_that_the_installer_uses():
    service, setup = configparser.RawConfigParser(strict=False), configparser.RawConfigParser()
    service.read_string(layout.packaged(layout.UNIT).decode())
    setup.read_string(layout.packaged(layout.SETUP_UNIT).decode())
    start = f"{layout.CURRENT}/bin/fieldelm run --config {layout.CONFIG} --state {layout.STATE} "
    assert service["Service"]["ExecStart"].startswith(start)
    assert service["Service"]["User"] == layout.ACCOUNT
    assert (
        setup["Unit"]["ConditionPathExists"]
        == f"{layout.BOOT}/{layout.PAYLOAD_FOLDER}/{layout.PLAN_NAME}"
    )
    assert setup["Service"]["StandardOutput"] == f"truncate:{layout.BOOT}/{layout.RESULT_NAME}"


def test_the_installer_needs_no_library():
    """It runs on the Pi before any is there."""
    command = [sys.executable, "-S", "-c", "import fieldelm.installer"]
    subprocess.run(command, cwd=Path(flash.__file__).parents[2], check=True, timeout=120)


def test_the_user_data_fits_the_schema_of_trixies_cloud_init():
    [path] = python_root("trixie").rglob("schema-cloud-config-v1.json")
    validator = jsonschema.Draft4Validator(json.loads(path.read_text()))
    ours = hooked_user_data(cards.stock_card("trixie")["user-data"])
    validator.validate(yaml.safe_load(ours))
    assert not validator.is_valid(yaml.safe_load(ours.replace("\nbootcmd", "\nbotcmd")))


def test_the_service_may_bind_port_80():
    unit = (Path(flash.__file__).with_name("files") / "fieldelm.service").read_text()
    for setting in ("CapabilityBoundingSet", "AmbientCapabilities"):
        assert f"\n{setting}=CAP_NET_BIND_SERVICE\n" in unit
