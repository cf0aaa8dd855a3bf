"""Causes, blame and buttons, on the simulated platform. The generated drills do the same on a cluster."""

import asyncio

import pytest

from backends.contract import Difference, Trouble
from backends.demo import Behaviour
from backends.demo.workload import Pod
from bot.domain.ledger import Write
from bot.domain.log_patterns import line_that_matters, pattern_of
from tests.alerts.webhooks import alert, alerting, send

VERIFY = {"stable_after": "5m", "error_rate": {"max": "2%"}}
BOUNDS = {"resources": {"memory": {"max": "1Gi"}}}
CRASH, ERRORS = Behaviour(fault="crash"), Behaviour(error_rate=0.3)


@pytest.fixture
async def world(world):
    await alerting(world, verify=VERIFY, defaults=BOUNDS)
    await world.recorded("v1")
    return world


def labels(message):
    return [each.label for each in message.buttons]


async def test_a_healthy_service_has_no_fault_and_the_checks_are_listed(world):
    answer = await world.ask("diagnose checkout")
    assert "is healthy, and I found no fault" in answer.text and not answer.buttons
    assert "Checked: crashes, OOM kills" in answer.text and "Not checked: new log patterns" in answer.text
    assert "I found no fault" in (await world.ask("diagnose")).text


async def test_the_guilty_change_is_undone_and_a_later_innocent_one_is_kept(world):
    world.platform.edit_env("checkout", env={"POOL": "0"}, behaviour=CRASH)
    await asyncio.sleep(3)
    world.platform.edit_env("checkout", env={"GREETING": "hello"})
    await asyncio.sleep(3)
    answer = await world.ask("diagnose checkout")
    assert "FATAL: DATABASE_URL" in answer.text and "has not been since: env POOL edited" in answer.text
    assert "succeeded" in (await world.approve(await world.press("alice", answer, "rollback"))).text
    assert world.platform.workload("checkout").live.template.env == {"GREETING": "hello"}


async def test_a_guilty_key_is_found_behind_a_later_change_of_the_same_config(world):
    world.platform.add_config("checkout", name="app", values={"DATABASE_URL": "a", "BANNER": "hello"})
    await asyncio.sleep(3)
    world.platform.edit_config("app", values={"DATABASE_URL": ""})
    await asyncio.sleep(3)
    world.platform.restart("checkout")
    world.platform.misbehave("checkout", behaviour=CRASH)
    await asyncio.sleep(10)
    world.platform.edit_config("app", values={"BANNER": "goodbye"})
    await asyncio.sleep(3)
    answer = await world.ask("diagnose checkout")
    assert "The log names DATABASE_URL" in answer.text
    assert "succeeded" in (await world.approve(await world.press("alice", answer, "rollback"))).text


async def test_the_first_pod_of_a_release_to_fail_is_not_unlike_the_rest(world):
    await world.reconfigure(verify={"hold": "60s", "timeout": "5m"})
    world.platform.deploy("checkout", revision="v2")
    await asyncio.sleep(10)
    world.platform.misbehave("checkout", behaviour=CRASH, pods=1)
    await asyncio.sleep(20)
    answer = await world.ask("diagnose checkout")
    assert "1 of 3 pods exited" in answer.text and labels(answer) == ["Preview rollback"]


EXIT = Trouble(kind="crash", message="exited with code 1", hopeless=False)


@pytest.mark.parametrize(
    ("first", "count"),
    [
        ({"ready": True, "restarts": 1, "trouble": None, "last_exit": EXIT}, "2 of 3"),
        ({"restarts": 0, "trouble": EXIT, "last_exit": EXIT}, "3 of 3"),
        ({"restarts": 0, "trouble": EXIT.model_copy(update={"message": "exited with code 7"})}, "2 of 3"),
    ],
    ids=["came back", "has exited once in the same way", "has exited once in another way"],
)
async def test_the_log_of_a_looping_pod_is_shown_whatever_the_first_pod_did(world, monkeypatch, first, count):
    name, as_it_is = world.live().instances[0].name, Pod.instance
    monkeypatch.setattr(
        Pod,
        "instance",
        lambda pod, now: as_it_is(pod, now).model_copy(update=first if pod.name == name else {}),
    )
    world.platform.misbehave("checkout", behaviour=CRASH)
    await asyncio.sleep(20)
    answer = await world.ask("diagnose checkout")
    assert f"{count} pods exited with code 1.\nFATAL: conn" in answer.text


def test_a_container_that_came_is_named_once():
    fields = {"migrate: image": "db:1", "migrate: command": "up", "env POOL": "4"}
    differences = tuple(Difference(field=name, before=None, after=value) for name, value in fields.items())
    edit = Write.model_construct(
        service="web", environment="eu", kind="edit", tool="helm", differences=differences
    )
    assert edit.in_plain_text == "container migrate added, env POOL edited with helm"


@pytest.mark.parametrize("behaviour", [CRASH, ERRORS], ids=["crash", "errors"])
async def test_a_release_that_served_well_is_not_blamed(world, behaviour):
    world.platform.deploy("checkout", revision="v2")
    await world.recorded("v2")
    world.skip(minutes=20)
    await world.recorded("v2", "stable")
    world.platform.misbehave("checkout", behaviour=behaviour)
    await asyncio.sleep(60)
    answer = await world.ask("diagnose checkout")
    assert "no change of image, env or config" in answer.text and not answer.buttons


@pytest.mark.parametrize("behaviour", [CRASH, ERRORS], ids=["crash", "errors"])
async def test_a_release_that_regressed_keeps_its_rollback_button(world, behaviour):
    world.platform.deploy("checkout", revision="v2")
    await world.recorded("v2")
    world.platform.misbehave("checkout", behaviour=behaviour)
    await world.recorded("v2", "failed", timeout=120)
    for minutes in (1, 20):
        world.skip(minutes=minutes)
        answer = await world.ask("diagnose checkout")
        assert "I marked it as failed" in answer.text and "this change: deployed v1 → v2" in answer.text
        assert labels(answer) == ["Preview rollback"]


async def test_a_release_that_regressed_and_is_ready_again_is_not_cleared(world):
    await world.change("deploy checkout v2 to production")
    world.platform.misbehave("checkout", behaviour=CRASH)
    await world.slack.wait_for("regressed")
    world.platform.misbehave("checkout", behaviour=Behaviour())
    await world.recorded("v2", timeout=120)
    for words in ("diagnose checkout", "status checkout", "diagnose"):
        answer = await world.ask(words)
        assert "v2 was marked as failed" in answer.text and "Preview rollback" in labels(answer), words
    world.skip(hours=7)
    assert "I found no fault" in (await world.ask("diagnose checkout")).text


async def test_errors_that_began_before_a_release_are_not_blamed_on_it(world):
    world.platform.misbehave("checkout", behaviour=ERRORS)
    await asyncio.sleep(5)
    world.platform.deploy("checkout", revision="errors")
    await world.recorded("errors", "failed")
    answer = await world.ask("diagnose checkout")
    assert "before the last change" in answer.text and not answer.buttons


@pytest.mark.parametrize("behaviour", [CRASH, ERRORS], ids=["crash", "errors"])
async def test_one_pod_unlike_the_rest_is_restarted_alone(world, behaviour):
    world.skip(hours=1)
    sick, *rest = (each.name for each in world.live().instances)
    world.platform.misbehave("checkout", behaviour=behaviour, pods=1)
    await asyncio.sleep(60)
    answer = await world.ask("diagnose checkout")
    assert f"One pod is unlike the rest: {sick}" in answer.text
    assert "succeeded" in (await world.approve(await world.press("alice", answer, "restart"))).text
    assert {each.name for each in world.live().ready} - {sick} > set(rest)


async def test_an_alert_status_and_the_ranking_share_the_diagnosis_and_two_clicks_heal(world):
    world.platform.misbehave("checkout", behaviour=Behaviour(fault="oom"))
    world.platform.misbehave("payments-api", behaviour=ERRORS)
    await asyncio.sleep(60)
    await send(world, alert(service="checkout"))
    post, ranking = await world.slack.wait_for("is firing"), await world.ask("diagnose")
    for told in (post, await world.ask("status checkout"), ranking):
        assert "ran out of memory (limit 256Mi)" in told.text and "Resize to 512Mi" in labels(told)
    assert ranking.text.index("checkout") < ranking.text.index("payments-api")
    assert "succeeded" in (await world.approve(await world.press("alice", post, "resize"))).text


async def test_a_failed_verdict_offers_the_fix_and_says_nothing_twice(world):
    verdict = await world.change("deploy checkout oom to production")
    assert "Likeliest" not in verdict.text and "Resize to 512Mi" in labels(verdict)


async def test_a_fix_that_the_config_forbids_is_explained(world):
    await world.reconfigure(defaults={"resources": {"memory": {"max": "256Mi"}}})
    world.platform.misbehave("checkout", behaviour=Behaviour(fault="oom"))
    answer = await world.ask("diagnose checkout")
    assert "services.checkout.resources.memory.max" in answer.text and not answer.buttons


async def test_only_errors_that_the_last_good_release_did_not_log_are_new(world):
    old, new = ([f"ERROR {what} {n}" for n in range(5)] for what in ("cache miss on", "no price for order"))
    await world.reconfigure(verify={"stable_after": "2s"})
    for revision in ("v2", "v3"):
        world.platform.deploy("checkout", revision=revision)
        world.platform.say("checkout", lines=old)
        await world.recorded(revision, "stable")
        await asyncio.sleep(1)
    assert "no fault" in (await world.ask("diagnose checkout")).text
    world.platform.say("checkout", lines=[*new, *["ERROR password=hunter2hunter2 refused"] * 4])
    answer = (await world.ask("diagnose checkout")).text
    assert "no price for order 4  (×5)" in answer and "cache miss" not in answer and "hunter2" not in answer


async def test_a_young_release_that_has_not_failed_is_named_as_not_to_blame(world, monkeypatch):
    world.platform.deploy("checkout", revision="v2")
    await world.recorded("v2")
    name, as_it_is = world.live().instances[0].name, Pod.instance
    probe = Trouble(kind="probe", message="failed the readiness probe", hopeless=False)
    unready = {"ready": False, "trouble": probe}
    monkeypatch.setattr(
        Pod,
        "instance",
        lambda pod, now: as_it_is(pod, now).model_copy(update={} if pod.name == name else unready),
    )
    answer = await world.ask("diagnose checkout")
    assert "so I do not blame that: deployed v1 → v2" in answer.text
    assert labels(answer)[-1] == "Preview rollback"


async def test_what_cannot_be_read_is_said(world):
    world.platform.metrics_down = True
    assert "Not checked: errors: The simulated metrics" in (await world.ask("diagnose checkout")).text
    world.platform.unreachable = True
    answer = (await world.ask("diagnose checkout")).text
    assert "could not be read" in answer and "no fault" not in answer


@pytest.mark.parametrize(
    ("tail", "line"),
    [
        ('up\nTraceback (most recent call last):\n  File "a.py"\nKeyError: 7\nbye', "KeyError: 7"),
        (
            "panic: nil map\n\ngoroutine 1 [running]:\nmain.error()\n\t/a.go:1\nexit status 2",
            "panic: nil map",
        ),
        ("java.lang.IllegalStateException: x\n\tat a\nCaused by: no table\n\tat b", "Caused by: no table"),
        ("ERROR: retrying\nFATAL: no disk\nERROR: closing", "FATAL: no disk"),
        (
            '{"level":"error","msg":"no port"}\n{"level":"info","msg":"bye"}',
            '{"level":"error","msg":"no port"}',
        ),
        ("starting\nsh: /app: not found\n", "sh: /app: not found"),
        ("", ""),
    ],
)
def test_the_line_that_matters(tail, line):
    assert line_that_matters(tail) == line


def test_a_pattern_ignores_numbers_ids_and_times():
    assert pattern_of("12:00:01 ERROR order a1f3 'x' lost") == pattern_of("13:10:09 ERROR order 9 'yy' lost")
    assert pattern_of("ERROR order 1 lost") != pattern_of("ERROR order 1 late")
