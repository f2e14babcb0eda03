"""Recordings in WAV, MAT, NPY and NPZ files, read through scipy and numpy."""

import io
import re
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from edge.arrays import Floats
from edge.recordings.tables.table import NoTableError, Table
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import KNOWN_FRAMES
from firmware_bridge.text.clocks import rises
from firmware_bridge.text.columns import UNNAMED, complete_titles, layout_by_width
from firmware_bridge.text.names import Note, Role, meaning_of

MOST_CHANNELS = 12  # a matrix with so few rows holds a channel in each
MOST_VALUES = 32_000_000  # reading takes up to ten times their 8 bytes each
_MOST_BYTES = 8 * MOST_VALUES
_SAMPLE_RATE = re.compile(r"(fs|sr|f_?samp\w*|sampl(e|ing)_?(rate|freq(uency)?))(_?hz)?", re.I)
_ANY_RATE = re.compile(r"(rate|freq(uency)?)(_?hz)?", re.I)  # which may as well be a shaft's
_COMPRESSED = 15  # a kind of element in a MAT file
_FILE_NUMBER = re.compile(r"^[A-Za-z]\d{2,}_(?=\D)")  # X097_DE and X098_DE are one channel

Arrays = dict[str, np.ndarray[Any, Any]]


def read_arrays(suffix: str, data: bytes) -> Table:
    """The table in a file that has this suffix."""
    _check_size(len(data), _MOST_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):  # of chunks that hold no samples
            arrays = {".wav": _wav, ".mat": _mat}.get(suffix, _numpy)(io.BytesIO(data))
    except (FieldelmError, ImportError):
        raise
    except Exception as error:  # the readers fail in many ways on a damaged file
        fix = "In MATLAB, save it with -v7." if suffix == ".mat" else "Save it again, or as CSV."
        raise FieldelmError(f"it is no readable {suffix[1:].upper()} ({error}). {fix}") from error
    _check_size(sum(array.size for array in arrays.values()), MOST_VALUES)
    table = _table({name: np.squeeze(x) for name, x in arrays.items() if x.size > 1})
    scalars = {name: float(x.item()) for name, x in arrays.items() if x.size == 1}
    rates = {name: hz for name, hz in scalars.items() if 0 < hz < np.inf}
    stated = [name for name in rates if _SAMPLE_RATE.fullmatch(name)]
    if len({rates[name] for name in stated}) == 1:
        return replace(table, rate_hz=rates[stated[0]])
    if stated:
        return table.noting(f"its variables {' and '.join(stated)} give different rates")
    hints = ((f"its variable {name!r}", rates[name]) for name in rates if _ANY_RATE.fullmatch(name))
    return replace(table, hinted_rate=next(hints, None))


def _wav(file: io.BytesIO) -> Arrays:
    """Full scale is 1 at any bit depth."""
    from scipy.io import wavfile

    rate_hz, samples = wavfile.read(file)
    _check_size(samples.size, MOST_VALUES)
    half = 2.0 ** (8 * samples.itemsize - 1) if samples.dtype.kind in "iu" else 1.0
    values = (samples / half - (samples.dtype.kind == "u")).reshape(len(samples), -1)
    names = layout_by_width(values.shape[1], may_be_frame=False).channels
    return {"fs": np.array(rate_hz), **dict(zip(names, values.T, strict=True))}


def _mat(file: io.BytesIO) -> Arrays:
    """A compressed variable is measured by unpacking it, as a struct's header has no size."""
    from scipy.io import loadmat

    data, at, size = file.getvalue(), 128, 0
    tag = {b"IM": "<2I", b"MI": ">2I"}.get(data[126:128])  # the oldest format has none
    while tag and at + 8 < len(data):
        kind, length = struct.unpack_from(tag, data, at)
        if kind == _COMPRESSED:
            packed = data[at + 8 : at + 8 + length]
            size += len(zlib.decompressobj().decompress(packed, _MOST_BYTES + 1))
            _check_size(size, _MOST_BYTES)
        at += 8 + length
    return dict(_numeric(loadmat(file, simplify_cells=True)))


def _numpy(file: io.BytesIO) -> Arrays:
    if zipfile.is_zipfile(file):
        _check_size(sum(one.file_size for one in zipfile.ZipFile(file).infolist()), _MOST_BYTES)
    file.seek(0)
    loaded = np.load(file, allow_pickle=False)
    return dict(_numeric(loaded if isinstance(loaded, Mapping) else {"": loaded}))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise FieldelmError(
            f"it holds over {MOST_VALUES:,} values, or {_MOST_BYTES // 10**6} MB of them. Split it."
        )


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
    main = arrays[name]
    is_flat = main.ndim == 1 and len(main) in KNOWN_FRAMES and len(arrays) == 1
    if is_flat and 12 < np.median(np.nan_to_num(main)) < 45:  # a picture of a room
        main = main.reshape(KNOWN_FRAMES[len(main)])
    is_last = main.ndim == 3 and main.shape[2] > MOST_CHANNELS and not _is_frame(*main.shape[1:])
    if (is_last or main.ndim == 2) and _is_frame(*main.shape[:2]):  # MATLAB counts frames last
        main = np.moveaxis(np.atleast_3d(main), 2, 0)
    main = main.T if main.ndim == 2 and len(main) <= MOST_CHANNELS < main.shape[1] else main
    holds_frames = main.ndim == 3 and (_is_frame(*main.shape[1:]) or main.shape[2] > MOST_CHANNELS)
    if main.ndim > 2 and not holds_frames:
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
        titles += complete_titles((UNNAMED,) * len(main.T), main[:10_000].astype(np.float64))
    others = ", ".join(key for key in arrays if key != name and key not in vectors)[:200]
    notes = (Note("arrays of other lengths were left out", others),) if others else ()
    return Table(tuple(titles), np.column_stack(columns).astype(float, copy=False), notes=notes)


def _is_frame(rows: int, columns: int) -> bool:
    is_known = {(rows, columns), (columns, rows)} & {*KNOWN_FRAMES.values(), (12, 16), (120, 160)}
    return bool(is_known) or 4 <= rows == columns <= 32


def _title(name: str, vector: Floats, dimensions: int) -> str:
    """``y`` beside a matrix is its labels, and ``DE_time`` a signal over time, and no clock."""
    if name == "y" and dimensions > 1:
        return "label"
    name = _FILE_NUMBER.sub("", name)
    if meaning_of(name).role is Role.CLOCK and not rises(vector[:10_000].astype(np.float64)):
        name = re.sub("_?time", "", name, flags=re.IGNORECASE)
    return "c0" if name in ("", "arr_0") else name
