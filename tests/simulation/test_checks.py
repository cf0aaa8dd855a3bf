"""Each check can fail, also once the bot no longer gives it a reason to."""

import pytest

from tests.simulation import checks
from tests.simulation.checks import CHECKS, Outcome, WayBack
from tests.simulation.estate import APPS, CONFIG_MAP, WEB, Field
from tests.simulation.machine import draw
from tests.simulation.model import Model
from tests.simulation.rules import RULES, Change, HalfConfig, Outside, Press, Propose, Restore, Revise, Wait
from tests.simulation.search import Findings, playing

IMAGE, POOL = Field(WEB, "image"), Field(CONFIG_MAP, "POOL")


def test_a_write_that_the_model_does_not_know_fails_the_fields_and_the_feed():
    with playing(CHECKS) as (referee, play):
        referee.conversation.model.write(IMAGE, "v2")
        play(Wait(1))
    assert referee.failures["fields"].faults == ("image of web is v1, but the latest lasting value is v2.",)

    with playing(CHECKS) as (referee, play):
        play(Change("alice", (WEB,), "image", 0))
    [outcome] = referee.outcomes
    assert not referee.failures
    [true], [row] = outcome.change_sets, outcome.new_rows
    anothers = checks.ChangeSet("dave's deploy", frozenset({"dave"}), true.services)
    for sets, rows in (([true], []), ([true], [row, row]), ([], [row]), ([anothers], [row])):
        assert list(checks.feed(Model(), Outcome(change_sets=sets, new_rows=rows)))


def test_every_row_of_the_feed_is_read_also_one_in_rich_text():
    with playing([]) as (referee, play):
        play(Outside("kubectl", APPS, (("POOL", 0),), reloader=True))
    [outcome] = referee.outcomes
    shown = outcome.shown["history"][-1].text.lower()
    assert (
        {author for row in outcome.new_rows for author in row.authors}
        == {tool for tool in ("kubectl", "reloader") if tool in shown}
        >= {"kubectl"}
    )


@pytest.mark.parametrize("button", ["keep", "extend"])
def test_the_model_follows_a_timers_buttons(button):
    with playing(["fields", "lists"]) as (referee, play):
        for step in (Change("alice", (WEB,), "replicas", 1, 35), Wait(27), Press((button,), 0), Wait(10)):
            play(step)
    assert not referee.failures and referee.outcomes[-1].values[Field(WEB, "replicas")] == 3


TIMED, OPEN = (
    Change("alice", (WEB,), "replicas", 1, 35),
    Change("dave", (WEB,), "replicas", 1, approved=False),
)
APPROVE, ASKED = Press(("approve",), 0), "requester's button: asked the approvers"


@pytest.mark.parametrize(
    ("steps", "counted", "replicas"),
    [
        ((TIMED, Wait(27), Propose("keep", 0, seconded=False), Wait(10)), ASKED, 2),
        ((TIMED, Wait(27), Propose("keep", 0, seconded=True), Wait(10)), ASKED, 3),
        ((TIMED, Wait(27), Propose("extend", 0, seconded=False), Wait(10)), ASKED, 2),
        ((TIMED, Wait(27), Propose("extend", 0, seconded=True), Wait(10)), ASKED, 3),
        ((Revise(OPEN, None), APPROVE), "request of a waiting card: deleted", 2),
        (
            (Revise(OPEN, Change("dave", (WEB,), "replicas", 2)), APPROVE),
            "request of a waiting card: edited",
            4,
        ),
        ((OPEN, HalfConfig(WEB, 1), APPROVE), "half-written config", 3),
        ((TIMED, HalfConfig(WEB, 40)), "half-written config", 2),
        ((OPEN, Restore(1), APPROVE), "restored backup", 2),
        ((TIMED, Restore(40)), "restored backup: put-backs confirmed", 2),
    ],
)
def test_the_model_follows_what_must_wait_for_a_person_or_the_config(steps, counted, replicas):
    with playing(CHECKS) as (referee, play):
        for step in steps:
            play(step)
    assert not referee.failures, "\n\n".join(map(str, referee.failures.values()))
    assert referee.conversation.counts[counted] == 1
    assert referee.outcomes[-1].values[Field(WEB, "replicas")] == replicas


def test_people_type_the_name_to_keep_a_change_that_needed_it():
    more, less = Change("alice", (WEB,), "memory", 1), Change("dave", (WEB,), "memory", 1, 15)
    with playing(CHECKS) as (referee, play):
        for step in (more, less, Propose("keep", 0, seconded=True), Wait(20)):
            play(step)
    assert not referee.failures and referee.outcomes[-1].values[Field(WEB, "memory")] == "320Mi"


def test_a_list_fails_with_a_timer_too_many_or_too_few():
    with playing(CHECKS) as (referee, play):
        play(Change("alice", (WEB,), "replicas", 1, 35))
    model, [outcome] = referee.conversation.model, referee.outcomes
    assert not referee.failures
    assert len(list(checks.lists(Model(), outcome))) == 2
    model.override(POOL, "25", "dave", now=0, lasts=60)
    assert len(list(checks.lists(model, outcome))) == 2


@pytest.mark.parametrize(
    ("goes_back", "card", "holds"),
    [
        ({IMAGE: "v1", POOL: "15"}, "", True),
        ({IMAGE: "v1"}, "", False),
        ({IMAGE: "v1"}, "POOL stays at 25.", True),
        ({IMAGE: "v3"}, "POOL stays at 25.", False),
    ],
)
def test_half_of_a_release_may_stay_only_if_the_card_says_so(goes_back, card, holds):
    model = Model()
    model.write(IMAGE, "v2")
    model.write(POOL, "25")
    model.note_state(0, 0)
    way = WayBack((WEB,), card, model.states(), model.lasting(), frozenset(goes_back), False)
    for field, value in goes_back.items():
        model.write(field, value)
    assert (not list(checks.states(model, Outcome(way_back=way)))) == holds


def test_a_bot_that_refuses_every_rollback_does_not_pass():
    findings = Findings()
    findings.counts["rollback or undo: refused, as a lock holds it"] = 10
    assert not list(findings.too_many_refusals())
    findings.counts["rollback or undo: refused, for a reason of its own"] = 10
    assert list(findings.too_many_refusals())


def test_a_seed_always_gives_the_same_conversation():
    assert draw(1, RULES) == draw(1, RULES) != draw(2, RULES)
