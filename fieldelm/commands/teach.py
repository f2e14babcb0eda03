import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import click

from edge.progress import silent
from edge.protocol.base import Target
from edge.protocol.lessons import Given, Source, Taught, Teach, source_of
from edge.recordings import ReadOptions, read_recording
from fieldelm.device_options import SECONDS, device_options
from fieldelm.output import counted, json_option, print_json, say, show_progress, warn
from fieldelm.reading_options import reading_options
from firmware_bridge.errors import UsageError

_OFFSET = click.FloatRange(0, 1e9)
NOTABLE_DROP, POOR_RECALL = 0.02, 0.85


@click.command("teach")
@click.argument("label")
@click.option("--last", type=SECONDS, help="Label the last seconds. This is the default, with 5.")
@click.option("--next", "next_s", type=SECONDS, help="Label the next seconds.")
@click.option("--recording", type=click.Path(path_type=Path), help="Label a recording.")
@click.option("--clip", metavar="ID", help="Label a clip that 'fieldelm review' lists.")
@click.option("--from", "from_s", type=_OFFSET, help="Start so far into the recording or clip.")
@click.option("--to", "to_s", type=_OFFSET, help="End so far into the recording or clip.")
@click.option("--new", is_flag=True, help="Allow LABEL to be a new class.")
@json_option
@device_options
@reading_options
def command(
    label: str,
    last: float | None,
    next_s: float | None,
    recording: Path | None,
    clip: str | None,
    from_s: float | None,
    to_s: float | None,
    new: bool,
    as_json: bool,
    target: Target,
    reading: ReadOptions,
) -> None:
    """Teach the device that some samples are LABEL."""
    from edge.model.lesson import checked_label

    if sum(given is not None for given in (last, next_s, recording, clip)) > 1:
        raise UsageError("Give only one of --last, --next, --recording and --clip.")
    span = None if from_s is to_s is None else (from_s or 0.0, math.inf if to_s is None else to_s)
    if span and not (recording or clip):
        raise UsageError("--from and --to go with --recording or --clip.")
    label = checked_label(label)
    if recording:
        source: Source = _from_recording(label, recording, span, reading)
    else:
        source = source_of(last, next_s, span, clip)
    with show_progress() if next_s else nullcontext(silent) as progress:
        for reply in target.ask(Teach(label, source, new)):
            progress(f"Show it {label} now", int(10 * reply.seconds), int(10 * (next_s or 0)))
    assert isinstance(reply, Taught)
    print_json(reply) if as_json else _describe(reply)


def _from_recording(
    label: str, path: Path, span: tuple[float, float] | None, reading: ReadOptions
) -> Given:
    from edge.history.listing import part_of
    from edge.model.lesson import MAX_TAUGHT_BYTES, pack_signals

    recording = read_recording(path, replace(reading, keep_all=True))  # for any later model
    for note in recording.notes:
        warn(note)
    lesson_id = recording.lesson_id if recording.label == label and not span else None
    signals = part_of(recording.signals, *span) if span else recording.signals
    samples = pack_signals(signals, MAX_TAUGHT_BYTES)
    return Given(samples, lesson_id)


def _describe(reply: Taught) -> None:
    _describe_own(reply)
    if replaced := reply.replaced:
        say(f"It replaces lesson {replaced[:8]}, which was given for the same moment.")
    others = reply.others
    hurt = [x for x in others if x.before - x.after >= NOTABLE_DROP or x.after < POOR_RECALL]
    for other in hurt:
        say(
            f"{other.label} is now recognised in {other.after:.0%} of its known windows, and "
            f"was in {other.before:.0%}. Teach a few seconds of it too."
        )
    if others and not hurt:
        say("The other classes' known windows are recognised as before.")
    say(f"To take it back: fieldelm undo {reply.id[:8]}")


def _describe_own(reply: Taught) -> None:
    label, windows, before, after = (
        reply.label,
        reply.windows,
        reply.before,
        reply.after,
    )
    kind = "the new class " if reply.new_class else ""
    say(f"Taught {kind}{label} from {reply.seconds:.1f} s. Lesson id: {reply.id[:8]}")
    if before.right == after.right == windows:
        say(f"The answer did not change: it was already {label}, in {counted(windows, 'window')}.")
        return
    change = "changed" if reply.changed else "did not change"
    say(
        f"The answer {change}: {after.right} of {counted(windows, 'window')} now read {label}; "
        f"{before.right} did before, when most read {before.label}."
    )
    if after.right < windows / 2:
        say("That was too little to settle it. Teach it again, or for longer.")
