import click

from fieldelm.device_options import Target, call, device_options
from fieldelm.output import counted, json_option, print_json, say


@click.command("undo")
@click.argument("lesson_id", metavar="ID")
@json_option
@device_options
def command(lesson_id: str, target: Target, as_json: bool) -> None:
    """Remove a lesson, as if it had never been given. The start of its ID is enough."""
    from edge.service.protocol import Undo

    reply = call(target, Undo(lesson_id))
    if as_json:
        print_json(reply)
        return
    left = counted(len(reply["lessons"]), "lesson")
    say(f"Undid lesson {reply['id'][:8]} ({reply['label']}); {left} left.")
    if reply["model"] and reply["label"] not in reply["classes"]:
        say(f"{reply['label']} is no longer a class.")
