"""Packs the running fieldelm into a wheel, however it was installed: no index carries it."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

PACKAGES = ("fieldelm", "export", "edge", "firmware_bridge")
_WHEEL = "Wheel-Version: 1.0\nGenerator: fieldelm\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_wheel() -> tuple[str, bytes]:
    """The wheel's file name and contents. The same sources give the same bytes."""
    installed = metadata.distribution("fieldelm")
    stem = f"fieldelm-{installed.version}"
    members = _sources()
    for name in ("METADATA", "entry_points.txt"):
        members[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    members[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join([*map(_record_line, members.items()), f"{record},,\n"]).encode()
    return f"{stem}-py3-none-any.whl", _zipped(members)


def _sources() -> dict[str, bytes]:
    root = Path(__file__).parents[2]
    paths = [path.relative_to(root) for name in PACKAGES for path in (root / name).rglob("*")]
    return {
        path.as_posix(): (root / path).read_bytes()
        for path in sorted(paths)
        if (root / path).is_file() and not any(map(_is_litter, path.parts))
    }


def _is_litter(name: str) -> bool:
    return name == "__pycache__" or name.startswith(".")


def _record_line(member: tuple[str, bytes]) -> str:
    name, data = member
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f'"{name}",sha256={digest},{len(data)}\n'


def _zipped(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
