"""What one line of text says, whether it comes from a port or from a saved log.

A line is numbers and the words between them. The words make its form, and lines of different
forms are never taken for the same numbers.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from firmware_bridge.layout import frame_shape, pixel_names
from firmware_bridge.text.dates import WRITTEN_TIME, seconds_of, with_colons
from firmware_bridge.text.names import Role, is_thermometer, meaning_of, sensor_of, with_unit
from firmware_bridge.text.numbers import BETWEEN_NUMBERS, SPACES, Marks, is_number
from firmware_bridge.units import find_unit, quantity_of

SMALLEST_FRAME = 64  # fewer numbers than this are more likely to be channels than pixels

NUL_AS_LINE_END = r"(?<=[^\0][^\s,;\0])\0+(?=[^\s,;\0])"  # any other is padding, or UTF-16
_LOG_PREFIX = re.compile(
    r"[EWIDV] \(([\d:.]+)\) ([^\s:]+): "  # ESP-IDF
    r"|(?:\[ *(\d+)\])?\[[EWIDV]\]\[[^\]]*\](?: (\w+)\(\))?: "  # Arduino on an ESP32
    r"|()(?:<[a-z]{3,7}>|\d+ +\d+ [EWIDV]) ([^\s:]+) *: "  # Zephyr, Nordic and Android
    r"|[\[ -]*(?:INFO|DEBUG|[ID](?=\]))\b(?::root)?[\] :|-]+()()"
)
_MAYBE_TIME = re.compile(r"[:T_](?<=\d.)\d")  # far quicker to look for
_NOISE = re.compile(r"\x1b\[[\d;]*[A-Za-z]|^(?:AT\+\w+|AT)$")  # colours, and a modem's probe
_CONTROLS = bytes([*range(9), *range(14, 27)]).decode() + "\ufeff"  # some wrap a line in them
# The examples of the DallasTemperature library print degrees Celsius, after a sentence.
_DALLAS = re.compile(r"Temperature for (?:the )?[Dd]evice (\d+)[^:]* is ?:(?= ?-?[\d.]+ *$)")
_PRINTED_BYTES = re.compile(r"\bb'([^'\\]*)(?:\\[rn])*'")  # print(port.readline())
_RUNNING_NUMBER = re.compile(r"^((?:sample|frame|reading|packet)?[ #]*[\d.]+ ?(?:ms)?):", re.I)

# Not the 2 of "m/s^2" or "x2", the 0 of "Pixel 0:" or "a[0]=", nor a part of an address
_NUMBER = re.compile(
    r"(?<![\w.^/])(?<!s-|\*\*)(?<!:[\dA-F]{2}:)([-+]?(?>\d+\.?\d*|\.\d+)(?>[eE][-+]?\d+|)"
    r"|-?(?:nan|NaN|inf|ovf|null|None)(?![a-z]))(?!\]?=| ?[:=]|x\d)"
)
_WORD = re.compile(rf"[^{re.escape(BETWEEN_NUMBERS)}:=<>#$]+")
_HEXADECIMAL = re.compile(r"(?:0x)?[0-9a-f]+", re.I)
_BINARY = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ufffd]")
# A port's lines are UTF-8, in which the ° or ² of another encoding is lost, but no number is.
_UNREADABLE_SIGN = re.compile(r"\ufffd(?=[CF]\b|/s)|(?<=/s)\ufffd")
_TORN_REMARK = re.compile(r"[\d.]{2}|\d[^\x00-\x7f]|[^\x00-\x7f]\d")
_QUOTED_IN_DOUBT = re.compile(r'[0,"\s]*"0,0"[0,"\s]*')  # or else it had been read as bare
_AXIS_LETTER = re.compile(r"[xyz](?:\d|-?axis)?", re.I)
_BRACKETED_UNIT = re.compile(r"(?<=\w) ?[(\[](?![xyzXYZ][)\]])([^()\[\],\"']+)[)\]]")
_OTHER_UNIT = re.compile(r"[mu\u00b5n]?s|[u\u00b5m]T|hPa|m?V|Hz|deg|.*[/^%\u00b0].*")
_SAYS_NOTHING = re.compile(r"|data|values?|raw|imu|sensor|sample|reading|xyz|[a-z]+-?\d{3,}\w*")
# Adafruit's MPU-6050 plotter sketch prints no units, but nothing else spaces its labels so.
_ADAFRUIT_PLOTTER = ("AccelX:", ",AccelY:", ",AccelZ:", ", GyroX:", ",GyroY:", ",GyroZ:", "")
_MAX6675: dict[tuple[str, ...], list[str]] = {("C = ", ""): ["degC"], ("F = ", ""): ["degF"]}
_STOCK_UNITS = {_ADAFRUIT_PLOTTER: ["m/s2"] * 3 + ["rad/s"] * 3, **_MAX6675}
# labels: marked with : or =. list: one label before all. words: unmarked labels.
Style = Literal["bare", "labels", "list", "words", "prose", "garbled", "hexadecimal"]


class Form(NamedTuple):
    """What lines of one kind have in common."""

    width: int  # how many numbers
    titles: tuple[str, ...] = ()  # one for each number, or none if they are bare
    tags: tuple[str, ...] = ()  # for each number, words that only tell it from a namesake
    unit: str | None = None  # of bare numbers
    style: Style = "bare"


class Line(NamedTuple):
    """What one line says."""

    form: Form
    values: list[float]
    text: str  # without its prefix
    heading: str = ""  # words that may say whose numbers follow, as "Gyroscope:" does
    stamp: float = math.nan  # the seconds of a written time, or of a logger's prefix


def is_frame(width: int) -> bool:
    """Whether so many numbers are more likely a frame's pixels than anything else."""
    return width >= SMALLEST_FRAME and frame_shape(width) is not None


def read_line(text: str, marks: Marks, usual_width: int = 0) -> Line:
    """Parse a line that has no line end. The width of those before it settles a doubt."""
    if (values := marks.bare_numbers(text, usual_width)) is not None:
        return Line(Form(len(values)), values, text)
    stamp, tag, text = split_prefix(text)
    if _MAYBE_TIME.search(text) and (time := WRITTEN_TIME.search(with_colons(text))):
        stamp, text = _seconds(time), time.string[: time.start()] + time.string[time.end() :]
    text = _DALLAS.sub(r"Temperature\1 (C):", _RUNNING_NUMBER.sub(r"\1,", text))
    if (values := marks.bare_numbers(text, usual_width)) is not None:
        return Line(Form(len(values), tags=(tag,) if tag else ()), values, text, stamp=stamp)
    parts = _joined_at_marks(_NUMBER.split(text.replace("\u2212", "-").strip()))
    cells = parts[1::2]
    if marks.doubts or "," in "".join(cells):
        marks.learn(cells, SPACES)
        values, _ = marks.numbers_in(cells, range(len(cells)))
    else:
        values = [math.nan if word.lstrip("-").isalpha() else float(word) for word in cells]
    form, heading = _form_of(tuple(parts[::2]), tag)
    if form.style not in ("bare", "garbled") and (width := _hexadecimal_width(text)):
        return Line(Form(width, style="hexadecimal"), [math.nan] * width, text)
    return Line(form, values, text, heading, stamp)


def split_prefix(text: str) -> tuple[float, str, str]:
    """The seconds and the module's name that a monitor or a logger put first, and the rest."""
    text, stamp, tag = _NOISE.sub("", text).strip(_CONTROLS).replace("\0", " "), math.nan, ""
    if "b'" in text:
        text = _PRINTED_BYTES.sub(r"\1", text.replace("\\t", "\t"))
    if time := WRITTEN_TIME.match(text):
        end, rest = time[0].rstrip(" ")[-1], text[time.end() :]
        if end in ">]" or (end not in ",;|\t" and re.search("[,:=]", rest)):  # or else a column
            stamp, text = _seconds(time), rest
    if found := _LOG_PREFIX.match(text):
        if ticks := "".join(filter(None, found.groups()[::2])):
            stamp = float(ticks) / 1000 if ticks.isdecimal() else seconds_of(ticks)
        tag, text = "".join(filter(None, found.groups()[1::2])), text[found.end() :]
    return stamp, tag, text


def _seconds(time: re.Match[str]) -> float:
    dated = seconds_of(f"{time['day'] or ''} {time['time']}".lstrip())
    return seconds_of(time["time"]) if math.isnan(dated) else dated


def _joined_at_marks(parts: list[str]) -> list[str]:
    """A line's words and numbers, with 21,5 and 16,384 as one number where the line shows that."""
    if "," not in parts[2:-1:2] or not _are_commas_marks(tuple(parts[::2])):
        return parts
    joined = parts[:2]
    for between, digits in zip(parts[2:-1:2], parts[3::2], strict=True):
        joined[-1:] = (
            [f"{joined[-1]},{digits}"] if between == "," else [joined[-1], between, digits]
        )
    return [*joined, parts[-1]] if all(is_number(x) for x in joined[1::2] if "," in x) else parts


@lru_cache(maxsize=64)
def _are_commas_marks(between: tuple[str, ...]) -> bool:
    """They are after a label for one value, among spaced numbers, and in three pairs of digits."""
    groups, at = _groups(between)[0], 0
    is_listed = (",", ",") in pairwise(between)
    for group in groups:
        inside, label = between[at + 1 : at + group.count], " ".join(group.words)
        at += group.count
        is_clock = meaning_of(label).role is Role.CLOCK and len(groups) > 1
        is_one = is_clock or (group.count == 2 and (_is_axis(label) or is_thermometer(label)))
        is_spaced = sum(map(str.isspace, inside)) > 1 and not is_listed
        if "," in inside and (is_spaced or (is_one and set(inside) == {","})):
            return True
    return between.count(",") > 2 and not is_listed


def _hexadecimal_width(text: str) -> int:
    """How many numbers a line has, if they are all hexadecimal and not all decimal too."""
    if "." in text:
        return 0
    words = _WORD.findall(re.sub(r"\w+ ?[:=]", "", text))
    is_proof = any(re.search(r"0[xX]|\d[A-Fa-f]|[A-Fa-f]\d\d|FF|ff", word) for word in words)
    return len(words) if is_proof and all(map(_HEXADECIMAL.fullmatch, words)) else 0


@dataclass
class _Group:
    """A label and the numbers that follow it."""

    words: list[str]
    unit: str | None
    is_marked: bool  # by a colon, an equals sign or a bracket
    count: int = 1


@lru_cache(maxsize=64)
def _form_of(between: tuple[str, ...], tag: str) -> tuple[Form, str]:
    """The form and the heading of a line that has this text around its numbers."""
    width = len(between) - 1
    run_together = any(not text or text[0] in ".-+" for text in between[1:-1])
    words = _UNREADABLE_SIGN.sub("?", "".join(between))
    groups, remark = _groups(between)
    is_torn = run_together or between[-1][:1] == "." or (width and _TORN_REMARK.search(remark))
    if is_torn or _BINARY.search(words) or _QUOTED_IN_DOUBT.fullmatch("0".join(between)):
        return Form(width, style="garbled"), ""
    if not width:
        return Form(0, style="prose"), between[0].strip(" \t:=-*#[]")
    for group, unit in zip(groups, _STOCK_UNITS.get(between, ()), strict=False):
        group.unit = unit
    if len(groups) == 1 and not groups[0].words and sensor_of(remark):
        groups[0].words, remark = [remark], ""
    if len(groups) == 1 and _is_unnamed(groups[0]):
        tags = tuple(filter(None, [" ".join([tag, *groups[0].words]).strip()]))
        form = Form(width, (), tags, groups[0].unit, "list" if groups[0].is_marked else "bare")
        return form, remark
    titles, tags = zip(*_fields(groups, tag), strict=True)
    *stem, last = groups[0].words or [""]
    heading = " ".join(stem) if width == 1 and last.lower() == "x" else remark
    return Form(width, titles, tags, None, _style(groups, titles)), heading


def _groups(between: tuple[str, ...]) -> tuple[list[_Group], str]:
    """The labelled groups of numbers, and the remark that ends the line."""
    groups: list[_Group] = []
    ending = _WORD.findall(between[-1])
    for text in between[:-1]:
        bracketed = _BRACKETED_UNIT.search(text)
        words = _WORD.findall(_BRACKETED_UNIT.sub(" ", text))
        is_marked = bool(re.search(r"\w.*[:=\[(]", text))
        scales = set(map(find_unit, words[:1] + ending[:1]))
        if groups and not is_marked and scales == {"degC", "degF"}:
            _give_unit(groups, words[0])  # 21.5 Celsius, 70.7 Fahrenheit
            words = words[1:] or list(groups[-1].words) or ["value"]
        elif groups and words:
            repeats = words[:1] == ending[:1] and (len(words) > 1 or not is_marked)
            if repeats or (len(words) > 1 and _is_unit(words[0])):
                _give_unit(groups, words.pop(0))
        unit = bracketed[1] if bracketed else None
        if len(words) > 1 and not unit and _is_unit(words[-1]):
            unit = words.pop()
        opens_list = "[" in text and groups and groups[-1].count == 1 and "]" not in text
        if words or opens_list or not groups:
            groups.append(_Group(words, unit, is_marked))
        else:
            groups[-1].count += 1
    if ending and _is_unit(ending[0]):
        _give_unit(groups, ending.pop(0))
    return groups, " ".join(ending)


def _is_unit(word: str) -> bool:
    return bool(find_unit(word) or _OTHER_UNIT.fullmatch(word))


def _give_unit(groups: list[_Group], unit: str) -> None:
    """A unit after ``Z`` covers ``X`` and ``Y`` too."""
    axes = [re.findall("[xyz]", "".join(group.words).lower())[-1:] for group in groups[-3:]]
    for group in groups[-3:] if axes == [["x"], ["y"], ["z"]] else groups[-1:]:
        group.unit = group.unit or unit


def _is_unnamed(group: _Group) -> bool:
    """Whether the one label on a line leaves open what its numbers are."""
    label = " ".join(group.words).lower()
    quantity = quantity_of(find_unit(group.unit or "") or "")
    if group.count == 1:
        return not label and quantity != "temperature"
    if group.count == 3 and quantity not in (None, "raw counts"):
        return False
    if is_frame(group.count) or _SAYS_NOTHING.fullmatch(label):
        return True
    if sensor_of(label) == "other" or _listed(group):
        return False
    return group.count == 6 or not (group.is_marked or sensor_of(label) or len(group.words) > 2)


def _listed(group: _Group) -> list[str]:
    """The titles in a label that names each of its numbers, as ``accel x,y,z:`` does."""
    words = re.split(r"[ /]", " ".join(group.words))
    if group.count == 3 and (axes := re.search(r"(?i)\bx ?y ?z\b", label := " ".join(words))):
        return [f"{label[: axes.start()]}{axis}" for axis in axes[0].replace(" ", "")]
    stem, names = words[: -group.count], words[-group.count :]
    is_list = len(names) == group.count > 2 and (group.is_marked or _is_axis(names[-1]))
    if not is_list or (stem and not (_is_axis(names[-1]) or sensor_of(names[-1]))):
        return []
    if sensor_of(names[0]) in ("a", "g") and not _is_axis(names[0]):
        return []
    return [" ".join([*stem, name]) for name in names]


def _is_axis(title: str) -> bool:
    return meaning_of(title).role is Role.AXIS


def _fields(groups: list[_Group], tag: str) -> list[tuple[str, str]]:
    """A title and a tag for each number."""
    fields: list[tuple[str, str]] = []
    stem: list[str] = []
    for group in groups:
        *before, last = group.words or [""]
        titles = [" ".join(group.words) or "value"]
        if group.count > 1:
            titles = _titles_in(group, is_alone=len(groups) == 1)
        elif _AXIS_LETTER.fullmatch(last):  # "Rotation X: 1, Y: 2"
            stem = before if before or last[0] in "xX" else stem
            titles = [" ".join([*stem, last])]
        elif before and _is_axis(last):  # "left ax: 1, ay: 2"
            tag, titles = " ".join(before), [last]
        fields += [(with_unit(title, group.unit), tag) for title in titles]
    return fields


def _titles_in(group: _Group, is_alone: bool) -> list[str]:
    label = " ".join(group.words)
    if is_frame(group.count) or (frame_shape(group.count) and not is_alone):
        return list(pixel_names(group.count))
    if listed := _listed(group):
        return listed
    if group.count == 3 and (not label or _is_axis(with_unit(f"{label} x", group.unit))):
        return [f"{label} {axis}".strip() for axis in "xyz"]
    return [f"{label or 'value'}_{index}" for index in range(group.count)]


def _style(groups: list[_Group], titles: tuple[str, ...]) -> Style:
    labelled = [group for group in groups if group.words]
    has_axes = [title[-2:].lower() for title in titles[-3:]] == [" x", " y", " z"]
    if len(groups) == 1 and len(titles) > 1 and groups[0].is_marked:
        return "list"
    is_known = has_axes or any(map(_is_axis, titles)) or all(map(is_thermometer, titles))
    if is_known or all(group.is_marked for group in labelled):
        return "labels"
    return "words" if len(titles) > 2 and all(len(g.words) < 3 for g in labelled) else "prose"
