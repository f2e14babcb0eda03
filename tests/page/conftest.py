from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.page import chromium, link_of
from tests.support.service import RunningService, playing
from tests.support.sshd import free_port

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_page(browser, tmp_path):
    """Start a service on simulated signals, and open its page on a phone."""
    errors = []

    def start(signals, *options, speed=4, screen="", **context):
        player, sensors = stack.enter_context(playing(signals, speed=speed))
        sensors = [
            f"{x},unit={one.layout.unit}" for x, one in zip(sensors, signals.values(), strict=True)
        ]
        arguments = [*sensors, "--wait", *options, "--listen", f"127.0.0.1:{free_port()}"]
        service = stack.enter_context(RunningService(tmp_path / "state", arguments))
        size = {"width": 360, "height": 720}
        page = stack.enter_context(
            browser.new_page(viewport=size, reduced_motion="reduce", **context)
        )
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(link_of(service) + screen)
        return SimpleNamespace(page=page, service=service, player=player, arguments=arguments)

    with ExitStack() as stack:
        yield start
    assert errors == []
