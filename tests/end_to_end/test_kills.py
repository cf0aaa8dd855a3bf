"""Real `handrail serve` processes are killed, frozen, and cut off from Slack and their database."""

import asyncio
import sqlite3
from contextlib import closing

import httpx
import pytest

from benchmarks.chaos.checker import verdict_in
from benchmarks.chaos.crowd import card_of
from benchmarks.chaos.platform import ServedPlatform
from benchmarks.chaos.processes import Process
from benchmarks.chaos.proxy import Proxy
from bot.app.probes import ANSWER_LASTS
from bot.sandbox import Sandbox
from tests.lab.cluster import eventually
from tests.world import merged

PATIENCE = 60
pytestmark = pytest.mark.server


class Site:
    def __init__(self, folder, slack):
        self.folder, self.slack, self.processes = folder, slack, []
        self.config = {
            "listen": "127.0.0.1:0",
            "models": {"embedded": {"enabled": False}},
            "environments": {"production": {"approvers": ["S0ONCALL00"]}},
            "defaults": {"replicas": {"max": 10}, "verify": {"hold": "500ms", "timeout": "90s"}},
            "services": {"web": {}},
        }

    def configure(self, **changes):
        self.config = merged(self.config, changes)

    def launch(self, **environ):
        module = (
            "benchmarks.chaos.replica" if self.config["backends"]["main"]["kind"] == "remote" else "bot.cli"
        )
        name = f"process-{len(self.processes)}"
        self.processes.append(
            Process(self.folder, name, self.config, self.slack.environment | environ, module)
        )
        return self.processes[-1]

    async def start(self):
        return await self.launch().listening()

    async def card(self, words):
        asked = await self.slack.say("alice", "#ops", f"@Handrail {words}")
        card = await self.slack.wait_for(thread=asked, timeout=PATIENCE)
        assert card_of(card), card.text
        return card

    async def approved(self, words):
        card = await self.card(words)
        await self.slack.click("bob", card, "approve")
        return card

    async def ending(self, card):
        verdict = await self.slack.wait_for(lambda each: verdict_in(each.text), thread=card, timeout=PATIENCE)
        return verdict_in(verdict.text)[1]

    def events(self, card):
        with closing(sqlite3.connect(self.folder / "handrail.db")) as database:
            rows = database.execute(
                "SELECT event FROM audit WHERE operation = ? ORDER BY seq", [card_of(card)]
            )
            return [event for (event,) in rows]

    def verdicts(self, card):
        return [each for each in self.slack.replies(card) if verdict_in(each.text)]


@pytest.fixture
async def site(tmp_path):
    async with Sandbox(rate_limits=False, ack_timeout=10, resend_after=(0, 1, 2, 4)) as slack:
        site = Site(tmp_path, slack)
        yield site
        for process in site.processes:
            process.kill()
            print(process.name, process.output)
        assert not slack.violations


@pytest.fixture
async def proxy(site, cluster):
    await cluster.create("web")
    async with Proxy(cluster, site.folder) as proxy:
        site.configure(
            backends={"main": {"kind": "kubernetes", "kubeconfig": str(proxy.kubeconfig)}},
            defaults={"namespace": cluster.namespace},
        )
        yield proxy


@pytest.fixture
async def platform(site):
    async with ServedPlatform(0, lossy=False) as platform:
        site.configure(backends={"main": {"kind": "remote", "url": platform.url, "replica": "only"}})
        yield platform


async def readiness(process):
    async with httpx.AsyncClient(trust_env=False, timeout=PATIENCE) as http:
        answer = await http.get(f"{process.url}/readyz")
    return answer.status_code, answer.json()


async def test_one_deploy_is_killed_before_its_write_after_it_and_while_verifying(site, proxy, cluster):
    site.configure(defaults={"verify": {"hold": "3s"}})
    generation, process = (await cluster.get("deployment/web"))["metadata"]["generation"], await site.start()
    before = proxy.hold_next_write()
    card = await site.approved("deploy web v2 to production")
    await eventually(before.reached.is_set)
    process.kill()
    assert await cluster.tag_of("web") == "v1"

    after, process = proxy.hold_next_write(answer_only=True), site.launch()
    await eventually(after.reached.is_set)
    process.kill()
    assert await cluster.tag_of("web") == "v2"

    process = site.launch()
    await site.slack.wait_for("Checking that they stay so", timeout=PATIENCE)
    process.kill()
    assert site.events(card)[-1] == "started"

    site.launch()
    assert await site.ending(card) == "succeeded"
    before.released.set()
    assert await eventually(lambda: before.status) == 409
    assert len(proxy.accepted) == 1 and len(site.verdicts(card)) == 1
    assert (await cluster.get("deployment/web"))["metadata"]["generation"] == generation + 1
    assert site.events(card) == ["requested", "previewed", "approved", "started", "succeeded"]


async def test_a_replica_killed_in_the_middle_of_a_group_is_taken_over(site, proxy, cluster, postgres):
    await cluster.create("worker")
    await cluster.apply(cluster.cron_job("invoices"))
    workloads = ("deployment/worker", "deployment/web", "cronjob/invoices")
    site.configure(
        database=postgres.new_database(),
        services={"worker": {}, "invoices": {"workload": workloads[2]}},
        groups={"orders": {"services": ["worker", "web", "invoices"]}},
        defaults={"verify": {"hold": "3s"}},
    )
    first = await site.start()
    card = await site.approved("deploy orders v2 to production")
    await eventually(lambda: proxy.accepted)
    await site.slack.wait_for("Checking that they stay so", timeout=PATIENCE)
    second = proxy.hold_next_write(answer_only=True)
    await eventually(second.reached.is_set)
    first.kill()
    assert [await cluster.tag_of(each) for each in workloads] == ["v2", "v2", "v1"]

    site.launch()
    await site.slack.wait_for("3 of 3 done", thread=card, timeout=PATIENCE)
    assert [await cluster.tag_of(each) for each in workloads] == ["v2"] * 3
    assert [(await cluster.get(each))["metadata"]["generation"] for each in workloads] == [2] * 3
    assert len(proxy.accepted) == len(site.verdicts(card)) == 3


async def test_a_frozen_replicas_write_cannot_land_after_a_takeover(site, proxy, cluster, postgres):
    site.configure(database=postgres.new_database())
    sleeper, held = await site.start(), proxy.hold_next_write()
    card = await site.approved("scale web to 2")
    await eventually(held.reached.is_set)
    sleeper.freeze()

    # Its successor's write is held too, so that nothing but the fence stands in the late one's way.
    second, _ = proxy.hold_next_write(), site.launch()
    await eventually(second.reached.is_set)
    held.released.set()
    assert await eventually(lambda: held.status) == 409
    sleeper.thaw()
    await eventually(lambda: "Lost the lease on a row of operations" in sleeper.output)
    assert await cluster.replicas_of("web") == 1

    second.released.set()
    assert await site.ending(card) == "succeeded"
    assert len(proxy.accepted) == 1 and await cluster.replicas_of("web") == 2


async def test_an_approval_that_grew_too_old_during_a_crash_does_not_run(site, platform):
    site.configure(defaults={"approval_expiry": "4s"})
    process, late = await site.start(), asyncio.Event()
    platform.ambush = lambda _: (process.kill(), (late.wait(), None))[1]
    card = await site.approved("restart web")
    await eventually(lambda: not process.alive)
    await asyncio.sleep(4)

    site.launch()
    assert await site.ending(card) == "expired"
    late.set()
    await eventually(lambda: platform.counts["late writes refused by the fence"])
    assert not platform.ledger


async def test_sigterm_hands_a_rollout_to_a_process_that_starts_while_slack_is_down(site, platform):
    site.configure(defaults={"verify": {"hold": "5s"}})
    process = await site.start()
    second = site.launch()
    assert await second.exit_code() == 2 and "Another Handrail process is using" in second.output
    assert "Traceback" not in second.output

    card = await site.approved("deploy web v2 to production")
    await eventually(lambda: platform.ledger, every=0.02)
    last = await site.slack.say("alice", "#ops", "@Handrail status web")
    await site.slack.delivered()
    process.terminate()
    assert await process.exit_code() == 0
    assert site.slack.replies(last) and "Traceback" not in process.output

    await site.slack.go_down()
    process = await site.start()
    await eventually(lambda: "succeeded" in site.events(card))
    assert await readiness(process) == (503, {"slack": "the socket is not connected", "database": "ok"})
    await site.slack.come_back()
    assert await site.ending(card) == "succeeded"
    await site.slack.connected(timeout=PATIENCE)
    assert len(platform.ledger) == len(site.verdicts(card)) == 1


async def test_with_the_database_down_nothing_changes_people_are_told_and_it_recovers(
    site, platform, postgres
):
    site.configure(database=postgres.new_database())
    process = await site.start()
    card = await site.card("restart web")
    await asyncio.to_thread(postgres.stop)
    try:
        await site.slack.click("bob", card, "approve")
        await site.slack.wait_for("nothing was changed", to="bob")
        asked = await site.slack.say("alice", "#ops", "@Handrail scale web to 4")
        await site.slack.wait_for("My database is not answering", thread=asked)
        assert await readiness(process) == (503, {"slack": "ok", "database": "not answering"})
    finally:
        await asyncio.to_thread(postgres.start)
    await asyncio.sleep(ANSWER_LASTS)
    assert (await readiness(process))[0] == 200
    assert not platform.ledger and len(site.slack.replies(asked)) == 1

    await site.slack.click("bob", card, "approve")
    assert await site.ending(card) == "succeeded"
    assert len(platform.ledger) == 1


async def test_a_wrong_token_stops_start_up_with_its_cause(site, platform):
    wrong = "xoxb-" + "not-the-token"
    process = site.launch(SLACK_BOT_TOKEN=wrong)
    assert await process.exit_code() == 2
    assert "Slack rejected SLACK_BOT_TOKEN (invalid_auth)" in process.output
    assert wrong not in process.output and "Traceback" not in process.output
