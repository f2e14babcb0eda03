"""Recordings in WAV, MAT, NPY and NPZ files, read through scipy and numpy."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from edge.arrays import Floats
from edge.recordings.entries import MAX_FILE_BYTES
from edge.recordings.tables.table import NoTableError, Table
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import KNOWN_FRAMES
from firmware_bridge.text.clocks import rises
from firmware_bridge.text.columns import guess_titles, layout_by_width
from firmware_bridge.text.names import Role, meaning_of

MOST_CHANNELS = 12  # a matrix with so few rows holds a channel in each
_RATE = re.compile(r"fs|sr|(sampl(e|ing)_?)?(rate|freq(uency)?)(_?hz)?", re.IGNORECASE)
_FILE_NUMBER = re.compile(r"^[A-Za-z]\d{2,}_(?=\D)")  # X097_DE and X098_DE are one channel

Arrays = dict[str, np.ndarray[Any, Any]]


def read_arrays(suffix: str, data: bytes) -> Table:
    """The table in a file that has this suffix."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of chunks that hold no samples
            arrays = _READERS[suffix](io.BytesIO(data))
    except (FieldelmError, ImportError):
        raise
    except Exception as error:  # the readers fail in many ways on a damaged file
        fix = "In MATLAB, save it with -v7." if suffix == ".mat" else "Save it again, or as CSV."
        raise FieldelmError(f"it is no readable {suffix[1:].upper()} ({error}). {fix}") from error
    rates = [float(x.item()) for name, x in arrays.items() if x.size == 1 and _RATE.fullmatch(name)]
    table = _table({name: np.squeeze(x) for name, x in arrays.items() if x.size > 1})
    return replace(table, rate_hz=next((hz for hz in rates if 0 < hz < np.inf), None))


def _wav(file: io.BytesIO) -> Arrays:
    """Full scale is 1 at any bit depth."""
    from scipy.io import wavfile

    rate_hz, samples = wavfile.read(file)
    half = 2.0 ** (8 * samples.itemsize - 1) if samples.dtype.kind in "iu" else 1.0
    values = (samples / half - (samples.dtype.kind == "u")).reshape(len(samples), -1)
    names = layout_by_width(values.shape[1], may_be_frame=False).channels
    return {"rate": np.array(rate_hz), **dict(zip(names, values.T, strict=True))}


def _mat(file: io.BytesIO) -> Arrays:
    from scipy.io import loadmat, whosmat

    _check_size(sum(8 * int(np.prod(shape)) for _, shape, _ in whosmat(file)))
    return dict(_numeric(loadmat(file, simplify_cells=True)))


def _numpy(file: io.BytesIO) -> Arrays:
    if zipfile.is_zipfile(file):
        _check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    file.seek(0)
    loaded = np.load(file, allow_pickle=False)
    return dict(_numeric(loaded if isinstance(loaded, Mapping) else {"": loaded}))


_READERS = {".wav": _wav, ".mat": _mat, ".npy": _numpy, ".npz": _numpy}


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FieldelmError(f"it unpacks to over {MAX_FILE_BYTES // 10**6} MB. Split it.")


def _numeric(variables: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    """The arrays of real numbers, those inside structures too."""
    for name, value in variables.items():
        if fields := getattr(getattr(value, "dtype", None), "names", None):
            value = {field: value[field] for field in fields}
        if isinstance(value, Mapping):
            yield from _numeric(value)
        elif not isinstance(value, list) and (array := np.asarray(value)).dtype.kind in "biuf":
            yield name, array


def _table(arrays: Arrays) -> Table:
    """The largest array, with the vectors that are as long."""
    if not arrays:
        raise NoTableError("it holds no array of real numbers. Save the samples as one.")
    name = max(arrays, key=lambda name: arrays[name].size)
    main = arrays[name].astype(np.float64)
    main = main.T if main.ndim == 2 and len(main) <= MOST_CHANNELS < main.shape[1] else main
    if main.ndim > 3 or (main.ndim == 3 and not _holds_frames(main)):
        raise FieldelmError(
            f"its array of the shape {main.shape} is neither (samples, channels) nor (frames, "
            "rows, columns). If it holds windows, give it to fieldelm.train with their labels."
        )
    vectors = {key: x for key, x in arrays.items() if x.shape == main.shape[:1]}
    titles = [_title(key, vector, main.ndim) for key, vector in vectors.items()]
    columns = [*vectors.values(), *([main.reshape(len(main), -1)] if main.ndim > 1 else [])]
    if main.ndim == 3:
        titles += [f"p{row}_{column}" for row, column in np.ndindex(main.shape[1:])]
    elif main.ndim == 2 and (vectors or main.shape[1] <= MOST_CHANNELS):
        titles += guess_titles(main[:10_000])
    others = ", ".join(key for key in arrays if key != name and key not in vectors)[:200]
    notes = (f"arrays of other lengths were left out: {others}",) if others else ()
    return Table(tuple(titles), np.column_stack(columns).astype(np.float64), notes=notes)


def _holds_frames(array: Floats) -> bool:
    rows, columns = array.shape[1:]
    return (rows, columns) in KNOWN_FRAMES.values() or rows == columns or columns > MOST_CHANNELS


def _title(name: str, vector: Floats, dimensions: int) -> str:
    """``y`` beside a matrix is its labels, and ``DE_time`` a signal over time, and no clock."""
    if name == "y" and dimensions > 1:
        return "label"
    name = _FILE_NUMBER.sub("", name)
    if meaning_of(name).role is Role.CLOCK and not rises(vector[:10_000].astype(np.float64)):
        name = re.sub("_?time", "", name, flags=re.IGNORECASE)
    return "c0" if name in ("", "arr_0") else name
