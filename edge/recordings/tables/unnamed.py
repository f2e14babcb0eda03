"""What the columns of a table without a header can safely be taken for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.arrays import Floats
from edge.recordings.options import ReadOptions
from edge.recordings.tables.dates import is_time
from edge.recordings.tables.table import Table, number_in
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.clocks import is_date, rises
from firmware_bridge.text.columns import CLOCK, RISING, guess_titles, numbered_titles
from firmware_bridge.text.names import (
    PIXELS,
    SKIPPED,
    given_names,
    meaning_of,
    unit_text_of,
    with_unit,
)
from firmware_bridge.text.records import excerpt
from firmware_bridge.units import find_time_unit, find_unit

_MLX90640_RAM_WORDS = (832, 834)
_ROWS_TO_JUDGE = 10_000


def without_preamble(table: Table) -> Table:
    """Some wearables write the start time in the first row, and the rate in the second."""
    if len(table) < 4 or table.words:
        return table
    first, second, third = table.numbers[:3]
    if not any(is_date(a) and abs(b) < a / 1000 for a, b in zip(first, third, strict=True)):
        return table
    if np.ptp(first) == 0 and np.ptp(second) == 0 and second[0] > 0:
        note = "its first two rows were read as the start time and the rate"
        table = replace(table, rate_hz=float(second[0]), notes=(*table.notes, note))
        return table.select(np.arange(2, len(table)))
    note = "its first row holds a start time, and was skipped"
    return replace(table, notes=(*table.notes, note)).select(np.arange(1, len(table)))


def as_frames(table: Table, frame: tuple[int, int] | None) -> Table:
    """Join lines that are the rows of frames, with nothing between two frames."""
    numeric = _unbroken(table)
    if not frame or frame[1] != len(numeric) or frame[0] == 1:
        return table
    if len(table) % frame[0]:
        raise FieldelmError(
            f"its {len(table):,} lines are no whole frames of {frame[0]}. Delete the lines of "
            "the broken frame, or put an empty line after each frame."
        )
    pixels = table.numbers[:, numeric].reshape(-1, frame[0] * frame[1])
    firsts = table.select(np.arange(0, len(table), frame[0]))
    return replace(firsts, numbers=pixels, words={}, faults={})


def named_by_user(table: Table, given: Sequence[str]) -> Table:
    """The table under the names of ``--columns``. Empty columns need no name."""
    used = list(range(table.width))
    if len(given) != table.width:
        filled = {*_unbroken(table), *_worded(table)}
        used = [c for c in used if c in filled or (table.names and table.names[c].strip())]
    names = given_names(given, len(used))
    if len(names) == len(used):
        by_column = {c: _keeping_unit(name, table, c) for c, name in zip(used, names, strict=True)}
        return replace(table, names=tuple(by_column.get(c, SKIPPED) for c in range(table.width)))
    if not table.names and len(used) % len(names) == 0 and len(used) >= 8 * len(names):
        return _takes_on_lines(table.readings(used), names)
    raise FieldelmError(
        f"it has {len(used)} columns, but --columns names {len(given)}. "
        f"Name each column in order, with '{SKIPPED}' for one to skip."
    )


def guess_names(table: Table, options: ReadOptions) -> Table:
    numeric = _unbroken(table)
    names = dict.fromkeys(range(table.width), SKIPPED)
    unit = _read_words(table, names) or table.unit
    values = table.numbers[:_ROWS_TO_JUDGE, numeric]
    titles = guess_titles(values, options.frame)
    channels = [at for at, title in enumerate(titles) if title not in RISING]
    if len(values) >= 20 and len(titles) in (3, 6) and rises(values[:, 0]):
        raise _ask_for_columns(len(numeric), "its first column rises like a clock")
    _refuse_wide_lines(values[:, channels], options)
    if numbered_titles(1)[0] in titles or not channels:
        raise _ask_for_columns(len(numeric), "it has no header")
    for column, title in zip(numeric, titles, strict=True):
        names[column] = with_unit(title, unit) if title[0] in "ap" else title
    return replace(table, names=tuple(names.values()))


def _keeping_unit(name: str, table: Table, column: int) -> str:
    title = table.names[column] if table.names else with_unit("value", table.unit)
    unit = meaning_of(title).unit or unit_text_of(title)
    return (
        with_unit(name, unit)
        if name != SKIPPED and (find_unit(unit) or find_time_unit(unit))
        else name
    )


def refuse_registers(pixels: Floats) -> None:
    """Signed 16-bit words printed unsigned lie at both ends of their range at once."""
    whole_words = np.isfinite(pixels).all() and not (pixels % 1).any()
    wrapped = ((pixels > 60_000) & (pixels <= 65_535)).mean() > 0.05
    if whole_words and (wrapped or pixels.shape[1] in _MLX90640_RAM_WORDS):
        raise FieldelmError(
            f"its lines of {pixels.shape[1]} whole numbers are an MLX90640's raw registers, not "
            "temperatures. Each pixel needs the sensor's own calibration: log the 768 "
            "temperatures that its library calculates (getFrame or MLX90640_CalculateTo)."
        )


def _unbroken(table: Table) -> list[int]:
    """The columns of numbers, and those that say "nan" throughout, as a dead pixel does."""
    if table.is_log:
        return list(range(table.width))
    dead = [
        column
        for column, words in table.words.items()
        if words[0].lower() in ("nan", "ovf") and all(number_in(word) is not None for word in words)
    ]
    return sorted([*table.numeric, *dead])


def _worded(table: Table) -> list[int]:
    """The columns of text other than a unit."""
    usual = {column: Counter(words).most_common(1)[0][0] for column, words in table.words.items()}
    return [column for column, word in usual.items() if word and not find_unit(word)]


def _read_words(table: Table, names: dict[int, str]) -> str | None:
    """Name the columns of dates, and return the unit if a column repeats one."""
    unit = None
    for column, words in table.words.items():
        counts = Counter(words)
        usual = counts.most_common(1)[0][0]
        if is_time(usual):
            names[column] = CLOCK
        elif find_unit(usual):
            unit = unit or find_unit(usual)
        elif len(set(words[1:-1]) - {""}) > 1:
            why = f"its column {column + 1} holds text such as {excerpt(usual)}"
            raise _ask_for_columns(table.width, why)
    return unit


def _refuse_wide_lines(values: Floats, options: ReadOptions) -> None:
    """A long line need not be a frame: NanoEdge AI Studio puts a take's x, y, z, x, ... on one."""
    width = values.shape[1]
    if width in (768, *_MLX90640_RAM_WORDS):
        refuse_registers(values)
    for axes in (3, 6):
        if width >= 16 * axes and width % axes == 0 and not options.frame:
            head = np.nan_to_num(values[:50], posinf=0, neginf=0)
            change = [np.abs(head[:, lag:] - head[:, :-lag]).mean() for lag in (1, axes)]
            if change[1] < 0.5 * change[0]:
                raise _ask_for_columns(width, f"its values repeat in groups of {axes}")


def _takes_on_lines(values: Floats, names: Sequence[str]) -> Table:
    samples = values.reshape(-1, len(names))
    takes = np.repeat(np.arange(1, len(values) + 1), len(samples) // len(values))
    return Table((*names, "take"), np.column_stack([samples, takes]))


def _ask_for_columns(width: int, why: str) -> FieldelmError:
    if width > 16:
        fix = (
            "If a line is one take, give its channels and rate, as in --columns ax,ay,az --rate "
            "100. If it is a frame, give --frame ROWSxCOLUMNS, and name any other columns as in "
            f"--columns time,{PIXELS},label."
        )
    else:
        fix = (
            f"Name the channels in order, as in --columns time,ax,ay,az,label ('{SKIPPED}' skips "
            "one), and give --rate if none is a clock."
        ) + (" If the lines are the rows of frames, give --frame ROWSxCOLUMNS." * (width >= 8))
    return FieldelmError(f"{why}, so what the {width:,} values on a line mean is open. {fix}")
