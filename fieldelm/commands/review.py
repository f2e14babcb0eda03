from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from edge.protocol.base import Target
from edge.protocol.history import (
    Dismiss,
    Erase,
    GetClip,
    KeepClips,
    OpenQuestions,
    Question,
    Review,
)
from fieldelm.options import COUNT, FOLDER, device_options
from fieldelm.output import counted, print_json, print_table, say, wants_json, warn
from firmware_bridge.errors import UsageError

SHOWN = 10
_OFF = "The device keeps no new clips. 'fieldelm review --on' starts it again."


@click.command("review")
@click.option(
    "--limit",
    type=COUNT,
    help=f"Only the most useful so many. Default: {SHOWN} in the table, and all with --json.",
)
@click.option("--dismiss", metavar="ID", help="Delete a clip, and skip its like for a day.")
@click.option("--pull", metavar="ID", help="Save a clip as a recording in --out.")
@click.option("--out", type=FOLDER, metavar="DIR")
@click.option("--label", help="With --pull: save it under this label, ready to train on.")
@click.option("--on/--off", "keep", default=None, help="Keep clips, or stop keeping them.")
@click.option("--erase", is_flag=True, help="Delete every clip.")
@device_options
def review(
    limit: int | None,
    dismiss: str | None,
    pull: str | None,
    out: Path | None,
    label: str | None,
    keep: bool | None,
    erase: bool,
    target: Target,
) -> None:
    """List the clips that the device would like to have labelled, most useful first.

    Answer one with 'fieldelm teach LABEL --clip ID'.
    """
    is_about_all = keep is not None or erase
    if sum([limit is not None, dismiss is not None, pull is not None, is_about_all]) > 1:
        raise UsageError("Give only one of --limit, --dismiss, --pull, and --on, --off or --erase.")
    if pull is None and (out or label):
        raise UsageError("--out and --label go with --pull.")
    if pull is not None:
        _pull(target, pull, out or Path("clips"), label)
    elif dismiss is not None:
        print_json(reply := target.call(Dismiss(dismiss)))
        say(f"Dismissed clip {reply.dismissed[:8]}.")
    elif is_about_all:
        _set_privacy(target, keep, erase)
    else:
        _show(target.call(Review(limit or (None if wants_json() else SHOWN))))


def _pull(target: Target, clip: str, out: Path, label: str | None) -> None:
    from edge.model.lesson import checked_label, unpack_signals
    from edge.recordings import Recording, write_recording

    label = None if label is None else checked_label(label)
    reply = target.call(GetClip(clip))
    name = f"clip-{reply.facts.id[:8]}"
    files = write_recording(out, Recording(unpack_signals(reply.samples), name, label), name)
    print_json(asdict(reply.facts) | {"files": list(map(str, files))})
    say(f"Saved {reply.facts.seconds:.1f} s as {', '.join(map(str, files[:-1]))}")


def _set_privacy(target: Target, keep: bool | None, erase: bool) -> None:
    reply: dict[str, Any] = {}
    if keep is not None:
        reply |= asdict(target.call(KeepClips(keep)))
        say("The device keeps clips." if keep else _OFF)
    if erase:
        reply |= asdict(target.call(Erase()))
        say("Erased every clip. Lessons that were taught from clips stay.")
    elif not keep:
        say("The clips that it has stay, until 'fieldelm review --erase'.")
    print_json(reply)


def _show(reply: OpenQuestions) -> None:
    print_json(reply)
    if reply.problem:
        warn(f"History is not being kept. {reply.problem}")
    if clips := reply.clips:
        rows = [
            (x.id[:8], x.reason, _opinion(x), _when(x), f"{x.seconds:.1f}", x.count) for x in clips
        ]
        print_table(("id", "reason", "taken for", "when", "seconds", "seen"), rows, left=4)
        if hidden := reply.total - len(clips):
            say(f"There {'is' if hidden == 1 else 'are'} {counted(hidden, 'less useful clip')}.")
        say(f"Answer with: fieldelm teach LABEL --clip {clips[0].id[:8]}")
    else:
        say("The device has no questions.")
    if not reply.keeping:
        say(_OFF)


def _opinion(clip: Question) -> str:
    if not clip.usable:
        return "(this model cannot read it)"
    if clip.reason == "event":
        has_changed = clip.reads not in (clip.label, None)
        return f"{clip.label} (now {clip.reads})" if has_changed else str(clip.label)
    opinion = clip.reads or f"nothing known (nearest: {clip.label})"
    return f"{opinion}; {clip.change}" if clip.change else opinion


def _when(clip: Question) -> str:
    from edge.history.listing import local

    return f"{local(clip.start):%Y-%m-%d %H:%M:%S}" if clip.start else "not known"
