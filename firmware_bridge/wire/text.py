"""The decoder for every format that is lines of text. It reads a stream as its saved log reads.

It holds the first lines until they show their pattern, and the first records until they show
which number is a clock. Whenever other lines keep coming, it looks for the pattern again.
"""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import Floats, Layout
from firmware_bridge.text import clocks, columns
from firmware_bridge.text.header import find_header
from firmware_bridge.text.lines import Form, Line, is_frame, read_line
from firmware_bridge.text.names import Role, channel_names, shape_of, spelling_of
from firmware_bridge.text.records import (
    LINES_TO_AGREE,
    Assembler,
    Pattern,
    Record,
    find_pattern,
    takes_turns,
)
from firmware_bridge.units import find_unit
from firmware_bridge.wire.base import Decoder, Samples

LONGEST_LINE = 128 * 1024  # bytes: 60x80 pixels at full precision
_MOST_HELD = 600_000  # characters, counting each line as 50 more
_MOST_REPEATS = 128  # of one line, after which more of it show nothing new
_RECORDS_TO_TRUST = 50  # a column that rises unevenly
_OWN_WORD = "start each sensor's line with a word of its own, such as 'left:' and 'right:'."
_FALLS_TO_DOUBT = 4  # a column that was taken for a clock
_TORN_BY_MODEM = re.compile(rb"[\d.,-]AT(\+\w+)?$")  # ModemManager's probe, echoed inside a line


class TextDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self._partial = bytearray()
        self._skipping = True  # the first line may be the tail of one, and still parse
        self._after_return = self._is_torn = False
        self._held: list[Line] = []  # since the first line that found no place
        self._used = self._size = 0  # how many of them gave samples; their characters
        self._strays: Counter[Form] = Counter()
        self._assembler: Assembler | None = None
        self._titles: tuple[str, ...] = ()
        self._reading: _Reading | None = None
        self._records: list[Record] = []
        self._samples: list[Samples] = []

    def feed(self, data: bytes) -> list[Samples]:
        for line in self._whole_lines(data):
            self._add(
                read_line(("\ufffd" if self._is_torn else "") + line.decode(errors="replace"))
            )
            self._is_torn = b"AT" in line and bool(_TORN_BY_MODEM.search(line))
        self._release()
        samples, self._samples = self._samples, []
        return samples

    def _whole_lines(self, data: bytes) -> list[bytes]:
        """A line ends with CR, LF or both."""
        if data:
            rest = data.removeprefix(b"\n") if self._after_return else data
            self._after_return, data = data.endswith(b"\r"), rest
        *lines, rest = (data + b".").splitlines()
        if lines:
            lines[0] = bytes(self._partial) + lines[0]
            if self._skipping and lines[0]:
                del lines[0]
            self._partial.clear()
            self._skipping = False
        self._partial += rest[:-1]
        if len(self._partial) > LONGEST_LINE:
            self._partial[:], self._skipping = b"?", True
        return [line for line in lines if len(line) <= LONGEST_LINE]

    def _add(self, line: Line) -> None:
        assembler = self._assembler
        record = assembler.add(line) if assembler else None
        is_stray = assembler.is_stray if assembler else bool(line.values)
        if is_stray or self._held or not assembler:
            self._held.append(line)
            self._size += len(line.text) + 50
        if record and assembler:
            self._keep(record)
            self._used = len(self._held)
            if self._strays.keys() <= assembler.pattern.beside:
                self._forget()
        if is_stray:
            self._strays[line.form] += 1
            if self._strays[line.form] >= LINES_TO_AGREE or (
                is_frame(line.form.width) and not assembler
            ):
                self._reconsider(line.form)
        if self._size > _MOST_HELD:
            self._forget()

    def _forget(self) -> None:
        if self._held:
            self._held, self._used, self._size = [], 0, 0
            self._strays.clear()

    def _reconsider(self, stray: Form) -> None:
        if stray.style in ("prose", "garbled"):
            return
        try:
            pattern = find_pattern(self._held, ended=False)
        except FieldelmError as error:
            self.problems[""] = f"The stream is text, but {error}"
            self._assembler = None
            self._forget()
            return
        if pattern and self._assembler and pattern.slots == self._assembler.pattern.slots:
            self._assembler.pattern = pattern
        elif pattern:
            self._follow(pattern)
        if pattern or self._strays[stray] > _MOST_REPEATS:
            self._forget()

    def _follow(self, pattern: Pattern) -> None:
        self._release()
        self._assembler, self._reading, self._records = Assembler(pattern), None, []
        first = next(at for at, line in enumerate(self._held) if line.form == pattern.form)
        self._titles = titles_of(pattern, self._held[:first])
        for record in filter(None, map(self._assembler.add, self._held[self._used :])):
            self._keep(record)

    def _keep(self, record: Record) -> None:
        if self._reading and record.lost:
            self._release()
        self._records.append(record)
        if self._reading is None and self._assembler:
            self._settle(self._assembler.pattern)
        elif self._reading and self._reading.doubts_clock(record):
            self._release()
            self._reading = None

    def _settle(self, pattern: Pattern) -> None:
        records, rows = self._records, _as_rows(self._records)
        if _needs_more(self._titles, rows):
            return
        self._records = []
        try:
            self._reading = _Reading(pattern, self._titles, rows)
        except FieldelmError as error:
            self.problems[""] = str(error)
            return
        self.problems.clear()
        for record in [records[0]._replace(lost=0), *records[1:]]:
            self._keep(record)

    def _release(self) -> None:
        if self._reading and self._assembler and self._records:
            self._samples += self._reading.samples(self._records, self._assembler.notes())
            self._records = []
        if self._assembler:
            self._assembler.damaged.clear()


def titles_of(pattern: Pattern, above: list[Line]) -> tuple[str, ...]:
    """The titles of a pattern's numbers: from its labels, or else from a header above them."""
    texts = [line.text for line in above[-50:]]
    return pattern.titles() or find_header(texts, pattern.width, pattern.width)[0][: pattern.width]


def _as_rows(records: list[Record]) -> Floats:
    rows = np.array([record.values for record in records], dtype=np.float64)
    rows[np.isinf(rows)] = np.nan
    return rows


def _needs_more(titles: tuple[str, ...], rows: Floats) -> bool:
    """Whether a number rises, but has not yet shown whether it is a clock."""
    count, width = rows.shape
    if titles:
        roles = columns.columns_by_role(titles)
        suspects = [*roles.get(Role.CLOCK, ()), *roles.get(Role.COUNTER, ())]
        suspects += (
            [0] if titles[0].startswith("value") or columns.SOURCE.fullmatch(titles[0]) else []
        )
    elif columns.titles_by_count(width):
        if width <= 6 and count < columns.ROWS_TO_OVERRULE:
            return count < 3 or columns.may_be_millis(rows)
        suspects = []
    else:
        suspects = [0, -1] if width < 5 or not clocks.rises(rows[:, 0]) else [0, 1]
    if count < LINES_TO_AGREE:
        return bool(suspects)
    # A name, or whole numbers, are evidence too.
    trusted = [at for at in suspects if titles or not (rows[:, at] % 1).any() or count >= 20]
    rising = (at for at in suspects if clocks.rises(rows[:, at]))
    unsure = [at for at in rising if not (at in trusted and clocks.ticks_evenly(rows[:, at]))]
    return bool(unsure) and count < (LINES_TO_AGREE if titles or width > 64 else _RECORDS_TO_TRUST)


class _Reading:
    """What the numbers of a pattern's records mean. A clock among them is no channel."""

    def __init__(self, pattern: Pattern, titles: tuple[str, ...], rows: Floats) -> None:
        named = columns.with_leading_clock(titles, rows) if titles else columns.guess_titles(rows)
        _check_one_sensor(named, rows)
        try:
            sensors, self._notes = columns.find_sensors(named, rows, range(len(named)))
        except FieldelmError as error:  # the user may still name the numbers
            sensors, self._notes = [], [str(error).split(". ")[0]] if titles else []
        if not titles and named[0] == "c0" and len(named) > 3 and takes_turns(rows[:, 0].tolist()):
            self._notes.append(
                f"the first number takes turns. If it tells sensors apart, {_OWN_WORD}"
            )
        self._printed = _printed_layout(pattern, titles, sensors)
        unit = None if titles else find_unit(pattern.form.unit or "")
        self._sensors = [
            (one, one.layout if titles else replace(one.layout, unit=unit) if unit else None)
            for one in sensors
        ]
        self._is_whole = not sensors or (
            self._sensors[0][1] == self._printed and sensors[0].columns == tuple(range(len(named)))
        )
        guessed = [at for at, title in enumerate(named) if title.startswith(columns.RISING)]
        self._clock = guessed[0] if guessed and named != titles else None
        self._ticks, self._falls = -np.inf, 0.0

    def doubts_clock(self, record: Record) -> bool:
        """Whether a number that rose at first now falls too often for a board's restarts."""
        if self._clock is not None:
            ticks = record.values[self._clock]
            self._falls = self._falls + 1 if ticks < self._ticks else 0.95 * self._falls
            self._ticks = ticks
        return self._falls > _FALLS_TO_DOUBT

    def samples(self, records: list[Record], notes: tuple[str, ...]) -> list[Samples]:
        rows, notes = _as_rows(records), (*self._notes, *notes)
        printed = Samples(rows, self._printed, lost=records[0].lost, notes=notes)
        if self._is_whole:
            return [printed]
        return [
            replace(
                printed,
                values=rows.take(sensor.columns, axis=1),
                layout=layout,
                stream=sensor.name if len(self._sensors) > 1 else "",
                printed=printed,
            )
            for sensor, layout in self._sensors
        ]


def _check_one_sensor(titles: tuple[str, ...], rows: Floats) -> None:
    for index, title in enumerate(titles[:8]):
        if (
            columns.SOURCE.fullmatch(title)
            and len(titles) > 3
            and takes_turns(rows[:, index].tolist())
        ):
            raise FieldelmError(
                f"The lines of several sensors take turns, and differ only in {title!r}: "
                + _OWN_WORD
            )


def _printed_layout(
    pattern: Pattern, titles: tuple[str, ...], sensors: list[columns.SensorColumns]
) -> Layout | None:
    """A name for every number. None where a model may take them by their count."""
    chosen = {
        i: name for s in sensors for i, name in zip(s.columns, s.layout.channels, strict=True)
    }
    is_known = any(s.layout.shape or {"ax", "gx"} & set(s.layout.channels) for s in sensors)
    is_one_list = len(pattern.slots) == 1 and pattern.form.style in ("list", "bare")
    if not titles or (is_one_list and not is_known):
        return None
    if len(sensors) == 1 and sensors[0].layout.shape and len(chosen) == len(titles):
        return sensors[0].layout
    spelt = map(spelling_of, titles) if sensors else channel_names(titles)
    names = tuple(chosen.get(index, name) if is_known else name for index, name in enumerate(spelt))
    return (
        replace(sensors[0].layout, channels=names, shape=shape_of(names))
        if sensors
        else Layout(names)
    )
