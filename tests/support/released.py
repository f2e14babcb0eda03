"""The released commits, unpacked from the repository's history, to test against."""

import io
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from tests.support.needs import missing, need_program

FIRST = "a3f45f864970069639e7e0f0a1cb0d79f782d666"
LATEST = "d50873d623aa27d877d66a65e4dd60c823194884"
ROOT = Path(__file__).parents[2]


def unpack_released(folder, commit=LATEST):
    git = need_program("git", "git")
    command = [git, "-C", ROOT, "archive", "--format=zip", commit]
    done = subprocess.run(command, capture_output=True, timeout=60)
    if done.returncode:
        missing("needs a clone that holds the released commit")
    with ZipFile(io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder)
    return Path(folder)


def python_in(tree):
    """The command that starts Python with this tree's packages, in its children too."""
    return ["env", f"PYTHONPATH={tree}", sys.executable, "-P"]


def program_in(tree):
    return [*python_in(tree), "-m", "fieldelm"]
