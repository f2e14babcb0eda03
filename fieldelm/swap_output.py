"""How the result of a push or a rollback is printed."""

from typing import Any

from fieldelm.output import counted, say


def describe_swap(reply: dict[str, Any], where: str = "") -> None:
    gained = reply.get("lessons_gained")
    from_file = f", {gained} of them from the file" if gained else ""
    carried = counted(reply["lessons_carried"], "lesson")
    say(f"{where}Model {reply['model']} is active. It carried {carried}{from_file}.")
    for lesson in reply["lessons_unusable"]:
        say(
            f"{where}Lesson {lesson['id'][:8]} ({lesson['label']}) is kept, but this model "
            f"cannot use it: {lesson['unusable']}"
        )
