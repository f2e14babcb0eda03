"""Notifications through the real Apprise, to mocks on loopback that keep each service's rules."""

import os
import re
import ssl
import subprocess
import sys
import uuid

import psutil
import pytest

from edge.actions.runner import Runner
from edge.actions.senders import summary
from edge.actions.settings import Action, actions_for
from edge.service.clock import Clock
from edge.service.mail import Mail
from edge.service.outbox import Outbox
from fieldelm import FieldelmError
from tests.support.cli import fieldelm, wait_for
from tests.support.needs import need_program
from tests.support.receivers import WebServer, alarm, sending

AWKWARD = "<b>belt & @everyone"
DANGER = alarm(level="danger", label=AWKWARD)
HOSTS = "ntfy.sh", "api.telegram.org", "discord.com"
TOKEN = "123456789:AAs3cretTokenOfTheBot"
ONLY_THE_MOCK = """
import socket
mock = socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", %d)
socket.getaddrinfo = lambda *_, **__: [mock]
"""


@pytest.fixture
def internet(tmp_path, monkeypatch):
    """In the processes that the test starts, every host's name leads to this server."""
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
    options = f"req -x509 -nodes -newkey ed25519 -subj /CN=mock -addext {names}".split()
    command = [need_program("openssl", "openssl"), *options, "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with WebServer(tls) as server:
        (tmp_path / "sitecustomize.py").write_text(ONLY_THE_MOCK % server.port)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(cert))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        probe = "import socket; assert socket.getaddrinfo.__module__ == 'sitecustomize'"
        subprocess.run([sys.executable, "-P", "-c", probe], check=True, timeout=60)
        yield server


def sent_to(server, url, line=DANGER):
    with sending(None, phone=Action(notify=url)) as (mail, status):
        mail.hear([line])
        wait_for(lambda: not status("phone").waiting or status("phone").problem, "the sending")
        assert status("phone").problem is None
    call = server.taken[-1]
    assert (call.method, call.headers["Content-Type"][:16]) == ("POST", "application/json")
    return call


def test_ntfy_gets_json_at_its_root_and_danger_has_high_priority(internet):
    call = sent_to(internet, "ntfys://ntfy.sh/pump-topic")
    assert (call.headers["Host"], call.path, call.json["topic"]) == ("ntfy.sh", "/", "pump-topic")
    assert (call.json["title"], call.headers["X-Priority"]) == ("pump: DANGER", "high")
    assert "az, 20 to 22 Hz, up 9 dB" in call.json["message"]
    assert "X-Icon" not in call.headers  # which the phone would fetch from a third party
    assert "X-Priority" not in sent_to(internet, "ntfys://ntfy.sh/pump-topic", alarm()).headers


def test_telegram_gets_html_in_which_a_label_stays_text(internet):
    internet.answer = lambda _: (200, {}, '{"ok": true, "result": {}}')
    call = sent_to(internet, f"tgram://{TOKEN}/4242")
    assert (call.headers["Host"], call.path) == ("api.telegram.org", f"/bot{TOKEN}/sendMessage")
    assert (str(call.json["chat_id"]), call.json["parse_mode"]) == ("4242", "HTML")
    text = call.json["text"]
    assert re.findall(r"<[^>]*>", text) == ["<b>", "</b>"]  # around the title
    assert set(re.findall(r"&(\w*);?", text)) <= {"lt", "gt", "amp", "quot"}
    assert "&lt;b&gt;belt &amp;" in text


def test_discord_gets_content_that_fits_and_mentions_nobody(internet):
    line = alarm(change="long " * 500, label=AWKWARD)
    call = sent_to(internet, "https://discord.com/api/webhooks/1234567890/s3cretToken", line)
    assert (call.headers["Host"], call.path) == (
        "discord.com",
        "/api/webhooks/1234567890/s3cretToken",
    )
    assert call.json["content"].startswith("pump: warning")
    assert 1000 < len(call.json["content"]) <= 2000
    assert "@everyone" not in call.body.decode()


def test_a_refusal_gives_the_services_reply_and_the_url_stays_secret(internet, tmp_path):
    arguments = []

    def refuse(call):
        arguments.extend(" ".join(x.cmdline()) for x in psutil.Process().children(recursive=True))
        return 400, {}, f'{{"ok": false, "description": "chat not found", "path": "{call.path}"}}'

    internet.answer, config = refuse, tmp_path / "config.toml"
    config.write_text(f'[actions.phone]\nnotify = "tgram://{TOKEN}/4242"')
    said = fieldelm("action", "phone", "--config", config, exit_code=1).stderr
    assert "chat not found" in said
    assert any("edge.actions.notifier" in each for each in arguments)
    assert "s3cret" not in said + " ".join(arguments)


def test_a_refused_mail_waits_and_the_backlog_comes_as_one(smtp, tmp_path):
    smtp.answer = "550 No such user"
    with sending(tmp_path, mail=Action(notify=smtp.url)) as (mail, status):
        mail.hear([alarm("start")])
        assert "550 No such user" in wait_for(lambda: status("mail").problem, "the refusal")
        assert status("mail").refused
        mail.hear([alarm("rise", "danger")])
    smtp.answer = "250 OK"
    with sending(tmp_path, mail=Action(notify=smtp.url)):
        [sent] = wait_for(lambda: smtp.mails, "the mail")
    assert (sent["Subject"], sent["X-Priority"]) == ("pump: DANGER (2 messages)", "1")
    assert re.search(r"\d\d:\d\d.*Warning: az.*\n.*\d\d:\d\d.*Now a danger", smtp.texts()[0])


def test_a_mail_that_sets_out_as_the_service_stops_is_left_to_the_next_run(smtp):
    mail = Mail(Outbox(None), Clock(), "pump")
    runner = Runner("mail", Action(notify=smtp.url), mail, dict)
    runner.close(0)
    assert runner.fire([mail.message(alarm("start"), uuid.uuid4())])
    assert smtp.mails == []


def test_a_long_backlog_is_counted_and_headed_by_what_still_stands():
    mail = Mail(Outbox(None), Clock(), "pump")
    mailbox = mail.mailbox("phone")
    mail.hear([alarm("start"), alarm("end")] * 40 + [alarm("start", "danger", "belt")])
    note = summary(list(mailbox.peek(999).values()))
    assert (note["title"], note["urgency"]) == ("pump: DANGER (81 messages)", "failure")
    assert "40 x warning, 1 x danger" in note["body"]
    assert note["body"].count("\n") == 10


@pytest.mark.parametrize("url", ["s3cret", "nosuch://s3cret", "tgram://s3cret", "https://a/s3cret"])
def test_a_url_that_apprise_cannot_use_is_refused_without_repeating_it(url, capfd):
    with pytest.raises(FieldelmError, match=r"ntfys://ntfy\.sh/TOPIC") as caught:
        actions_for(url, None, None)
    assert "s3cret" not in str(caught.value) + "".join(capfd.readouterr())
