"""Git and the cluster disagree, since nothing syncs here. Git's value is the one that counts."""

import pytest

from backends.contract import Allowed, Deploy, Resize, Restore, SetValue, Stale, Suspend, Undo
from backends.testing import apply
from tests.backends.git.estate import said, text_of
from tests.backends.git.sync import Sync
from tests.backends.kubernetes.rig import NO_NODE

PATH = "apps.yaml"


def pool(value):
    return SetValue(name="POOL", value=value, allowed=Allowed(bounds=(1, 50)))


def variable(estate, value):
    return [estate.workload("shop", env={"POOL": value})]


def key(estate, value):
    reads = {"envFrom": [{"configMapRef": {"name": "app"}}]}
    return [estate.cluster.config_map("app", POOL=value), estate.workload("shop", container=reads)]


def size(estate, value):
    sizes = {side: {"memory": f"{value}Mi"} for side in ("limits", "requests")}
    return [estate.workload("shop", container={"resources": sizes})]


async def committed(binding, change):
    """Later steps would wait for a sync."""
    plan = await binding.prepare(change)
    await apply(binding, plan.model_copy(update={"steps": plan.steps[:1]}))
    return plan


@pytest.mark.parametrize(
    ("objects", "change", "words", "command"),
    [
        (variable, pool, "POOL={}", "set shop POOL=20"),
        (key, pool, "POOL={}", "set shop POOL=20"),
        (size, lambda value: Resize(memory=f"{value}Mi"), "memory {}Mi", "resize shop memory 20Mi"),
    ],
    ids=["variable", "key", "size"],
)
async def test_a_fix_and_its_put_back_go_by_git(estate, objects, change, words, command):
    async def in_git():
        return (await estate.remote.read(PATH)).replace('"', "'")

    def text(value):
        return text_of(*objects(estate, value))

    await estate.start({PATH: text("20")}, *objects(estate, "20"))
    shop = estate.bind(PATH)
    assert not (await shop.prepare(change("20"))).steps

    timed = await committed(shop, change("40"))
    assert "Git has" not in said(timed) and f"`{command} in production`" in str((timed.goal, timed.steps))
    again = await shop.prepare(change("20"))
    assert (again.before, again.after) == (words.format(40), words.format(20)) and again.steps
    assert {each.address for each in again.differences} == {each.address for each in timed.differences}
    await committed(shop, Undo(record=timed.undo))
    assert await in_git() == text("20")

    await estate.remote.commit({PATH: text("30")})
    with pytest.raises(Stale, match=r"Git has \D+30.*, not \D+40"):
        await shop.prepare(Undo(record=timed.undo))
    timed = await committed(shop, change("40"))
    assert f"{words.format(30)}, while the cluster has" in said(timed) and timed.undone == words.format(30)
    await committed(shop, Undo(record=timed.undo))
    assert await in_git() == text("30")


async def test_a_suspension_that_never_arrived_is_taken_back(estate):
    job = estate.cluster.cron_job("shop")
    job["spec"]["jobTemplate"]["spec"]["template"]["spec"] |= NO_NODE
    await estate.start({PATH: text_of(job)}, job)
    shop = estate.backend.bind(estate.target(PATH, workload="cronjob/shop"))
    assert not (await shop.prepare(Suspend(suspended=False))).steps
    timed = await committed(shop, Suspend())
    assert "`resume shop in production`" in timed.steps[1].payload["way_back"]
    assert "Git has suspended" in said(await shop.prepare(Suspend(suspended=False)))
    await committed(shop, Undo(record=timed.undo))
    assert "suspend: false" in await estate.remote.read(PATH)


async def test_a_generated_config_map_that_never_arrived_is_taken_back(estate):
    def kustomization(value):
        return f"resources: [{PATH}]\nconfigMapGenerator:\n- name: app\n  literals: [POOL={value}]\n"

    files = {PATH: text_of(key(estate, "")[1]), "kustomization.yaml": kustomization(20)}
    await estate.start(files)
    await Sync(estate.remote, estate.cluster).now()
    shop = estate.bind("kustomization.yaml")
    timed = await committed(shop, pool("40"))
    await committed(shop, Undo(record=timed.undo))
    assert await estate.remote.read("kustomization.yaml") == kustomization(20)

    await estate.remote.commit({"kustomization.yaml": kustomization(30)})
    assert (await shop.prepare(pool("40"))).goal["fields"] == timed.goal["fields"]


async def test_an_undo_and_a_deploy_name_what_they_replace_in_git(estate):
    await estate.start({PATH: text_of(*variable(estate, "5"))}, *variable(estate, "5"))
    shop = estate.bind(PATH)
    first = (await shop.observer.observe()).live.version
    await estate.remote.commit({PATH: text_of(*variable(estate, "11"))})
    await estate.cluster.apply(*variable(estate, "11"))
    second = (await shop.observer.observe()).live.version
    undo = Restore(version=first, keep_edits_since=second, only="env")
    assert "Git has" not in said(await shop.prepare(undo)) + said(await shop.prepare(Deploy(revision="v2")))

    await estate.remote.commit({PATH: text_of(estate.workload("shop", "v3", env={"POOL": "31"}))})
    assert "Git has one value of env POOL, while the cluster has another" in said(await shop.prepare(undo))
    assert "Git has v3, while the cluster has v1" in said(await shop.prepare(Deploy(revision="v2")))


async def test_an_undo_of_a_size_goes_back_past_a_later_commit_to_the_size_on_its_card(estate):
    await estate.start({PATH: text_of(*size(estate, 32))}, *size(estate, 32))
    shop = estate.bind(PATH)
    first = (await shop.observer.observe()).live.version
    await estate.cluster.apply(*size(estate, 64))
    for value in (64, 256):
        await estate.remote.commit({PATH: text_of(*size(estate, value))})
    second = (await shop.observer.observe()).live.version
    plan = await committed(shop, Restore(version=first, keep_edits_since=second, only="resources"))
    assert "Git has one value of resources." in said(plan)
    assert await estate.remote.read(PATH) == text_of(*size(estate, 32))
