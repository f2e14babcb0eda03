"""All that the released commit offers still works. Each check runs both, and compares them."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from export.fleet.keys import public_key
from tests.flash import cards
from tests.support.cli import fieldelm, wait_for
from tests.support.models import saved_take, take
from tests.support.mosquitto import Mosquitto, watching
from tests.support.page import LISTEN, Api, link_of
from tests.support.released import ROOT, program_in, python_in, unpack_released
from tests.support.service import RunningService, playing

NAMES = """
import click, inspect, json, fieldelm, unittest.mock
from fieldelm.cli import program
from edge.page.api import create_app

def parameters(function):
    listed = inspect.signature(function).parameters.values()
    ordered = [x.name for x in listed if x.kind == x.POSITIONAL_OR_KEYWORD]
    yield from (f"takes {name} in place {place}" for place, name in enumerate(ordered))
    yield from (f"takes {x.name}" for x in listed)
    yield from (f"defaults {x.name} to {x.default!r}" for x in listed if x.default is not x.empty)
    yield f"needs only {[x.name for x in listed if x.default is x.empty]}"

facts, context = [], click.Context(program)
for name in program.list_commands(context):
    command = program.get_command(context, name)
    for one in [] if command.hidden else command.params:
        kind = one.param_type_name, getattr(one, "is_flag", False), one.multiple, one.nargs
        facts += [f"{name} {flag} {kind}" for flag in one.opts + one.secondary_opts]
        facts += [f"{name} {one.opts[0]} is optional"] * (not one.required)
for name in fieldelm.__all__:
    public = getattr(fieldelm, name)
    members = {f"{name}.{x}": getattr(public, x) for x in dir(public) if x[0] != "_"}
    for title, member in ({name: public} | members).items():
        facts.append(title)
        if inspect.isfunction(member) or hasattr(member, "get_params"):
            facts += [f"{title} {fact}" for fact in parameters(member)]
for rule in create_app(unittest.mock.Mock(), None).url_map.iter_rules():
    facts += [f"{method} {rule.rule}" for method in rule.methods]
print(json.dumps(facts))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return unpack_released(tmp_path_factory.mktemp("released"))


def test_every_command_flag_route_and_public_name_is_still_there(released):
    old, new = (
        set(json.loads(subprocess.check_output([*python_in(tree), "-c", NAMES], timeout=120)))
        for tree in (released, ROOT)
    )
    assert {"POST /api/undo", "Model.learn takes labels in place 2"} < old
    assert old != new  # so the two trees were really told apart
    assert sorted(x for x in old - new if ".write_graph" not in x) == []  # never in the manual


def keys_of(value, path):
    """Each key, and the kind of its value."""
    if isinstance(value, dict):
        return {path}.union(*(keys_of(each, f"{path}.{key}") for key, each in value.items()))
    if isinstance(value, list):
        return {path}.union(*(keys_of(each, f"{path}[]") for each in value))
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return {path} if value is None else {path, f"{path} is a {kind}"}


class Tour:
    """Uses one tree's commands, routes and topics, and notes the keys that they give."""

    def __init__(self, tree, folder):
        self.program, self.folder, self.keys = program_in(tree), folder, set()
        self.data, self.model, self.state = (folder / x for x in ("data", "m.felm", "state"))
        for label in ("idle", "running"):
            for day in range(2):
                self.take = saved_take(self.data, label, seed=day)

    def note(self, title, text):
        for line in text.splitlines():
            value = json.loads(line)
            self.keys |= keys_of(value, f"{title} {value.get('type', '')}")
        return value

    def run(self, name, *arguments):
        done = fieldelm(name, *arguments, "--json", program=self.program)
        flags = [str(x).partition("=")[0] for x in arguments if str(x).startswith("--")]
        return self.note(" ".join([name, *flags]), done.stdout)

    def on_the_host(self):
        small = "--option=hidden=32", "--window=1"
        self.run("train", self.data, f"--out={self.model}", *small)
        self.run("train", self.data, f"--out={self.folder / 'next.felm'}", "--seed=1", *small)
        self.run("evaluate", self.data, *small)
        self.run("evaluate", self.data, f"--model={self.model}")
        self.run("inspect", self.data)
        self.run("inspect", self.model)
        self.run("predict", self.model, self.take, "--stream", "--events")
        self.run("export", self.model, f"--out={self.folder / 'm.onnx'}")
        card = cards.write_folder(self.folder / "boot", cards.imager_card("trixie"))
        self.run("flash", card, "--dry-run", f"--model={self.model}")
        self.run("firmware", f"--out={self.folder / 'sketch'}")

    def on_a_device(self, service, api):
        state = f"--state={self.state}"
        service.next_windows(24)
        self.run("watch", state, "--seconds=0.5")
        self.run("record", state, "--label=idle", "--seconds=1", f"--out={self.folder / 'new'}")
        lesson = self.run("teach", "rattle", "--new", "--last=2", state)
        self.run("lessons", state)
        self.run("status", state)
        self.run("pull", state, f"--out={self.folder / 'pull'}")
        self.run("push", self.folder / "next.felm", state)
        self.run("rollback", state)
        self.run("undo", lesson["id"], state)
        self.run("open", "--link", state)
        self.run("push", self.folder / "next.felm", state)
        lesson = self.note("teach", json.dumps(api.post("teach", {"label": "idle", "last": 2})))
        for route in ("status", "live", "lessons"):
            self.note(route, json.dumps(api.get(route)))
        self.note("undo", json.dumps(api.post("undo", {"id": lesson["id"]})))
        self.note("rollback", json.dumps(api.post("rollback")))
        self.note("refusal", json.dumps(api.post("undo", {"id": "ffff"}, 409)))

    def whole(self):
        self.on_the_host()
        with ExitStack() as stack:
            broker = stack.enter_context(Mosquitto(self.folder))
            watcher = stack.enter_context(watching(broker))
            sensors = stack.enter_context(playing(take("running", 30)))[1]
            fleet = f"--mqtt={broker.url}", "--name=pump", f"--fleet-key={public_key()}"
            options = ["--model", self.model, *sensors, *LISTEN, *fleet]
            with RunningService(self.state, options, self.program) as service:
                self.on_a_device(service, Api(link_of(service)))
                wait_for(lambda: service.status()["fleet"]["connected"], "the broker")
                self.run("push", self.folder / "next.felm", f"--fleet={broker.url}")
                self.run("status", f"--fleet={broker.url}")
            self.note("run", "\n".join(map(json.dumps, service.lines)))
            for message in list(watcher.messages):
                self.keys.add(message.topic)
                if message.payload.startswith(b'{"'):
                    self.note(message.topic, message.payload.decode())
        return self.keys


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_json_key_and_topic_is_still_there(released, tmp_path):
    old, new = (Tour(x, tmp_path / str(at)).whole() for at, x in enumerate((released, ROOT)))
    assert {"run window.confidence is a number", "fieldelm/devices/pump/event"} < old
    # A quick download may end between two reports, so the fleet's tests hold one up to see this.
    old.discard("fieldelm/devices/pump/status .release.fetched_percent is a number")
    assert old - new == {"fieldelm/groups/default/model"}  # a model travels only in pieces now


@pytest.mark.parametrize(("is_device_old", "advice"), [(True, "fieldelm flash"), (False, "here")])
def test_a_host_and_a_device_that_cannot_talk_say_which_to_upgrade(
    released, tmp_path, is_device_old, advice
):
    device, host = (released, ROOT) if is_device_old else (ROOT, released)
    model = tmp_path / "m.felm"
    model.write_bytes(bytes(3_000_000))
    with RunningService(tmp_path / "state", ["--wait"], program_in(device)) as service:
        for command in (["status"], ["push", model]):
            done = fieldelm(
                *command, "--state", service.state, program=program_in(host), exit_code=1
            )
            assert f"runs {'an older' if is_device_old else 'a newer'} fieldelm" in done.stderr
            assert advice in done.stderr
