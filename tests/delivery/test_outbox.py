"""The mail's rules, with a webhook on loopback."""

import shutil
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest

from edge.actions.settings import Action
from edge.engine.results import Event
from edge.service.clock import Clock, Dating
from edge.service.mail import Mail
from edge.service.outbox import FILE_NAME, Outbox
from tests.support.cli import wait_for
from tests.support.disks import empty, fill, small_disk
from tests.support.receivers import WebServer, alarm, sending

WHOLE = [alarm("start"), alarm("rise", "danger"), alarm("end", "danger")]


def hook(web, **keys):
    return Action(**{"on": "alarm", "phase": "both", "webhook": f"{web.url}/s3cret"} | keys)


def taken(web, count, key="phase"):
    wait_for(lambda: len(web.taken) >= count, f"{count} messages")
    return [call.json[key] for call in web.taken]


def knocks(count):
    phases = ("start", "end")
    return [Event(phases[number % 2], number, "knock", 0, None, 1) for number in range(count)]


def test_a_receiver_that_is_down_gets_all_in_order_and_holds_up_no_other(tmp_path, web):
    late = WebServer()
    with sending(tmp_path, late=hook(late), other=hook(web, phase=None)) as (mail, status):
        mail.hear(WHOLE)
        assert taken(web, 2) == ["start", "rise"]
        wait_for(lambda: status("late").problem, "the problem")
        assert (status("late").waiting, status("late").refused) == (3, False)
    with late, sending(tmp_path, late=hook(late)):
        assert taken(late, 3) == ["start", "rise", "end"]
    for key in ("id", "at"):
        assert taken(late, 3, key)[0][:19] == taken(web, 2, key)[0][:19]
    assert (len(set(taken(late, 3, "id"))), len(set(taken(late, 3, "span")))) == (3, 1)


def test_retry_after_is_obeyed_even_when_more_messages_come(tmp_path, web):
    web.answer = lambda _: (204, {}, "") if web.calls else (503, {"Retry-After": "2"}, "")
    with sending(tmp_path, hook=hook(web)) as (mail, status):
        mail.hear(WHOLE[:1])
        wait_for(lambda: status("hook").failed, "the first try")
        mail.hear(WHOLE[1:])
        assert taken(web, 3) == ["start", "rise", "end"]
    assert web.calls[1].time - web.calls[0].time >= 2


def test_a_refusal_is_shown_without_secrets_and_its_message_is_kept(tmp_path, web):
    web.answer = lambda call: (401, {}, f"no key for {call.path} or {call.headers['X-Key']}")
    with sending(tmp_path, hook=hook(web, headers={"X-Key": "t0ken"})) as (mail, status):
        mail.hear(WHOLE)
        assert "401 Unauthorized no key for /*** or ***." in wait_for(
            lambda: status("hook").problem, "the refusal"
        )
        assert status("hook").refused
        web.answer = lambda _: (200, {}, "")
        assert taken(web, 3) == ["start", "rise", "end"]


@pytest.mark.parametrize("code", [400, 409, 413, 422])
def test_a_message_that_is_found_fault_with_blocks_none_and_is_kept(tmp_path, web, code):
    web.answer = lambda call: (code if call.json["phase"] == "rise" else 200, {}, "")
    with sending(tmp_path, hook=hook(web)) as (mail, status):
        mail.hear([*WHOLE, alarm("start"), alarm("end")])
        assert taken(web, 4) == ["start", "end", "start", "end"]
        wait_for(lambda: status("hook").failed > 1 and status("hook").waiting == 2, "a retry")
        assert (status("hook").refused, status("hook").dropped, len(web.taken)) == (True, 0, 4)
    web.answer = lambda _: (200, {}, "")
    with sending(tmp_path, hook=hook(web)) as (_, status):
        assert taken(web, 6)[4:] == ["rise", "end"]  # so that the receiver is left with the end
        wait_for(lambda: not (status("hook").waiting or status("hook").problem), "an empty outbox")
    assert taken(web, 6, "id")[5] == taken(web, 6, "id")[1]


def test_an_alarm_passes_any_number_of_refused_events_without_trying_each_again(tmp_path, web):
    web.answer = lambda call: (400 if call.json["type"] == "event" else 200, {}, "")
    with sending(tmp_path, hook=hook(web, on=("event", "alarm"))) as (mail, status):
        for count, line in enumerate(knocks(60), 1):
            mail.hear([line])
            wait_for(lambda: line.time in [x.json["time"] for x in web.calls], f"event {count}")  # noqa: B023
        mail.hear(WHOLE)
        assert taken(web, 3) == ["start", "rise", "end"]
        assert len(web.calls) < 60 * 60 / 8
        web.answer = lambda _: (200, {}, "")
        assert sorted(taken(web, 63, "time")[3:]) == list(range(60))
        wait_for(lambda: not status("hook").problem, "the refusal to be over")


def test_a_start_gets_one_end_across_restarts_whatever_its_label_becomes(tmp_path, web):
    actions = {"belt": hook(web, label="belt"), "other": hook(web, label="bearing")}
    with sending(tmp_path, **actions) as (mail, _):
        mail.hear([alarm("start", label="belt")])
    with sending(tmp_path, **actions) as (mail, _):
        [resumed] = mail.left_open()
        assert (resumed.label, resumed.start < 0) == ("belt", True)
        mail.hear([resumed, alarm("end", label="bearing"), alarm("end")])
    with sending(tmp_path, **actions) as (mail, _):
        assert mail.left_open() == []
    assert list(zip(taken(web, 2, "action"), taken(web, 2), strict=True)) == [
        ("belt", "start"),
        ("belt", "end"),
    ]


def test_a_day_has_one_report_at_whichever_write_the_power_is_cut(tmp_path):
    class Copied(Outbox):
        def write(self, *statements):
            changed = super().write(*statements)
            cuts.append(shutil.copytree(tmp_path / "card", tmp_path / str(len(cuts))))
            return changed

    def reports(outbox, *days):
        with closing(outbox):
            mail = Mail(outbox, Clock(), "pump")
            mailbox = mail.mailbox("phone")
            for day in days:
                mail.report(mailbox, day, lambda day=day: ({"type": "daily", "day": day}, "Well."))
            return [message["day"] for message in mailbox.peek(9).values()]

    cuts = []
    (tmp_path / "card").mkdir()
    assert reports(Copied(tmp_path / "card"), "2027-03-01") == ["2027-03-01"]
    assert cuts
    for cut in cuts:
        assert reports(Outbox(cut), "2027-03-01", "2027-03-02") == ["2027-03-01", "2027-03-02"]


def test_a_message_from_before_the_clock_was_set_is_marked_or_put_right(tmp_path):
    class UnsetClock(Clock):
        known = None

        def dating(self):
            return self.known

    with closing(Outbox(tmp_path)) as outbox:
        mail = Mail(outbox, clock := UnsetClock(), "pump")
        mailbox = mail.mailbox("any")
        mail.hear(WHOLE[:1])
        assert not mailbox.peek(1)[1]["clock_set"]
        clock.known = Dating(time.time() - clock.elapsed() + 86_400, True)
        message = mailbox.peek(1)[1]
    assert message["clock_set"]
    ahead_s = datetime.fromisoformat(message["at"]).timestamp() - time.time()
    assert ahead_s == pytest.approx(86_400, abs=60)


def test_past_the_limit_the_oldest_events_go_and_no_alarm():
    mail = Mail(Outbox(None), Clock(), "pump")
    mailbox = mail.mailbox("any", limit=4)
    mail.hear([*WHOLE, *knocks(10)])
    kept = [(each["type"], each["time"]) for each in mailbox.peek(100).values()]
    assert kept == [(each.type, each.time) for each in [*WHOLE, *knocks(10)[-4:]]]
    assert mailbox.dropped == 6


def test_a_full_disk_is_no_problem_until_the_spare_room_is_used_up(tmp_path):
    def opened():
        outbox = Outbox(disk)
        mail = Mail(outbox, Clock(), "pump")
        return outbox, mail, mail.mailbox("any")

    with small_disk(tmp_path / "disk", 8) as disk:
        Outbox(disk).close()
        fill(disk)
        outbox, mail, mailbox = opened()
        mail.hear([*WHOLE[:2], *knocks(1000)])
        outbox.close()
        fill(disk)
        outbox, mail, mailbox = opened()
        assert (outbox.problem, len(mailbox.peek(9999))) == (None, 1002)
        assert mail.left_open()[0].level == "danger"
        mail.hear([*knocks(2000), WHOLE[2]])
        assert "free some space" in outbox.problem
        before = mailbox.peek(9999)
        assert (len(before), before[1]["phase"], before[3003]["type"]) == (3003, "start", "alarm")
        empty(disk)
        outbox.mend()
        assert outbox.problem is None
        outbox.close()
        outbox, mail, mailbox = opened()
        assert (mailbox.peek(9999), mail.left_open()) == (before, [])
        outbox.close()


@pytest.mark.parametrize("page", ["first", "middle"])
def test_a_damaged_outbox_keeps_what_can_be_read_and_says_so(tmp_path, page):
    with closing(Outbox(tmp_path)) as outbox:
        mail = Mail(outbox, Clock(), "pump")
        mail.mailbox("any")
        mail.hear(knocks(100))
    content = bytearray((tmp_path / FILE_NAME).read_bytes())
    start = 0 if page == "first" else content.index(b'"time":50,') // 2048 * 2048
    content[start : start + 2048] = b"\xff" * 2048
    (tmp_path / FILE_NAME).write_bytes(content)
    with closing(Outbox(tmp_path)) as outbox:
        mail = Mail(outbox, Clock(), "pump")
        mailbox = mail.mailbox("any")
        mail.hear(WHOLE[:1])
        kept = mailbox.peek(999)
        assert "damaged" in outbox.problem
    assert list(kept.values())[-1]["type"] == "alarm"
    assert len(kept) == 1 if page == "first" else 80 < len(kept) < 101
    with closing(Outbox(tmp_path)) as outbox:
        assert (Mail(outbox, Clock(), "pump").mailbox("any").peek(999), outbox.problem) == (
            kept,
            None,
        )


def test_a_newer_outbox_is_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    content = (tmp_path / FILE_NAME).read_bytes()
    with closing(Outbox(tmp_path)) as outbox:
        assert "newer" in outbox.problem
    assert (tmp_path / FILE_NAME).read_bytes() == content
