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
from firmware_bridge.layout import MOTION_CHANNELS, frame_shape
from firmware_bridge.text import names
from firmware_bridge.text.clocks import is_date, is_whole
from firmware_bridge.text.columns import UNNAMED, Titles, complete_titles, meanings
from firmware_bridge.text.dates import is_time, seconds_of
from firmware_bridge.text.names import CLOCK, SKIPPED, Note, Role, meaning_of, with_unit
from firmware_bridge.units import find_time_unit, find_unit

_MLX90640_RAM_WORDS = (832, 834)
_IN_A_ROW = re.compile(r"\D*\d+")  # a name that may be a pixel's, or a sample's
_MEASURED = Role.AXIS, Role.PIXEL, Role.PLAIN
_ROWS_TO_JUDGE = 10_000
_AS_TAKES = (
    "If a line is one take, give its channels and rate, as in --columns {} --rate 100. "
    "If it is a frame, give --frame {}"
)
_AS_ROWS = " If the lines are the rows of frames, give --frame ROWSxCOLUMNS."


def named(table: Table, options: ReadOptions) -> Table:
    """The table with a title for each column, and only its rows of samples."""
    table, is_bare = _without_preamble(table), not (options.columns or table.names)
    if options.columns:
        table = _named_by_user(table, options.columns)
    elif is_bare:
        table = _named_by_words(_as_frames(table, options.frame))
    own, table = table.width, _with_times(table)
    is_fixed = options.columns or table.declared
    keep = [at for at, title in enumerate(table.names) if is_fixed or options.asks_for(title)]
    titles = complete_titles(table.names, table.numbers[:_ROWS_TO_JUDGE], options.frame, keep)
    changes = [(old, new) for old, new in zip(table.names, titles, strict=True) if old != new]
    long = [at for at, one in enumerate(meanings(titles)) if _IN_A_ROW.fullmatch(one.name)]
    if len(long) in (768, *(_MLX90640_RAM_WORDS if is_bare else ())):
        _refuse_registers(table.numbers[:_ROWS_TO_JUDGE, long])
    is_said = options.frame or is_fixed or (long and table.names[long[0]].lower().startswith("p"))
    if len(long) >= (16 if is_bare else 64) and not is_said:
        rows = table.numbers[:: 1 + len(table) // 50, long]
        table = table.noting(*_doubts_of_frames(rows, is_bare))
    if is_bare:
        table = table.noting(*_check_guess(titles[:own], {new for _, new in changes}))
    elif not table.is_log and (rising := [x for x, _ in changes if x and "(" not in x]):
        table = table.noting(Note("columns that only count up are no channels", ", ".join(rising)))
    main = [one.role in _MEASURED and one.name[:1] != "g" for one in meanings(titles)[:own]]
    units = [table.unit if is_main else None for is_main in main]
    return replace(table, names=(*map(with_unit, titles, units), *titles[own:]))


def _with_times(table: Table) -> Table:
    """The table with its extra columns, and with seconds for each written time."""
    numbers, titles = table.numbers, list(table.names)
    for at, words in table.words.items():
        is_open = titles[at] != SKIPPED and meaning_of(titles[at]).role not in names.PART_ROLES
        if is_open and is_time(_usual(words)):
            numbers = numbers.copy()
            numbers[:, at], titles[at] = list(map(seconds_of, words)), "time (s)"
    if table.extra and table.extra.names:
        numbers, titles = np.hstack([numbers, table.extra.numbers]), [*titles, *table.extra.names]
    return replace(table, names=tuple(titles), numbers=numbers, extra=None)


def _refuse_registers(pixels: Floats) -> None:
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
    return table.select(np.arange(1, len(table))).noting("its first row is only a start time")


def _as_frames(table: Table, frame: tuple[int, int] | None) -> Table:
    """Join lines that are the rows of frames, with nothing between two frames."""
    numeric = [at for at in range(table.width) if at not in table.words]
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
    used, titles = list(range(table.width)), table.names or ("",) * table.width
    if len(given) != table.width:
        usual = {at: _usual(words) for at, words in table.words.items()}
        spare = {at for at, word in usual.items() if not word or find_unit(word)}
        used = [at for at in used if at not in spare or titles[at].strip(" -")]
    found = names.given_names(given, len(used))
    if len(found) == len(used):
        by_column = dict(zip(used, found, strict=True))
        renamed = (_keeping_unit(by_column.get(at, SKIPPED), old) for at, old in enumerate(titles))
        return replace(table, names=tuple(renamed))
    tags = [at for at in used if meaning_of(titles[at]).role in (Role.LABEL, Role.GROUP)]
    take = [at for at in used if not table.names or _IN_A_ROW.fullmatch(titles[at])]
    if len(take) % len(found) or len(take) < 8 * len(found):
        raise FieldelmError(
            f"it has {len(used)} columns, but --columns names {len(given)}. "
            f"Name each column in order, with '{SKIPPED}' for one to skip."
        )
    samples = table.readings(take).reshape(-1, len(found))
    takes = np.repeat(np.arange(len(table)), len(samples) // len(table))
    words = {n: np.take(table.texts(at), takes).tolist() for n, at in enumerate(tags)}
    numbers = np.column_stack([np.full((len(takes), len(tags)), np.nan), takes, samples])
    return Table((*(table.names[at] for at in tags), "take", *found), numbers, words)


def _keeping_unit(name: str, title: str) -> str:
    unit = meaning_of(title).unit or names.unit_text_of(title)
    is_known = find_unit(unit) or find_time_unit(unit)
    return with_unit(name, unit) if is_known and name != SKIPPED else name


def _named_by_words(table: Table) -> Table:
    """Titles for a table with no header, as far as its columns of text give any."""
    found, unit = [UNNAMED] * table.width, table.unit
    for at, words in table.words.items():
        usual, changes = _usual(words), len(set(words[1:-1]) - {""}) > 1
        is_label = changes and not (is_time(f"{usual} 0:00") or usual.upper() in ("AM", "PM"))
        found[at] = CLOCK if is_time(usual) else "label" if is_label else SKIPPED
        unit = find_unit(usual) or unit
    return replace(table, names=tuple(found), unit=unit)


def _check_guess(titles: Titles, guessed: set[str]) -> list[str]:
    """Notes on a guess, unless it is unsafe. Then the example can be typed as it stands."""
    found = [{CLOCK: "time", "time (s)": "time"}.get(title, title) for title in titles]
    example = f"--columns {','.join(found)}{'' if {'time', 'second'} & {*found} else ' --rate 100'}"
    is_split = not guessed.isdisjoint(("second", SKIPPED))
    if "label" not in found and guessed.isdisjoint(("c0", SKIPPED)):
        parts = ",".join(x for x in found if meaning_of(x).role in (Role.CLOCK, Role.CALENDAR))
        return [f"the parts of a clock were read as {parts}; or give --columns"] if is_split else []
    why = "a column rises like a clock" if CLOCK in guessed else "it has no header"
    why = "some columns rise together, like the parts of a clock" if is_split else why
    why = f"its column {found.index('label') + 1} holds text" if "label" in found else why
    fix = f"Name them in order, as in {example} ('{SKIPPED}' skips a column)."
    if len(found) > 16:
        fix = _AS_TAKES.format("ax", "ROWSxCOLUMNS")
        fix += ", and name any other columns as in --columns time,pixels,label."
    elif len(found) >= 8:
        fix += _AS_ROWS
    raise FieldelmError(f"{why}, so what the {len(found):,} values on a line mean is open. {fix}")


def _doubts_of_frames(rows: Floats, is_bare: bool) -> list[str]:
    """A long line need not be a frame: many tools put a take on each line.

    In a picture the next pixel and the one below are both alike, and a room is 12 to 45 degrees.
    """
    values, width = np.nan_to_num(rows, posinf=0, neginf=0), len(rows.T)
    shape = frame_shape(width)
    lags = (1, 3, 6, shape[1] if shape else 1)
    change = {lag: np.abs(values[:, lag:] - values[:, :-lag]).mean() for lag in lags}
    groups = (n for n in (3, 6) if width >= 16 * n and width % n == 0)
    axes = next((n for n in groups if change[n] < 0.5 * change[1]), 1)
    is_room, is_picture = 12 < np.median(values) < 45, change[lags[-1]] <= 3 * change[1]
    is_curve = bool(shape and _runs_across_rows(values.reshape(-1, *shape)))
    if axes == 1 and (not shape or (is_room and is_picture and not is_curve)):
        return []
    sign = f"repeat in groups of {axes}" if axes > 1 else "do not look like thermal frames"
    frame = "x".join(map(str, shape or ("ROWS", "COLUMNS")))
    fix = _AS_TAKES.format(",".join(MOTION_CHANNELS[:axes]), frame)
    if is_bare and (axes > 1 or is_curve or not (is_room or is_picture)):
        rest = _AS_ROWS if axes == 1 else ""
        raise FieldelmError(f"its lines of {width:,} values {sign}. {fix}.{rest}")
    return [f"its lines of {width:,} values {sign}. {fix}"]


def _runs_across_rows(frames: Floats) -> bool:
    """Whether a row's end leads on to the next row's start, as in a curve that was folded."""
    frames = frames - frames.mean(axis=0)  # a still scene may slope so
    down, along = (np.abs(np.diff(frames, axis=axis)).mean() for axis in (1, 2))
    edges, seam = frames[:, :-1, [0, -1]], np.abs(frames[:, 1:, 0] - frames[:, :-1, -1]).mean()
    # An MLX90640's pixels differ as a chessboard's squares do, so the diagonal counts too.
    below = min(np.abs(frames[:, 1:, [n, -1 - n]] - edges).mean() for n in (0, 1))
    return bool(down > 2 * along and below > 2 * seam)


def _usual(words: Sequence[str]) -> str:
    return Counter(words[:_ROWS_TO_JUDGE]).most_common(1)[0][0]
