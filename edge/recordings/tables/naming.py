"""Gives each column of a table its title: the user's, the header's, or a safe guess."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.arrays import Floats
from edge.recordings.options import ReadOptions
from edge.recordings.tables.table import Table
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import GYRO_CHANNELS, frame_shape
from firmware_bridge.text.clocks import is_date, is_whole
from firmware_bridge.text.columns import guess_titles, with_clocks
from firmware_bridge.text.dates import is_time
from firmware_bridge.text.names import (
    CLOCK,
    SKIPPED,
    Note,
    Role,
    given_names,
    meaning_of,
    unit_text_of,
    with_unit,
)
from firmware_bridge.text.numbers import is_number, number_in
from firmware_bridge.text.records import excerpt
from firmware_bridge.units import find_time_unit, find_unit

_MLX90640_RAM_WORDS = (832, 834)
_CHANNEL = re.compile(r"[ag][xyz]|[pc]\d+")  # among guessed titles
_ROWS_TO_JUDGE = 10_000
_AS_TAKES = "If a line is one take, give its channels and rate, as in --columns {} --rate 100"


def named(table: Table, options: ReadOptions) -> Table:
    """The table with a title for each column, and only its rows of samples."""
    table = _without_preamble(table)
    if options.columns:
        table = _named_by_user(table, options.columns)
    elif not table.names:
        table = _guess_names(_as_frames(table, options.frame), options)
    elif not table.declared:
        keep = [at for at, title in enumerate(table.names) if options.asks_for(title)]
        titles = list(with_clocks(table.names, table.numbers[:_ROWS_TO_JUDGE], keep))
        rising = [old for old, new in zip(table.names, titles, strict=True) if old != new]
        rising = [title for title in rising if title and not unit_text_of(title)]
        if rising and not table.is_log:
            note = Note("columns that only count up are no channels", ", ".join(rising))
            table = table.noting(note)
        for at, words in table.words.items():
            if meaning_of(titles[at]).role is Role.PLAIN and is_time(words[len(words) // 2]):
                titles[at] = CLOCK
        table = replace(table, names=tuple(titles))
    if warm := table.thermometer:
        numbers = np.column_stack([table.numbers, warm.numbers])
        table = replace(table, names=table.names + warm.names, numbers=numbers, thermometer=None)
    return _without_marks(table)


def refuse_registers(pixels: Floats) -> None:
    """Refuse an MLX90640's raw words, which lie at both ends of their range at once."""
    wrapped = ((pixels > 60_000) & (pixels <= 65_535)).mean() > 0.05
    if is_whole(pixels) and (wrapped or pixels.shape[1] in _MLX90640_RAM_WORDS):
        raise FieldelmError(
            f"its lines of {pixels.shape[1]} whole numbers are an MLX90640's raw registers, not "
            "temperatures. Each pixel needs the sensor's own calibration: log the 768 "
            "temperatures that its library calculates (getFrame or MLX90640_CalculateTo)."
        )


def _without_preamble(table: Table) -> Table:
    """Some wearables write the start time in the first row, and the rate in the second."""
    if len(table) < 4 or table.words:
        return table
    first, second, third = table.numbers[:3]
    if not any(is_date(a) and abs(b) < a / 1000 for a, b in zip(first, third, strict=True)):
        return table
    if np.ptp(first) == 0 and np.ptp(second) == 0 and second[0] > 0:
        table = table.noting("its first two rows were read as the start time and the rate")
        return replace(table, rate_hz=float(second[0])).select(np.arange(2, len(table)))
    table = table.noting("its first row holds a start time, and was skipped")
    return table.select(np.arange(1, len(table)))


def _without_marks(table: Table) -> Table:
    """Some loggers mark an event on a row of its own, which holds a word and no reading."""
    roles = [meaning_of(title).role for title in table.names] if table.words else []
    marked = [at for at in table.words if roles[at] in (Role.PLAIN, Role.SKIPPED)]
    if not marked or not (measured := [at for at in table.numeric if roles[at] is not Role.CLOCK]):
        return table
    rows = np.flatnonzero(np.isnan(table.numbers)[:, measured].all(axis=1))
    marks = [row for row in rows if any(number_in(table.words[at][row]) is None for at in marked)]
    if not marks:
        return table
    table = table.noting(Note("rows that hold a word and no reading were dropped", len(marks)))
    return table.select(np.delete(np.arange(len(table)), marks))


def _as_frames(table: Table, frame: tuple[int, int] | None) -> Table:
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


def _named_by_user(table: Table, given: Sequence[str]) -> Table:
    """The table under the names of ``--columns``. Empty columns, and units, need no name."""
    used = list(range(table.width))
    if len(given) != table.width:
        usual = {at: _usual(words) for at, words in table.words.items()}
        texts = [at for at in usual if usual[at] and not find_unit(usual[at])]
        filled = {*_unbroken(table), *texts}
        used = [at for at in used if at in filled or (table.names and table.names[at].strip(" -"))]
    names = given_names(given, len(used))
    if len(names) == len(used):
        by_column = {c: _keeping_unit(name, table, c) for c, name in zip(used, names, strict=True)}
        return replace(table, names=tuple(by_column.get(c, SKIPPED) for c in range(table.width)))
    if table.names or len(used) % len(names) or len(used) < 8 * len(names):
        raise FieldelmError(
            f"it has {len(used)} columns, but --columns names {len(given)}. "
            f"Name each column in order, with '{SKIPPED}' for one to skip."
        )
    samples = table.readings(used).reshape(-1, len(names))
    takes = np.repeat(np.arange(1, len(table) + 1), len(samples) // len(table))
    return Table((*names, "take"), np.column_stack([samples, takes]))


def _keeping_unit(name: str, table: Table, column: int) -> str:
    title = table.names[column] if table.names else with_unit("value", table.unit)
    unit = meaning_of(title).unit or unit_text_of(title)
    is_known = find_unit(unit) or find_time_unit(unit)
    return with_unit(name, unit) if is_known and name != SKIPPED else name


def _guess_names(table: Table, options: ReadOptions) -> Table:
    numeric, names, unit = _unbroken(table), [SKIPPED] * table.width, table.unit
    values = table.numbers[:_ROWS_TO_JUDGE, numeric]
    titles = guess_titles(values, options.frame)
    for at, title in zip(numeric, titles, strict=True):
        names[at] = title
    for at, words in table.words.items():
        if is_time(usual := _usual(words)):
            names[at] = CLOCK
        elif find_unit(usual):
            unit = find_unit(usual)
        elif any(word.endswith("-") and is_number(word[:-1]) for word in words[:100]):
            table.readings([at])  # which names the cell
        elif len(set(words[1:-1]) - {""}) > 1 and not is_time(f"{usual} 0:00"):
            names[at] = "label"
            why = f"its column {at + 1} holds text such as {excerpt(usual)}"
            raise _ask_for_columns(names, why)
    channels = [at for at, title in enumerate(titles) if _CHANNEL.fullmatch(title)]
    if SKIPPED in titles:
        raise _ask_for_columns(names, "some columns rise together, like the parts of a clock")
    if "second" in titles:
        parts = ",".join(x for x in titles if meaning_of(x).role in (Role.CLOCK, Role.CALENDAR))
        table = table.noting(f"the parts of a clock were read as {parts}; or give --columns")
    if len(channels) in (768, *_MLX90640_RAM_WORDS):
        refuse_registers(values[:, channels])
    if len(channels) >= 16 and not options.frame:
        table = _unless_takes(table, np.nan_to_num(values[:50, channels], posinf=0, neginf=0))
    if "c0" in titles:
        why = "a column rises like a clock" if CLOCK in titles else "it has no header"
        why = "some columns rise together, like the parts of a clock" if "second" in titles else why
        raise _ask_for_columns(names, why)
    main = {numeric[at] for at in channels if titles[at] not in GYRO_CHANNELS}
    names = [with_unit(name, unit) if at in main else name for at, name in enumerate(names)]
    return replace(table, names=tuple(names))


def _unless_takes(table: Table, values: Floats) -> Table:
    """A long line need not be a frame: many tools put a take on each line.

    In a picture the next pixel and the one below are both alike, and a room is 12 to 45 degrees.
    """
    width, shape = values.shape[1], frame_shape(values.shape[1])
    lags = (1, 3, 6, shape[1] if shape else 1)
    change = {lag: np.abs(values[:, lag:] - values[:, :-lag]).mean() for lag in lags}
    for axes, example in ((3, "ax,ay,az"), (6, "ax,ay,az,gx,gy,gz")):
        if width >= 16 * axes and width % axes == 0 and change[axes] < 0.5 * change[1]:
            raise FieldelmError(
                f"its values repeat in groups of {axes}. {_AS_TAKES.format(example)}. If it is a "
                "frame, give --frame ROWSxCOLUMNS."
            )
    is_room, is_picture = 12 < np.median(values) < 45, change[lags[-1]] <= 3 * change[1]
    if not shape or (is_room and is_picture):
        return table
    doubt = (
        f"its lines of {width:,} values do not look like thermal frames. {_AS_TAKES.format('ax')}. "
        f"If it is a frame, give --frame {shape[0]}x{shape[1]}"
    )
    if is_room or is_picture:
        return table.noting(doubt)
    raise FieldelmError(f"{doubt}.")


def _unbroken(table: Table) -> list[int]:
    """The columns of numbers, and those that say "nan" throughout, as a dead pixel does."""
    if table.is_log:
        return list(range(table.width))
    dead = (at for at, words in table.words.items() if _usual(words).lower() in ("nan", "ovf"))
    return sorted([*table.numeric, *dead])


def _usual(words: Sequence[str]) -> str:
    return Counter(words[:_ROWS_TO_JUDGE]).most_common(1)[0][0]


def _ask_for_columns(names: list[str], why: str) -> FieldelmError:
    """The example fits the file, so that it can be typed as it stands."""
    example = ",".join("time" if name == CLOCK else name for name in names)
    rate = "" if {CLOCK, "second"} & set(names) else " --rate 100"
    fix = f"Name them in order, as in --columns {example}{rate} ('{SKIPPED}' skips a column)."
    if len(names) > 16:
        fix = (
            f"{_AS_TAKES.format('ax')}. If it is a frame, give --frame ROWSxCOLUMNS, and name any "
            "other columns as in --columns time,pixels,label."
        )
    elif len(names) >= 8:
        fix += " If the lines are the rows of frames, give --frame ROWSxCOLUMNS."
    return FieldelmError(f"{why}, so what the {len(names):,} values on a line mean is open. {fix}")
