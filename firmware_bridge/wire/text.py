"""The decoder for every format that is lines of text. It reads a stream as its saved log reads.

It holds the first lines until they show their pattern, and the first records until they show
which number is a clock. Whenever other lines keep coming, it looks for the pattern again.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.lines import NUL_AS_LINE_END, Form, Line, is_frame, read_line
from firmware_bridge.text.names import is_thermometer
from firmware_bridge.text.numbers import Marks, Template
from firmware_bridge.text.records import LINES_TO_AGREE, Assembler, Pattern, Record, find_pattern
from firmware_bridge.wire.base import Decoder, Samples
from firmware_bridge.wire.text_samples import Sampler, as_rows, needs_more

LONGEST_LINE = 128 * 1024  # bytes: 60x80 pixels at full precision
PAUSE = b"\x04"  # a line that says that the stream is quiet now, so a sample has ended
_MOST_HELD = 600_000  # characters, counting each line as 50 more
_MOST_REPEATS = 128  # of one line, after which more of it show nothing new
_MOST_IN_DOUBT = 200  # lines that wait for a number which shows what 1.234 means
_TORN_BY_MODEM = re.compile(rb"[\d.,-]AT(\+\w+)?$")  # ModemManager's probe, echoed inside a line


class TextDecoder(Decoder):
    """Decodes lines of text."""

    def __init__(self) -> None:
        super().__init__()
        self._partial = b""
        self._skipping = True  # the first line may be the tail of one, and still parse
        self._is_torn = False
        self._marks, self._in_doubt, self._doubts_left = Marks(), list[str](), _MOST_IN_DOUBT
        self._template: Template | None = None  # of the last line, if that was a whole sample
        self._held: list[Line] = []  # since the first line that found no place
        self._used = self._size = 0  # how many of them gave samples; their characters
        self._strays: Counter[Form] = Counter()
        self._assembler: Assembler | None = None
        self._sampler: Sampler | None = None
        self._records: list[Record] = []
        self._samples: list[Samples] = []
        self._notes: tuple[str, ...] = ()

    def feed(self, data: bytes) -> list[Samples]:
        """The samples that these bytes complete."""
        if not (lines := self._whole_lines(data)):
            return []
        if self._template and self._sampler:
            rows = self._template.rows(lines)
            if rows is not None and self._sampler.follow_on(rows):
                if not self._marks.decimal:  # a column may reach the hundreds meanwhile
                    self._marks.bare_numbers(lines[-1][:100].decode(errors="replace"), 0)
                return self._sampler.samples(rows, self._notes)
        for line in lines:
            if line == PAUSE:
                self._take_thermometer()
                continue
            self._read(("\ufffd" if self._is_torn else "") + line.decode(errors="replace"))
            self._is_torn = b"AT" in line and bool(_TORN_BY_MODEM.search(line))
        self._template = self._template_of(lines[-1])
        self._release()
        samples, self._samples = self._samples, []
        return samples

    def _read(self, text: str) -> None:
        width = self._assembler.pattern.form.width if self._assembler else 0
        line = read_line(text, self._marks, width)
        if self._marks.doubts and self._doubts_left:
            self._doubts_left -= 1
            self._in_doubt.append(text)
            return
        while self._in_doubt:
            self._add(read_line(self._in_doubt.pop(0), self._marks, width))
        self._add(line)

    def _take_thermometer(self) -> None:
        """It may print once a minute, and its words leave no doubt, so one round will do."""
        with suppress(FieldelmError):
            pattern = None if self._assembler else find_pattern(self._held * 2, ended=True)
            if pattern and pattern.titles and all(map(is_thermometer, pattern.titles)):
                self._follow(pattern)

    def _template_of(self, line: bytes) -> Template | None:
        """A template is trusted if it reads this line as it has just been read."""
        if self._held or self._in_doubt or not self._records:
            return None
        values = self._records[-1].values
        rows = (template := Template(line, len(values))).rows([line])
        return template if rows is not None and rows[0].tolist() == values else None

    def _whole_lines(self, data: bytes) -> list[bytes]:
        """A line ends with CR, LF or both."""
        data = self._partial + data
        if b"\0" in data:
            data = re.sub(NUL_AS_LINE_END.encode(), b"\n", data)
        *lines, rest = (data + b".").splitlines()
        if self._partial == b"\r":  # that line was read, and only its end was kept
            del lines[0]
        if self._skipping and lines:
            self._skipping, lines = False, lines[1:] if lines[0] else lines
        self._partial = b"\r" if data.endswith(b"\r") else rest[:-1]
        if len(rest) > LONGEST_LINE:
            self._partial, self._skipping = b"?", True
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
            if self._held and self._strays.keys() <= assembler.pattern.beside:
                self._forget()
        if is_stray:
            self._strays[line.form] += 1
            is_first_frame = not assembler and is_frame(line.form.width)
            is_due = is_first_frame or self._strays[line.form] >= LINES_TO_AGREE
            if is_due and line.form.style not in ("prose", "garbled"):
                self._reconsider(line.form)
        if self._size > _MOST_HELD:
            self._forget()

    def _forget(self) -> None:
        self._held, self._used, self._size = [], 0, 0
        self._strays.clear()

    def _reconsider(self, stray: Form) -> None:
        try:
            pattern = find_pattern(self._held, ended=False)
        except FieldelmError as error:
            self.problems[""] = f"The stream is text, but {error}"
            self._assembler = None
            self._forget()
            return
        old = self._assembler.pattern if self._assembler else None
        if pattern and not (old and old.slots == pattern.slots):
            self._follow(pattern)
        elif pattern and old and pattern.thermometer and not old.thermometer:
            self._follow(replace(old, thermometer=pattern.thermometer, beside=pattern.beside))
        elif pattern and old and self._assembler:
            self._assembler.pattern = replace(old, beside=pattern.beside)
        if pattern or self._strays[stray] > _MOST_REPEATS:
            self._forget()

    def _follow(self, pattern: Pattern) -> None:
        self._release()
        self._assembler, self._sampler, self._records = Assembler(pattern), None, []
        for record in filter(None, map(self._assembler.add, self._held[self._used :])):
            self._keep(record)
        self._forget()

    def _keep(self, record: Record) -> None:
        if self._sampler:
            record = self._sampler.counted(record)
            if record.lost:
                self._release()
        self._records.append(record)
        if self._sampler is None and self._assembler:
            self._settle(self._assembler.pattern)
        elif self._sampler and self._sampler.doubts_clock:
            self._release()
            self._sampler = None

    @np.errstate(invalid="ignore", over="ignore")
    def _settle(self, pattern: Pattern) -> None:
        records = self._records
        if needs_more(pattern, records):
            return
        self._records = []
        try:
            self._sampler = Sampler(pattern, records)
        except FieldelmError as error:
            self.problems[""] = str(error)
            return
        self.problems.clear()
        for record in [records[0]._replace(lost=0), *records[1:]]:
            self._keep(record)

    def _release(self) -> None:
        if self._sampler and self._assembler and self._records:
            records, self._records = self._records, []
            self._notes = tuple(map(str, (*self._marks.doubts, *self._assembler.notes())))
            self._samples += self._sampler.samples(as_rows(records), self._notes, records[0].lost)
        if self._assembler:
            self._assembler.damaged.clear()
