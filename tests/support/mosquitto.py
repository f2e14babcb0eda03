"""A real broker on loopback, and a plain client that watches it."""

import getpass
import subprocess
from contextlib import contextmanager

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.cli import wait_for
from tests.support.needs import need_program
from tests.support.sshd import free_port, is_listening

SMALL_PACKETS = "allow_anonymous true\nmax_packet_size 131072"


class Mosquitto:
    """By default it keeps nothing on disk, so a restart loses every retained message."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self._program = need_program("mosquitto", "mosquitto")
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nlog_dest none\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        self._process = subprocess.Popen([self._program, "-c", self._config])
        wait_for(lambda: is_listening(self.port), "mosquitto")

    @property
    def is_up(self):
        return self._process.poll() is None

    def stop(self):
        self._process.terminate()
        self._process.wait(30)

    def kill(self):
        self._process.kill()
        self._process.wait(30)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Watcher:
    def __init__(self, client):
        self.messages, self._client = [], client

    def payloads(self, topic):
        return [message.payload for message in list(self.messages) if message.topic == topic]

    def newest(self, topic):
        return wait_for(lambda: self.payloads(topic), topic)[-1]

    def publish(self, topic, payload, retain=True):
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)


@contextmanager
def watching(broker, session=""):
    """With a ``session``, the broker keeps its messages while it is away."""
    client = Client(CallbackAPIVersion.VERSION2, session, clean_session=not session)
    client.reconnect_delay_set(1, 2)
    watcher, subscribed = Watcher(client), []
    client.on_message = lambda _, __, message: watcher.messages.append(message)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#", qos=1)
    client.loop_start()
    try:
        wait_for(lambda: subscribed, "the subscription")
        yield watcher
    finally:
        client.disconnect()
        client.loop_stop()
