import click

from edge.protocol.base import Target
from edge.protocol.lessons import Lessons, ListedLesson, RenameClass, Undo
from fieldelm.options import device_options
from fieldelm.output import counted, print_json, print_table, say


@click.command("lessons")
@device_options
def command(target: Target) -> None:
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
    say(f"If an action or a sensitivity in the settings names {reply.old}, change it there too.")
    say(f"To take it back: fieldelm undo {reply.id[:8]}")


def _title(lesson: ListedLesson) -> str:
    return f"{lesson.label}, a set of {lesson.members}" if lesson.members else lesson.label
