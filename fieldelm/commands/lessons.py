import click

from fieldelm.device_options import Target, call, device_options
from fieldelm.output import json_option, print_json, print_table, say


@click.command("lessons")
@json_option
@device_options
def command(target: Target, as_json: bool) -> None:
    """List what the device was taught, oldest first."""
    from edge.service.protocol import Lessons

    reply = call(target, Lessons())
    if as_json:
        print_json(reply)
    elif not reply["lessons"]:
        say("No lessons yet. Give one with 'fieldelm teach LABEL'.")
    else:
        rows = [
            (x["id"][:8], x["label"], x["created"], f"{x['seconds']:.1f}") for x in reply["lessons"]
        ]
        print_table(("id", "label", "taught (device's clock)", "seconds"), rows, left=3)
        for lesson in reply["lessons"]:
            if lesson["unusable"]:
                say(f"{lesson['id'][:8]} is kept, but unusable for now: {lesson['unusable']}")
