"""Groups, env and config on workloads that Git owns. The sync is a stand-in."""

import re

import pytest

from benchmarks.drills.releases import seen_by_pods
from tests.backends.git.estate import text_of
from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import eventually

WORKLOADS = {"checkout": "checkout", "worker": "worker", "invoices": "cronjob/invoices"}


async def test_a_group_goes_out_in_one_commit_and_back_in_one(cluster, tmp_path):
    files = {
        "apps.yaml": text_of(cluster.manifest("checkout"), cluster.manifest("worker")),
        "jobs.yaml": text_of(cluster.cron_job("invoices")),
    }
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster),
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ = remote.environ
        services = {
            name: {
                "workload": workload,
                "git": {**remote.source, "path": "jobs.yaml" if "/" in workload else "apps.yaml"},
            }
            for name, workload in WORKLOADS.items()
        }
        await world.start(services=services, groups={"orders": {"services": list(WORKLOADS)}})
        for name in ("checkout", "worker"):
            await world.recorded("v1", "stable", service=name)
        before = len(await remote.subjects())
        for commits, (words, tag) in enumerate(
            (("deploy orders v2 to production", "v2"), ("rollback orders", "v1")), 1
        ):
            assert "3 of 3 done" in (await world.change(words)).text
            assert [await cluster.tag_of(each) for each in WORKLOADS.values()] == [tag] * 3
            assert len(await remote.subjects()) == before + commits

        await world.change("scale checkout and worker to 2 for 1h")
        locked = await world.ask("lock worker for 5h")
        world.skip(minutes=61)
        await world.hears("1 of 1 pod ready", after=locked)
        assert [await cluster.replicas_of(each) for each in ("checkout", "worker")] == [1, 2]


async def test_env_and_config_that_git_made_are_undone_by_commits(cluster, tmp_path):
    def apps(tag="v1", **env):
        container = {"envFrom": [{"configMapRef": {"name": "app"}}]}
        return text_of(cluster.manifest("checkout", tag, env={"KEPT": "1"} | env, container=container))

    def config(mode):
        return text_of(cluster.config_map("app", MODE=mode, OTHER="same"))

    async def commit(**files):
        await remote.commit({f"{name}.yaml": text for name, text in files.items()})
        await sync.now()
        await cluster.ready("checkout")
        await world.ask("history")

    async def undo(words, files):
        card = await world.card(words)
        named = re.search(r"Commits (.*?) to ", card.text)[1].split(", ")
        assert sorted(named) == files and "hunter2" not in card.text
        assert "succeeded after" in (await world.approve(card)).text

    files = {
        "apps.yaml": apps(),
        "config.yaml": config("safe"),
        "kustomization.yaml": "resources: [apps.yaml, config.yaml]",
    }
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster) as sync,
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ = remote.environ
        await world.start(
            services={"checkout": {"git": {**remote.source, "path": "apps.yaml", "pin_digest": False}}}
        )
        await world.recorded("v1", "stable")

        await commit(apps=apps(DEBUG="hunter2"))
        await commit(apps=apps("v2", DEBUG="hunter2"))
        await world.recorded("v2", "stable")
        await undo("rollback checkout to last-env-change", ["apps.yaml"])
        assert await remote.read("apps.yaml") == apps("v2")

        await commit(config=config("hunter2"))
        await cluster.kubectl("rollout", "restart", "deployment/checkout")
        await cluster.ready("checkout")
        await undo("undo checkout", ["config.yaml"])
        assert await remote.read("config.yaml") == config("safe")
        assert await seen_by_pods(cluster, "checkout", "MODE") == "safe"

        await commit(apps=apps("v3", DEBUG="hunter2"), config=config("hunter2"))
        await world.recorded("v3", "stable")
        before = len(await remote.subjects())
        await undo("rollback checkout", ["apps.yaml", "config.yaml"])
        assert [await remote.read(each) for each in ("apps.yaml", "config.yaml")] == [
            apps("v2"),
            config("safe"),
        ]
        assert len(await remote.subjects()) == before + 1

        await cluster.kubectl("set", "env", "deployment/checkout", "BY_HAND=1")
        assert "by a commit, since Git does not have" in (await world.ask("undo checkout")).text


async def test_an_edit_whose_pods_never_start_is_not_taken_for_another_release(cluster, tmp_path):
    def apps(**more):
        return text_of(cluster.manifest("checkout", **more))

    files = {"apps.yaml": apps()}
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster) as sync,
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ = remote.environ
        await world.start(services={"checkout": {"git": {**remote.source, "path": "apps.yaml"}}})
        await world.recorded("v1", "stable")

        # No node has so much memory, so no pod of the edit ever shows which digest it runs.
        await remote.commit({"apps.yaml": apps(container={"resources": {"limits": {"memory": "900Gi"}}})})
        await sync.now()
        assert "succeeded after" in (await world.approve(await world.card("undo checkout"))).text
        assert await remote.read("apps.yaml") == apps()

        await cluster.kubectl("set", "resources", "deployment/checkout", "--requests=cpu=900")
        for words in ("undo checkout", "rollback checkout"):
            assert "put back resources.requests.cpu by a commit" in (await world.ask(words)).text


@pytest.fixture
async def sharing(cluster, tmp_path):
    """checkout and web, the group shop, read POOL=5 from one ConfigMap in Git."""
    names, container = ("checkout", "web"), {"envFrom": [{"configMapRef": {"name": "app"}}]}
    files = {
        "apps.yaml": text_of(*(cluster.manifest(name, container=container) for name in names)),
        "config.yaml": text_of(cluster.config_map("app", POOL="5")),
        "kustomization.yaml": "resources: [apps.yaml, config.yaml]",
    }
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster) as sync,
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ = remote.environ
        service = {"git": {**remote.source, "path": "apps.yaml"}, "settings": {"POOL": {"min": 1, "max": 50}}}
        await world.start(services=dict.fromkeys(names, service), groups={"shop": {"services": list(names)}})
        for name in names:
            await world.recorded("v1", "stable", service=name)
        yield world, remote, sync


async def pools(cluster):
    return [await seen_by_pods(cluster, name, "POOL") for name in ("checkout", "web")]


async def committed(world, remote, value):
    async def look():
        return f"POOL: '{value}'" in await remote.read("config.yaml")

    await eventually(look)
    return await world.ask("scheduled")


async def test_every_reader_in_a_group_restarts_after_the_sync_and_keeps_its_timer(sharing, cluster):
    world, remote, sync = sharing
    sync.paused = True
    card = await world.card("set shop POOL=9 for 1h")
    await world.slack.click("bob", card, "approve")
    await committed(world, remote, 9)
    sync.paused = False
    assert "2 of 2 done" in (await world.hears("of 2 done", after=card)).text
    assert await pools(cluster) == ["9", "9"]

    await world.change("set web POOL=12 for 2h")
    assert "succeeded after" in (await world.change("undo web")).text
    timers = (await world.ask("scheduled")).text
    assert "2 pending" in timers and timers.count("POOL=9 → POOL=5") == 2


async def test_a_put_back_that_arrives_after_its_verdict_is_listed_and_then_restarts(sharing, cluster):
    world, remote, sync = sharing
    await world.change("set shop POOL=9 for 1h")
    sync.paused = True
    await world.reconfigure(verify={"timeout": "4s"})
    world.skip(minutes=61)
    asked = await committed(world, remote, 5)
    await world.hears("The commit has not reached", after=asked)
    assert "going back to POOL=5 was written" in (await world.ask("handover")).text

    await world.reconfigure(verify={"timeout": "90s"})
    sync.paused = False
    await world.hears("has arrived", after=asked)
    for name in ("checkout", "web"):
        await world.hears(f"Restart of {name} in production succeeded", after=asked)
    assert await pools(cluster) == ["5", "5"]
    assert "Nothing is in force or waiting" in (await world.ask("handover")).text
    assert "as its time was up" in (await world.ask("history")).text
    assert "overtaken" not in await world.events()


@pytest.mark.parametrize("colleague", [False, True])
async def test_a_setting_that_arrives_after_its_verdict_is_ours_only_with_our_value(sharing, colleague):
    world, remote, sync = sharing
    sync.paused = True
    await world.reconfigure(verify={"timeout": "4s"})
    await world.slack.click("bob", await world.card("set checkout POOL=9"), "approve")
    asked = await committed(world, remote, 9)
    await world.hears("The commit has not reached", after=asked)
    if colleague:
        await remote.commit({"config.yaml": (await remote.read("config.yaml")).replace("'9'", "'7'")})
    await sync.now()
    if not colleague:
        await world.hears("has arrived", after=asked, button="restart")
    change = re.search("POOL of ConfigMap app changed.*", (await world.ask("history checkout")).text)
    assert change and ("by @alice" in change[0]) != colleague
