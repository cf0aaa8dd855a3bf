from contextlib import aclosing, asynccontextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from backends.contract import (
    Deploy,
    Host,
    Refused,
    Restart,
    Restore,
    Scale,
    Stale,
    Target,
    Unclear,
    Undo,
    UnknownRevision,
    Unreachable,
)
from backends.render import BEX, RENDER
from backends.testing import Journal, apply
from tests.backends.render.server import CLIENT_SECRET, KEY, RenderServer, commit
from tests.backends.virtual_time import VirtualClock

V1, V2, V3 = (commit(name) for name in ("v1", "v2", "v3"))
OLD, NEW = ("sha256:" + letter * 64 for letter in "ab")
MINUTE = timedelta(minutes=1)


def target(service_id="srv-1"):
    return Target(service_id, "production", RENDER.placement(service_id=service_id))


@asynccontextmanager
async def started(kind, folder):
    """In virtual time, with the real rate limits and a build that takes 20 s."""
    clock, secrets = VirtualClock(), []
    async with RenderServer(bex=kind is BEX, clock=clock, build_seconds=20) as server:
        urls = {key: value for key, value in server.settings.items() if key.endswith("url")}
        backend = kind.open(kind.settings(**urls), Host(clock, server.environ, folder, secrets.append))
        binding = backend.bind(target())

        async def after(seconds):
            await clock.sleep(seconds)
            return await binding.observer.observe()

        async def change_status(plan, receipts, seconds):
            return await binding.writer.change_status(plan.goal, receipts, await after(seconds))

        async with aclosing(SimpleNamespace(aclose=backend.close)):
            yield SimpleNamespace(
                **vars(binding),
                server=server,
                service=server.add("srv-1"),
                clock=clock,
                backend=backend,
                binding=binding,
                prepare=binding.prepare,
                after=after,
                change_status=change_status,
                secrets=secrets,
            )


@pytest.fixture
async def render(tmp_path):
    async with started(RENDER, tmp_path) as world:
        yield world


@pytest.fixture
async def bex(tmp_path):
    async with started(BEX, tmp_path) as world:
        yield world


async def moved_on(world, artifact=V2):
    """The version that was live before an outside deploy."""
    old = (await world.after(0)).live.version
    world.server.deploy("srv-1", artifact)
    await world.after(30)
    return old


async def test_a_commit_is_pinned_and_a_branch_is_refused(render):
    await moved_on(render)
    plan = await render.prepare(Deploy(revision=V1[:7].upper()))
    assert (plan.version.release, plan.notes) == (V1, ("Commit: Change the shop",))
    with pytest.raises(UnknownRevision, match="cannot resolve a branch") as error:
        await render.prepare(Deploy(revision="main"))
    assert error.value.known == (V2[:7], V1[:7])
    with pytest.raises(Refused, match="commit not found"):
        await apply(render, await render.prepare(Deploy(revision="abcdef0")))


async def test_an_image_is_pinned_and_its_rollback_does_not_trust_a_moved_tag(render):
    server, image = render.server, render.server.image
    server.digests |= {f"{image}:v1": OLD, f"{image}:v2": NEW}
    server.add("srv-1", f"{image}:v1")
    old = (await render.after(0)).live.version
    await apply(render, await render.prepare(Deploy(revision="v2")))
    new = (await render.after(30)).live.version
    assert (old.release, new.revision, new.release) == (OLD, "v2", NEW)
    server.digests[f"{image}:v1"] = NEW
    await apply(render, await render.prepare(Restore(version=old)))
    assert [body["imageUrl"] for _, body in server.writes] == [f"{image}:v2@{NEW}", f"{image}:v1@{OLD}"]
    for revision in ("latest", "v9"):
        with pytest.raises(Refused):
            await render.prepare(Deploy(revision=revision))


@pytest.mark.parametrize(("trigger", "legacy"), [("checksPass", False), ("commit", True)])
async def test_auto_deploy_is_warned_of_turned_off_and_put_back_as_it_was(render, trigger, legacy):
    render.service.auto_deploy, render.server.old_bex = trigger, legacy
    old = await moved_on(render)
    plan = await render.prepare(Restore(version=old))
    assert (
        plan.can_pause and plan.warnings[-1] == "Auto-deploy is on, so the next push to main will undo this."
    )
    plan = await render.prepare(Restore(version=old), pause_sync=True)
    receipts = await apply(render, plan)
    assert (render.service.auto_deploy, [name for name, _ in render.server.writes]) == (
        "off",
        ["srv-1", "rollback"],
    )
    assert (await render.change_status(plan, receipts, 30)).state == "live"
    await apply(render, await render.prepare(Undo(record=plan.resume)))
    assert render.service.auto_deploy == trigger
    assert not (await render.prepare(Undo(record=plan.resume))).steps


async def test_a_scale_that_would_be_ignored_is_refused(render):
    plan = await render.prepare(Scale(replicas=5))
    with pytest.raises(Refused, match="at least 1 instance"):
        await render.prepare(Scale(replicas=0))
    render.service.autoscaling = (2, 6)
    with pytest.raises(Refused, match="autoscales between 2 and 6"):
        await render.prepare(Scale(replicas=5))
    with pytest.raises(Stale, match="autoscaling"):
        await apply(render, plan)
    assert not render.server.writes


async def test_a_rollback_names_what_else_goes_back(render):
    plan = await render.prepare(Restore(version=await moved_on(render)))
    assert "environment variables, start command and health check path" in plan.warnings[0]
    render.server.scale("srv-1", 3)
    with pytest.raises(Stale, match="instance count"):
        await apply(render, plan)


@pytest.mark.parametrize("kind", [RENDER, BEX], ids=["render", "bex"])
@pytest.mark.parametrize("scaled", ["while it was live", "since"])
async def test_a_rollback_keeps_the_instance_count(tmp_path, kind, scaled):
    async with started(kind, tmp_path) as world:
        world.server.scale("srv-1", 2 if scaled == "since" else 10)
        old = await moved_on(world)
        world.server.scale("srv-1", 10)
        plan = await world.prepare(Restore(version=old))
        assert "keeps 10 instances and today's environment variables" in plan.notes[0]
        assert "to 2 instances" in plan.notes[0]
        assert (await world.change_status(plan, await apply(world, plan), 30)).state == "live"
        live = (await world.after(5)).live
        assert (live.version.release, len(live.ready)) == (V1, 10)


async def test_a_rollback_that_moves_the_count_after_all_is_not_called_a_success(render):
    old = await moved_on(render)
    render.service.deploys[0].replicas = 1  # No event tells of it.
    plan = await render.prepare(Restore(version=old))
    status = await render.change_status(plan, await apply(render, plan), 30)
    assert status.state == "superseded" and "now 1 and not 2" in status.detail


@pytest.mark.parametrize("ascending", [True, False])
async def test_log_lines_are_in_order_whichever_way_a_page_has_them(render, ascending):
    render.server.pages_ascend, now = ascending, render.clock.now()
    render.service.logs[:] = [(now - timedelta(seconds=50 - n // 3), "a", "app", str(n)) for n in range(150)]
    [stream] = (await render.logs.read(5 * MINUTE, 10**6)).streams
    assert stream.lines == [str(n) for n in range(150)]
    assert (await render.observer.explain(None)).log_tail.split() == [str(n) for n in range(130, 150)]


async def test_a_build_that_is_gone_is_deployed_afresh(bex):
    old = await moved_on(bex)
    bex.service.deploys[0].kept = False
    plan = await bex.prepare(Restore(version=old))
    receipts = await apply(bex, plan)
    assert "deployed afresh" in plan.notes[0] and bex.server.writes == [("deploys", {"commitId": V1})]
    assert (await bex.change_status(plan, receipts, 30)).state == "live"


async def test_a_rollback_cancels_a_deploy_that_is_under_way(render):
    old = await moved_on(render)
    render.server.deploy("srv-1", V3)
    await apply(render, await render.prepare(Restore(version=old)))
    assert (await render.after(21)).live.version.release == V1
    assert [deploy.status for deploy in render.service.deploys] == [
        "deactivated",
        "deactivated",
        "canceled",
        "live",
    ]


async def test_a_queued_deploy_is_found_and_followed(render):
    render.server.deploy("srv-1", V2)
    plan = await render.prepare(Deploy(revision=V3))
    receipts = await apply(render, plan)
    assert receipts[0]["deploy"] is None
    waiting = await render.change_status(plan, receipts, 5)
    assert (waiting.state, waiting.detail) == ("pending", "The deploy is queued behind another.")
    done = await render.change_status(plan, receipts, 40)
    assert (done.state, done.link.rpartition("/")[2]) == ("live", render.service.live.id)


async def test_a_failed_build_gives_its_log_and_is_later_forgotten(render):
    plan = await render.prepare(Deploy(revision=commit("broken")))
    status = await render.change_status(plan, await apply(render, plan), 30)
    assert status.state == "failed" and status.detail.endswith(f"failed to build. {V1[:7]} is still serving.")
    assert "cannot find module" in (await render.observer.explain(None)).log_tail
    later = await render.after(600)
    assert (later.settled, later.live.version.release, later.trouble) == (True, V1, None)


async def test_an_instance_that_fails_after_going_live_is_not_ready(render):
    name = (await render.after(0)).live.instances[0].name
    render.server.event("srv-1", "server_failed", instanceID=name, reason={"evicted": True})
    assert (await render.after(5)).settled
    reason = {"evicted": False, "oomKilled": {"memoryLimit": "512Mi"}}
    render.server.event("srv-1", "server_failed", instanceID=name, reason=reason)
    seen = await render.after(5)
    assert (seen.settled, len(seen.live.ready), seen.live.instances[0].trouble.kind) == (False, 1, "oom")
    render.server.event("srv-1", "server_available")
    back = (await render.after(5)).live.instances[0]
    assert (back.ready, back.restarts, back.ready_since) == (
        True,
        1,
        render.clock.now() - timedelta(seconds=5),
    )


async def test_the_live_deploy_is_found_behind_pages_of_failures(render):
    for _ in range(130):
        render.server.deploy("srv-1", commit("broken"))
        await render.clock.sleep(21)
    assert (await render.after(600)).live.version.release == V1


@pytest.mark.parametrize("change", [Deploy(revision=V2), Scale(replicas=4), Restart()])
@pytest.mark.parametrize("mishap", ["lose", "drop", 500])
async def test_an_unclear_write_is_looked_for_and_never_sent_again(render, change, mishap):
    plan, journal = await render.prepare(change), Journal()
    render.server.mishaps.append(mishap)
    with pytest.raises(Unclear):
        await apply(render, plan, journal)
    answer = await render.writer.landed(plan.steps[0], journal.operation, journal.intents[-1])
    assert sum(method == "POST" for _, method, _ in render.server.calls) == 1
    if mishap == "lose":
        assert (await render.change_status(plan, [answer], 30)).state == "live"
    else:
        assert answer == "unknown"


async def test_a_rate_limited_write_waits_and_is_checked_again(render):
    plan, journal, began = await render.prepare(Deploy(revision=V2)), Journal(), render.clock.now()
    render.server.mishaps.append(429)
    await apply(render, plan, journal)
    assert (len(journal.intents), len(render.server.writes)) == (2, 1)
    assert render.clock.now() - began == timedelta(seconds=1)


async def test_a_long_retry_after_is_honoured_without_waiting(render):
    render.server.limited_until = render.clock.now() + timedelta(seconds=45)
    for _ in range(3):
        with pytest.raises(Unreachable, match="Try again in 45 s"):
            await render.after(0)
    assert len(render.server.calls) == 1
    assert (await render.after(45)).settled


async def test_the_eleventh_deploy_in_a_minute_is_not_sent(render):
    for number in range(10):
        await apply(render, await render.prepare(Deploy(revision=(V2, V3)[number % 2])))
    with pytest.raises(Unreachable, match="rate limit"):
        await apply(render, await render.prepare(Deploy(revision=V2)))
    assert len(render.server.writes) == 10


async def test_watching_many_services_takes_a_fifth_of_the_reads(render):
    targets = [target(render.server.add(f"srv-{number}").id) for number in range(45)]
    async with aclosing(render.backend.watch(targets)) as events:
        assert [(await anext(events)).target for _ in targets] == targets
    times = [at for at, _, _ in render.server.calls]
    assert max(sum(start <= at < start + MINUTE for at in times) for start in times) == 80


async def test_bex_tokens_are_renewed_when_they_expire_or_are_revoked(bex):
    for seconds in (0, 60, 900):
        assert (await bex.after(seconds)).settled
    assert len(bex.server.tokens) == 2
    plan = await bex.prepare(Scale(replicas=3))
    bex.server.tokens.clear()
    await apply(bex, plan)
    assert {CLIENT_SECRET, *bex.server.tokens} <= set(bex.secrets) and bex.service.replicas == 3


@pytest.mark.parametrize(("value", "words"), [("", "is not set"), ("wrong", "401"), ("a\nb", "characters")])
async def test_doctor_names_a_bad_key(render, value, words):
    render.server.environ["RENDER_API_KEY"] = value
    [finding] = await render.backend.check([target()])
    assert not finding.ok and words in finding.detail and "RENDER_API_KEY" in finding.detail + finding.fix


async def test_doctor_names_a_bad_id_and_absent_metrics(render):
    render.server.metrics_down = True
    service, metrics, missing = await render.backend.check([target(), target("srv-2")])
    assert (service.ok, metrics.ok, missing.fix) == (True, False, "Check `service_id` in the config.")
    assert KEY in render.secrets


def test_a_self_hosted_bex_never_signs_in_at_the_hosted_one():
    with pytest.raises(ValidationError, match="token_url"):
        BEX.settings(url="https://bex.example/v1")


async def test_the_error_rate_leaves_out_what_the_old_deploy_served(render):
    await moved_on(render)  # live for 10 s
    now, names = render.clock.now(), [each.name for each in (await render.after(0)).live.instances]
    render.service.requests += [(now, 500, 90), (now, 200, 10)]
    assert await render.metrics.traffic(names, MINUTE) is None
    later = now + timedelta(seconds=30)
    render.service.requests += [(later, 503, 1), (later, 404, 9), (later, 200, 90)]
    await render.after(30)
    assert (await render.metrics.traffic(names, MINUTE)).rate == 0.01
    assert (await render.metrics.traffic(None, MINUTE)).errors == 91
    assert await render.metrics.error_rates(now - MINUTE, later) == [(now, 0.9), (later, 0.01)]


async def test_older_bex_is_read_and_its_bare_totals_are_no_data(bex):
    bex.server.old_bex = True
    service = bex.server.add("srv-1", f"{bex.server.image}:v1")
    service.requests.append((bex.clock.now(), 500, 50))
    seen = await bex.after(0)
    assert (seen.settled, seen.live.version.revision, seen.live.version.release) == (True, "v1", None)
    assert await bex.metrics.traffic(None, MINUTE) is None
    plan = await bex.prepare(Restart())
    assert (await bex.change_status(plan, await apply(bex, plan), 5)).state == "live"


@pytest.mark.parametrize(("count", "kept", "cut"), [(250, 250, False), (1500, 991, True)])
async def test_logs_are_paged_once_each_up_to_a_limit(render, count, kept, cut):
    now = render.clock.now()
    render.service.logs = [
        (now - timedelta(milliseconds=count - n), "a", "app", f"line {n}") for n in range(count)
    ]
    snapshot = await render.logs.read(MINUTE, 10**6)
    [stream] = snapshot.streams
    assert list(stream.lines) == [f"line {n}" for n in range(count - kept, count)]
    assert (stream.cut, bool(snapshot.notes)) == (cut, cut)


async def test_a_suspended_service_is_shown_and_not_changed(render):
    render.service.suspended = True
    assert (await render.after(0)).trouble.kind == "paused"
    with pytest.raises(Refused, match="suspended"):
        await render.prepare(Deploy(revision=V2))
