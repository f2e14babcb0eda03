"""The commands that give a device lessons, list them, and correct them."""

import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import click

from edge.progress import silent
from edge.protocol.base import Target
from edge.protocol.lessons import (
    Given,
    Lessons,
    ListedLesson,
    RenameClass,
    Source,
    Taught,
    Teach,
    Undo,
    source_of,
)
from edge.recordings import ReadOptions, read_recording
from fieldelm.options import PATH, SECONDS, device_options
from fieldelm.output import counted, print_json, print_table, say, show_progress, warn
from fieldelm.reading_options import reading_options
from firmware_bridge.errors import UsageError

_OFFSET = click.FloatRange(0, 1e9)


@click.command("teach")
@click.argument("label")
@click.option("--last", type=SECONDS, help="Label the last seconds. This is the default, with 5.")
@click.option("--next", "next_s", type=SECONDS, help="Label the next seconds.")
@click.option("--recording", type=PATH, help="Label a recording.")
@click.option("--clip", metavar="ID", help="Label a clip that 'fieldelm review' lists.")
@click.option("--lesson", metavar="ID", help="Correct the label of an earlier lesson.")
@click.option("--from", "from_s", type=_OFFSET, help="Start so far into the recording or clip.")
@click.option("--to", "to_s", type=_OFFSET, help="End so far into the recording or clip.")
@click.option("--new", is_flag=True, help="Allow LABEL to be a new class.")
@device_options
@reading_options
def teach(
    label: str,
    last: float | None,
    next_s: float | None,
    recording: Path | None,
    clip: str | None,
    lesson: str | None,
    from_s: float | None,
    to_s: float | None,
    new: bool,
    target: Target,
    reading: ReadOptions,
) -> None:
    """Teach the device that some samples are LABEL."""
    from edge.model.lesson import checked_label

    if sum(given is not None for given in (last, next_s, recording, clip, lesson)) > 1:
        raise UsageError("Give only one of --last, --next, --recording, --clip and --lesson.")
    span = None if from_s is to_s is None else (from_s or 0.0, math.inf if to_s is None else to_s)
    if span and not (recording or clip):
        raise UsageError("--from and --to go with --recording or --clip.")
    label = checked_label(label)
    if recording:
        source: Source = _from_recording(recording, span, reading)
    else:
        source = source_of(last, next_s, span, clip, lesson)
    with show_progress() if next_s else nullcontext(silent) as progress:
        for reply in target.ask(Teach(label, source, new)):
            progress(f"Show it {label} now", int(10 * reply.seconds), int(10 * (next_s or 0)))
    assert isinstance(reply, Taught)
    print_json(reply)
    _describe(reply)


def _from_recording(path: Path, span: tuple[float, float] | None, reading: ReadOptions) -> Given:
    from edge.history.listing import part_of
    from edge.model.lesson import MAX_TAUGHT_BYTES, pack_signals

    recording = read_recording(path, replace(reading, keep_all=True))  # for any later model
    warn(*recording.notes)
    lesson_id = None if span else recording.lesson_id
    signals = part_of(recording.signals, *span) if span else recording.signals
    samples = pack_signals(signals, MAX_TAUGHT_BYTES)
    return Given(samples, lesson_id)


def _describe(reply: Taught) -> None:
    name = f"the new class {reply.label}" if reply.new_class else reply.label
    if reply.relabelled:
        say(f"Lesson {reply.relabelled[:8]} is now {name}.")
    else:
        say(f"Taught {name} from {reply.seconds:.1f} s. Lesson id: {reply.id[:8]}")
    if reply.replaced:
        say(f"It replaces lesson {reply.replaced[:8]}, which was given for the same moment.")
    say(_change(reply))
    if reply.resembled:
        warn(
            f"Most of these seconds were recognised as {' and '.join(reply.resembled)}. If that "
            "was right, undo this lesson."
        )
    harmed = [x for x in (reply.own, *reply.others) if x and x.harmed]
    for other in harmed:
        say(
            f"{other.label} is now recognised in {other.after:.0%} of its earlier windows, down "
            f"from {other.before:.0%}. Teach a few seconds of it too."
        )
    if reply.new_conditions and len(reply.classes) > 1:
        say(
            f"This was unlike {reply.label} as it was known. If the conditions have changed, the "
            "other classes may now be misread: show each of them, and teach those that are."
        )
    elif reply.others and not harmed:
        say("The other classes' earlier windows are recognised as before.")
    say(f"To take it back: fieldelm undo {reply.id[:8]}")


def _change(reply: Taught) -> str:
    label = reply.label
    if reply.alarmed and not reply.alarms:
        return "These seconds raised an alarm. They are normal now, and no longer alarm."
    if reply.after.right < reply.windows / 2:
        return f"These seconds still read as {reply.after.label}. Teach it again, or for longer."
    if reply.alarms:
        before = "still alarm" if reply.alarmed else "alarm now"
        return f"These seconds {before}, and are recognised as {label}."
    if reply.was_unknown:
        return f"The answer changed: these seconds were unknown, and now read as {label}."
    if reply.before.label != label:
        return (
            f"The answer changed: these seconds read as {reply.before.label}, and now as {label}."
        )
    if reply.changed:
        return f"Most of these seconds read as {label} already, and the rest were corrected."
    return f"The answer did not change: it was already {label}."


@click.command("lessons")
@device_options
def list_lessons(target: Target) -> None:
    """List what the device was taught, oldest first, and the changes that can be undone."""
    reply = target.call(Lessons())
    print_json(reply)
    if reply.lessons:
        rows = [(x.id[:8], _title(x), x.created, f"{x.seconds:.1f}") for x in reply.lessons]
        print_table(("id", "label", "taught (device's clock)", "seconds"), rows, left=3)
    else:
        say("No lessons yet. Give one with 'fieldelm teach LABEL'.")
    for lesson in reply.lessons:
        if lesson.unusable:
            say(f"{lesson.id[:8]} is kept, but unusable for now: {lesson.unusable}")
    for change in reply.changes:
        what = (
            f"relabelled lesson {change.lesson[:8]}" if change.lesson else f"renamed {change.old}"
        )
        say(f"{change.id[:8]} {what} to {change.new}.")
    for lesson in reply.replaced:
        say(f"{lesson.id} ({_title(lesson)}) was replaced, and is kept in case that is undone.")


@click.command("undo")
@click.argument("lesson_id", metavar="ID")
@device_options
def undo(lesson_id: str, target: Target) -> None:
    """Take back a lesson, a baseline, a rename or a relabel. The start of its ID is enough."""
    reply = target.call(Undo(lesson_id))
    print_json(reply)
    left = counted(len(reply.lessons), "lesson")
    say(f"Undid {reply.kind} {reply.id[:8]} ({reply.label}); {left} left.")
    for lesson in reply.restored:
        say(f"{lesson.id[:8]} ({_title(lesson)}), which it had replaced, counts again.")
    if reply.model and reply.label not in reply.classes:
        say(f"{reply.label} is no longer a class.")


@click.command("rename")
@click.argument("old")
@click.argument("new")
@device_options
def rename(old: str, new: str, target: Target) -> None:
    """Call the class OLD by the name NEW. If NEW is a class already, the two become one."""
    reply = target.call(RenameClass(old, new))
    print_json(reply)
    done = f"Merged {reply.old} into" if reply.merged else f"Renamed {reply.old} to"
    say(f"{done} {reply.new}. The classes are {', '.join(reply.classes)}.")
    if reply.made_normal:
        say(f"What was taught as {reply.old} is normal now, and no longer alarms.")
    say(f"To take it back: fieldelm undo {reply.id[:8]}")


def _title(lesson: ListedLesson) -> str:
    return f"{lesson.label}, a set of {lesson.members}" if lesson.members else lesson.label
