import click

from edge.protocol.base import Target
from edge.protocol.lessons import Lessons, Undo
from fieldelm.device_options import device_options
from fieldelm.output import counted, json_option, print_json, print_table, say


@click.command("lessons")
@json_option
@device_options
def command(target: Target, as_json: bool) -> None:
    """List what the device was taught, oldest first."""

    reply = target.call(Lessons())
    if as_json:
        print_json(reply)
    elif not reply.lessons:
        say("No lessons yet. Give one with 'fieldelm teach LABEL'.")
    else:
        rows = [(x.id[:8], x.label, x.created, f"{x.seconds:.1f}") for x in reply.lessons]
        print_table(("id", "label", "taught (device's clock)", "seconds"), rows, left=3)
        for lesson in reply.lessons:
            if lesson.unusable:
                say(f"{lesson.id[:8]} is kept, but unusable for now: {lesson.unusable}")


@click.command("undo")
@click.argument("lesson_id", metavar="ID")
@json_option
@device_options
def undo(lesson_id: str, target: Target, as_json: bool) -> None:
    """Remove a lesson, as if it had never been given. The start of its ID is enough."""

    reply = target.call(Undo(lesson_id))
    if as_json:
        print_json(reply)
        return
    left = counted(len(reply.lessons), "lesson")
    say(f"Undid lesson {reply.id[:8]} ({reply.label}); {left} left.")
    if reply.model and reply.label not in reply.classes:
        say(f"{reply.label} is no longer a class.")
