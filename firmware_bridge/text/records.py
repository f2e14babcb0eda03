"""Gathers lines into records, each of which is one sample.

Text has no checksum, and sketches print banners and status lines with numbers in them. So the
samples are the cycle of lines that keeps coming, and any other numbers are left out and reported.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import KNOWN_FRAMES, frame_shape
from firmware_bridge.text import names
from firmware_bridge.text.columns import UNNAMED, Shape, Titles
from firmware_bridge.text.header import titles_above
from firmware_bridge.text.lines import Form, Line, is_frame
from firmware_bridge.text.names import STAMP, Role, is_thermometer, meaning_of, sensor_of, with_unit

LINES_TO_AGREE = 4
RESTARTED = -1  # in place of a count of lost samples
HEXADECIMAL = "its values are hexadecimal. Print or save them as signed decimal numbers."
_SCALARS_TO_AGREE = 12  # a few lone numbers in a row are often the status under a frame
_MOST_TO_WAIT_FOR = 16
_ROWS_OF_WIDTH = {4: 4, 8: 8, 12: 16, 16: 16, 24: 32, 32: 24, 80: 60}  # of a frame, at most
_OTHER_FRAMES = ((12, 16), (4, 16))  # the MLX90641's and the MLX90621's
_MOST_REPORTED = 3

# A line's place in the cycle: its heading, or whether it opens a block; and its form
Slot = tuple[str | bool, Form]


@dataclass(frozen=True)
class Pattern:
    """The lines that make one sample, in order."""

    slots: tuple[Slot, ...]
    headings: frozenset[str] = frozenset()  # that tell lines of one form apart
    usual_gap: int | None = None  # between the lines of a block; a wider gap opens the next
    shape: Shape | None = None  # if the block is a frame
    beside: frozenset[Form] = frozenset()  # the lines that come with every sample, but are no part
    thermometer: Form | None = None  # a line that comes at a pace of its own
    is_stamped: bool = False
    titles: Titles = ()  # from its labels or a header; none if nothing says what its numbers are

    @property
    def width(self) -> int:
        """How many numbers a sample has, without the extra ones."""
        return sum(form.width for _, form in self.slots)

    @property
    def form(self) -> Form:
        """The form of a sample's first line."""
        return self.slots[0][1]

    @property
    def columns(self) -> Titles:
        """A title for each number of a record: the sample's own, and then the extra ones."""
        extra = (self.thermometer or Form(0)).titles + ((STAMP,) if self.is_stamped else ())
        return (self.titles or (UNNAMED,) * self.width) + extra


def _labels(pattern: Pattern, heading: str) -> Titles:
    """The titles that a sample's own lines give, under the heading that is above all samples."""
    if pattern.shape:
        unit = pattern.form.unit
        return tuple(with_unit(f"p{r}_{c}", unit) for r, c in np.ndindex(pattern.shape))
    forms = {form for _, form in pattern.slots}
    is_named = any(form.titles or sensor_of(" ".join(form.tags)) for form in forms)
    is_named |= pattern.width == 3 and bool(sensor_of(heading))
    if len(forms) == 1 and not (pattern.headings or is_named):
        return ()
    fields = [
        field
        for number, (context, form) in enumerate(pattern.slots, 1)
        for field in _fields(form, context if pattern.headings else heading, number)
    ]
    counts = Counter(meaning_of(title) for title, _ in fields)
    return tuple(title if counts[meaning_of(title)] == 1 else own for title, own in fields)


def _fields(form: Form, heading: str | bool, number: int) -> list[tuple[str, str]]:
    """Each number's title, and the title that it takes if another has the same."""
    heading = heading if isinstance(heading, str) else ""
    bare = "xyz" if form.width == 3 else [f"value_{index}" for index in range(form.width)]
    titles = form.titles or [with_unit(title, form.unit) for title in bare]
    tags = form.tags if form.titles else (form.tags or ("",)) * form.width
    fields = []
    for title, tag in zip(titles, tags, strict=True):
        placed = names.under_heading(names.under_heading(title, tag), heading)
        fields.append((placed, f"{tag or heading or f'line{number}'} {title}"))
    return fields


class Record(NamedTuple):
    """The numbers of one sample."""

    values: list[float]  # then the extra ones; a thermometer's are NaN unless it has just printed
    line: int  # the number of its first line, from 1
    lost: int  # samples that were damaged just before it, or RESTARTED


class Assembler:
    """Gathers the lines that follow one pattern into records."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern, self._width = pattern, pattern.width
        self._forms = {form for _, form in pattern.slots}
        self._titles = {title for form in self._forms for title in form.titles}
        self.is_stray = False  # the last line had numbers, but found no place
        self.left_out: dict[Form, str] = {}  # the first of each kind of line that is no sample
        self.damaged: list[int] = []  # the lines of which nothing could be used
        self._count = self._slot = self._lost_numbers = self._first = 0
        self._values: list[float] = []
        self._warmth = self._no_warmth = [np.nan] * (pattern.thermometer or Form(0)).width
        self._heading, self._stamp = "", np.nan
        self._gap = 1000  # the start counts as the widest

    def add(self, line: Line) -> Record | None:
        """The record that this line completes."""
        pattern, form = self.pattern, line.form
        self._count += 1
        self.is_stray = False
        if line.stamp >= 0:  # it may stand on a line of its own
            self._stamp = line.stamp
        if line.heading in pattern.headings:
            self._heading = line.heading
        if form not in self._forms:
            self._gap += form.style != "garbled"
            if form == pattern.thermometer:
                self._warmth = line.values
            else:
                self._set_aside(line)
            return None
        slot: Slot = self._heading, form
        if pattern.usual_gap is not None:
            slot, self._gap = (self._gap + line.text.count("[") > pattern.usual_gap, form), 0
        if slot != pattern.slots[self._slot]:
            self._break_off(slot, line)
            if slot != pattern.slots[0]:
                return None
        if not self._slot:
            self._values, self._first = [], self._count
        self._values += line.values
        self._slot = (self._slot + 1) % len(pattern.slots)
        if self._slot:
            return None
        lost = max(1, round(self._lost_numbers / self._width)) if self._lost_numbers else 0
        self._values += [*self._warmth, self._stamp] if pattern.is_stamped else self._warmth
        self._lost_numbers, self._warmth = 0, self._no_warmth
        return Record(self._values, self._first, lost)

    def notes(self) -> tuple[str, ...]:
        """What the user should know of the lines that were left out."""
        kind = "the numbers on other kinds of line were left out"
        return (names.Note(kind, ", ".join(self.left_out.values())),) if self.left_out else ()

    def _break_off(self, slot: Slot, line: Line) -> None:
        self.is_stray = True
        if slot not in self.pattern.slots:  # under a heading that comes less often
            self._leave_out(line._replace(text=f"{slot[0]}: {line.text}"))
            return
        if self._slot:
            self._lose(len(self._values), self._first)
        if slot != self.pattern.slots[0]:
            self._lose(line.form.width, self._count)
        self._slot = 0

    def _set_aside(self, line: Line) -> None:
        """Tell the remains of a sample from a line that never was one."""
        form = line.form
        if not form.width:
            return
        self.is_stray = True
        if form.style in ("labels", "list") and form.titles:
            is_remains = not self._titles.isdisjoint(form.titles)
        else:
            is_remains = 1 < form.width <= 2 * self._width and form.style != "prose"
            is_remains &= bool(form.titles) or form.tags in ((), self.pattern.form.tags)
        if form not in self.pattern.beside and (is_remains or form.style == "garbled"):
            self._lose(form.width, self._count)
        else:
            self._leave_out(line)

    def _lose(self, numbers: int, line: int) -> None:
        self._lost_numbers += numbers
        self.damaged.append(line)

    def _leave_out(self, line: Line) -> None:
        is_banner = not self._first and line.form not in self.pattern.beside
        if len(self.left_out) < _MOST_REPORTED and not is_banner:
            self.left_out.setdefault(line.form, excerpt(line.text.strip()))


def excerpt(text: str) -> str:
    """The start of a text, quoted."""
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def takes_turns(values: Sequence[Hashable]) -> bool:
    """Whether a few values come round in a fixed order, as the tags of several sensors do."""
    period = sum(4 * count > len(values) / 4 for count in Counter(values).values())
    in_turn = sum(a == b != c for a, b, c in zip(values, values[period:], values[1:], strict=False))
    return period > 1 and len(values) >= 2 * period and in_turn >= 0.8 * (len(values) - period)


def find_pattern(lines: Sequence[Line], ended: bool, frame: Shape | None = None) -> Pattern | None:
    """The cycle that holds the most numbers, or None until enough lines show it.

    ``ended`` says that no more lines will come. Raises ``FieldelmError`` for hexadecimal.
    """
    counts = Counter(line.form for line in lines if line.values)
    main = _main_form(counts, ended)
    if main is None:
        return None
    gaps, headings = _what_precedes(main, lines)
    block = _block(main, lines, gaps, ended, frame)
    if not ended and not (block and block.shape):
        kinds = len(set(zip(gaps[1:], headings[1:], strict=True)))
        least = min(3 * kinds + 1, _MOST_TO_WAIT_FOR)
        least = max(least, 2 * _ROWS_OF_WIDTH.get(main.width, 0) + 1)
        if not is_frame(main.width) and len(gaps) < least:
            return None
    if takes_turns(headings[1:]) or len(set(map(sensor_of, headings)) - {None}) > 1:
        recurring = (name for name, count in Counter(headings).items() if name and count > 1)
        pattern = _cycle(main, lines, frozenset(recurring), ended)
    else:
        pattern = block or _cycle(main, lines, frozenset(), ended)
    usual = 0.8 * len(gaps) / sum(form == main for _, form in pattern.slots) - 1
    beside = frozenset(form for form in counts if counts[form] >= max(2, min(usual, 8)))
    torn = {f for f in beside if f.style == "garbled" or (not f.titles and 1 < counts[f] < usual)}
    is_headed = sum(line.heading == headings[-1] for line in lines) >= max(2, usual)
    heading = headings[-1] if is_headed and len(set(headings[1:])) == 1 else ""
    first = next(at for at, line in enumerate(lines) if line.form == pattern.form)
    stamps = [line.stamp >= 0 for line in lines[first:]]
    is_stamped = stamps[0] or sum(stamps) >= max(2, usual)
    above = [line.text for line in lines[:first][-50:]]
    titles = _labels(pattern, heading) or titles_above(above, pattern.width, is_stamped)
    pattern = replace(pattern, beside=beside - torn, is_stamped=is_stamped, titles=titles)
    return replace(pattern, thermometer=_thermometer_beside(pattern, counts))


def _thermometer_beside(pattern: Pattern, counts: Counter[Form]) -> Form | None:
    """A thermometer is slow, so its line may come only once in many samples of motion."""
    warm = [form for form in counts if form.titles and all(map(is_thermometer, form.titles))]
    if not 3 <= pattern.width < 16 or any(map(is_thermometer, pattern.titles)):
        return None
    return next((form for form in warm if counts[form] > 1), None)


def _main_form(counts: Counter[Form], ended: bool) -> Form | None:
    def weight(form: Form) -> float:
        numbers = counts[form] * form.width
        if any(meaning_of(title).role is Role.AXIS for title in form.titles[:12]):
            return 3.1 * numbers
        if form.style == "hexadecimal":  # perhaps only a thermometer's address
            return 0.1 * numbers
        return 1.01 * numbers if form.titles else numbers

    recurring = (form for form in counts if counts[form] > 1 or is_frame(form.width))
    readable = (form for form in recurring if form.style not in ("prose", "garbled"))
    main = max(readable, key=weight, default=None)
    garbled = sum(count for form, count in counts.items() if form.style == "garbled")
    if main is None or garbled > 2 * counts[main]:
        return None
    least = 1 if ended or is_frame(main.width) else LINES_TO_AGREE
    if counts[main] < (_SCALARS_TO_AGREE if main == Form(1) and not ended else least):
        return None
    if counts[Form(main.width, style="hexadecimal")] >= max(2, counts[main] / 4):
        raise FieldelmError(HEXADECIMAL)
    return main


def _what_precedes(main: Form, lines: Sequence[Line]) -> tuple[list[int], list[str]]:
    """For each line of this form, the gap since the last, and the heading that it is under."""
    gaps, headings, gap, heading = [], [], 0, ""
    for line in lines:
        heading = line.heading or heading
        if line.form == main:
            gaps.append(gap + line.text.count("["))
            headings.append(heading)
            gap = 0
        else:
            gap += line.form.style != "garbled"
    return gaps, headings


def _block(
    main: Form, lines: Sequence[Line], gaps: list[int], ended: bool, frame: Shape | None
) -> Pattern | None:
    """Lines of one form that come in blocks: the rows of a frame, or two or three sensors."""
    usual = min(gaps[1:], default=0)
    starts = [0, *(at for at in range(1, len(gaps)) if gaps[at] > usual)]
    sizes = [stop - start for start, stop in pairwise([*starts, len(gaps)] if ended else starts)]
    rows = max(set(sizes), key=lambda size: (size * sizes.count(size), size), default=0)
    if rows < 2 or 2 * rows * sizes.count(rows) < sum(sizes):
        return None
    slots, shape = ((True, main), *[(False, main)] * (rows - 1)), (rows, main.width)
    is_usual = main.width >= 8 and _ROWS_OF_WIDTH.get(main.width) == rows
    if is_usual or shape in (frame, *_OTHER_FRAMES):
        return Pattern(slots, usual_gap=usual, shape=shape)
    if main.width >= 8 and rows < 100 and rows * main.width in KNOWN_FRAMES:
        return Pattern(slots, usual_gap=usual, shape=frame_shape(rows * main.width))
    # Anything but blank lines may be a status that is printed after every few samples.
    others = sum(line.form != main and any(map(str.isalnum, line.text)) for line in lines)
    is_regular = sizes.count(rows) >= max(2, 0.8 * len(sizes) - 1) and others < len(sizes)
    if is_regular and (rows <= 3 or shape == (4, 4)) and not is_frame(main.width):
        return Pattern(slots, usual_gap=usual, shape=shape if rows == 4 else None)
    return None


def _cycle(main: Form, lines: Sequence[Line], headings: frozenset[str], ended: bool) -> Pattern:
    """The main form, and the labelled lines that come once between each two of it."""
    slots: list[Slot] = []
    gaps: dict[Slot, list[int]] = {}
    gap, heading = 0, ""
    for line in lines:
        heading = line.heading if line.heading in headings else heading
        gap += not line.values
        if _may_join(line.form, main, bool(headings)) and (heading or not headings):
            slots.append((heading, line.form))
            gaps.setdefault(slots[-1], []).append(gap)
            gap = 0
    own = (slot for slot in gaps if slot[1] == main)
    anchor = max(own, key=lambda slot: len(gaps[slot]), default=("", main))
    marks = [at for at, slot in enumerate(slots) if slot == anchor]
    rounds = [slots[start:stop] for start, stop in pairwise(marks)] or [slots]
    once = Counter(slot for one in rounds for slot, count in Counter(one).items() if count == 1)
    members = {slot for slot, count in once.items() if count >= 0.9 * len(rounds)}
    orders = Counter(tuple(slot for slot in one if slot in members) for one in rounds)
    cycle = orders.most_common(1)[0][0] or (anchor,)
    seen = [slot for slot in slots if slot in cycle] or [anchor]
    # Lines that begin after a blank and end with a whole cycle show where one starts.
    is_whole = not lines[0].values and (not ended or cycle[cycle.index(seen[0]) - 1] == seen[-1])

    def rank(at: int) -> tuple[object, ...]:
        context, form = cycle[at]
        titles = [title for title, _ in _fields(form, context, 0)]
        name, is_clock = names.channel_name(titles[0]), meaning_of(titles[0]).role is Role.CLOCK
        is_first = is_whole and cycle[at] == seen[0]
        gap = min(gaps.get(cycle[at], [0])[1:], default=0)
        is_aside = is_thermometer(titles[0]) and main.width > form.width
        is_start = not name.endswith(("y", "z")) and not is_aside
        return is_start, gap, is_first, is_clock, name in ("ax", "p0"), -seen.index(cycle[at])

    start = max(range(len(cycle)), key=rank)
    return Pattern(cycle[start:] + cycle[:start], headings)


def _may_join(form: Form, main: Form, under_headings: bool) -> bool:
    """Bare numbers stand alone, unless a tag or a heading says whose they are."""

    def is_told_apart(one: Form) -> bool:
        return bool(one.titles or ((one.tags or under_headings) and not is_frame(one.width)))

    is_readable = form.width and form.style not in ("prose", "garbled", "hexadecimal")
    return form == main or bool(is_readable and is_told_apart(form) and is_told_apart(main))
