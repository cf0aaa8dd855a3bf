"""Real git, with the simulated platform as the cluster. Changes are scales, which ask no registry."""

import asyncio
import socket
from types import SimpleNamespace

import pytest

from backends import kubernetes
from backends.contract import (
    BackendKind,
    Host,
    Owned,
    Refused,
    Restart,
    Scale,
    Stale,
    Target,
    Unclear,
    Undo,
    Unreachable,
)
from backends.demo import DemoPlatform
from backends.git import with_git
from backends.testing import Journal, apply
from bot.app.registry import built_in
from bot.config.loading import parse
from tests.backends.git.remote import TOKEN, Remote
from tests.backends.git.simulated import SimulatedCluster
from tests.backends.virtual_time import VirtualClock

SERVICES = ("shop", "cart", "auth", "mail")
TEXT = "# Ours\r\nimage: {tag: v1}\r\nreplicaCount:   3 # by hand\r\npassword: not-for-the-card"
PATH = "shop/values.yaml"


@pytest.fixture
async def world(tmp_path):
    clock, platform = VirtualClock(), DemoPlatform(startup=0)
    kind = with_git(
        BackendKind(
            kubernetes.KIND.settings, kubernetes.KIND.placement, lambda *_: SimulatedCluster(platform)
        )
    )
    async with Remote(tmp_path, {f"{name}/values.yaml": TEXT for name in SERVICES}) as remote:
        backend = kind.open(kind.settings(), Host(clock, remote.environ, tmp_path, lambda secret: None))

        def target(service="shop", emergency_pause=False, **git):
            source = {**remote.source, "path": "$service/values.yaml", **git}
            return Target(service, "production", kind.placement(git=source, emergency_pause=emergency_pause))

        shop = backend.bind(target())

        async def change_status(plan, receipts):
            await clock.sleep(5)
            return await shop.writer.change_status(plan.goal, receipts, platform.observe("shop"))

        yield SimpleNamespace(
            remote=remote,
            platform=platform,
            backend=backend,
            target=target,
            shop=shop,
            change_status=change_status,
        )
        await backend.close()


async def test_the_commit_is_what_was_shown_and_names_everyone(world):
    plan, journal = await world.shop.prepare(Scale(replicas=5)), Journal()
    assert plan.diff.splitlines()[2:] == [
        "@@ line 3 @@",
        "-replicaCount:   3",
        "+replicaCount:   5",
    ]
    [receipt] = await apply(world.shop, plan, journal)
    assert await world.remote.read(PATH) == TEXT.replace("3", "5")
    assert await world.remote.git("show", "--name-only", "--format=%an%n%B", "main") == (
        "Handrail\nScale shop to 5 in production\n\nRequested-by: alice (U0ALICE000)\n"
        f"Approved-by: bob (U0BOB00000)\nHandrail-Operation: {journal.operation}\n\n\n{PATH}\n"
    )
    waiting = await world.change_status(plan, [receipt])
    assert (waiting.state, waiting.detail) == (
        "pending",
        f"Committed as {receipt['commit'][:7]}, but nothing synced it.",
    )
    await world.remote.commit({PATH: TEXT.replace("3", "5") + "\r\nmore: 1"})
    assert (await world.change_status(plan, [receipt])).state == "pending"
    await world.remote.commit({PATH: TEXT.replace("3", "9")})
    assert (await world.change_status(plan, [receipt])).state == "superseded"
    assert not world.platform.writes


@pytest.mark.parametrize(
    ("touched", "text", "then"),
    [
        ("README.md", "more", TEXT.replace("3", "5")),
        (PATH, TEXT.replace("v1", "v2"), TEXT.replace("v1", "v2").replace("3", "5")),
        (PATH, TEXT.replace("3", "4"), None),
        (PATH, TEXT.replace("3", "5"), None),
    ],
    ids=["another file", "another line", "our line", "our value"],
)
async def test_a_branch_that_moves_mid_write_is_retried_only_if_our_lines_are_untouched(
    world, touched, text, then
):
    async def colleague(tries):
        if tries == 1:
            await world.remote.commit({touched: text})

    plan, journal = await world.shop.prepare(Scale(replicas=5)), Journal(colleague)
    if then:
        await apply(world.shop, plan, journal)
    else:
        with pytest.raises(Stale, match="has changed on main"):
            await apply(world.shop, plan, journal)
    assert await world.remote.read(PATH) == (then or text)
    ours = ["Scale shop to 5 in production"] * bool(then)
    assert await world.remote.subjects() == [*ours, "By a colleague", "By a colleague"]


async def test_only_a_scale_up_outlasts_a_release_and_only_from_the_same_count(world):
    up, down = [await world.shop.prepare(Scale(replicas=count)) for count in (5, 2)]
    world.platform.deploy("shop", revision="v2")
    with pytest.raises(Stale, match="has changed in the cluster"):
        await apply(world.shop, down)
    world.platform.scale("shop", replicas=9)
    with pytest.raises(Stale, match="has changed in the cluster"):
        await apply(world.shop, up)
    world.platform.scale("shop", replicas=3)
    await apply(world.shop, up)
    assert await world.remote.read(PATH) == TEXT.replace("3", "5")


async def test_a_count_that_was_not_synced_is_named_and_is_the_one_put_back(world):
    await world.remote.commit({PATH: TEXT.replace("3", "7")})
    plan = await world.shop.prepare(Scale(replicas=5))
    assert "Git has 7 replicas, while the cluster has 3 replicas" in " ".join(plan.warnings)
    await apply(world.shop, plan)
    await apply(world.shop, await world.shop.prepare(Undo(record=plan.undo)))
    assert await world.remote.read(PATH) == TEXT.replace("3", "7")
    with pytest.raises(Stale, match="does not have 5 replicas on main"):
        await world.shop.prepare(Undo(record=plan.undo))


async def test_several_services_commit_at_once(world):
    bindings = [world.backend.bind(world.target(name)) for name in SERVICES]
    plans = await asyncio.gather(*(binding.prepare(Scale(replicas=5)) for binding in bindings))
    await asyncio.gather(*map(apply, bindings, plans))
    assert [await world.remote.read(f"{name}/values.yaml") for name in SERVICES] == [
        TEXT.replace("3", "5")
    ] * 4


@pytest.mark.parametrize("mishap", ["lose", "drop"])
async def test_a_push_whose_answer_is_lost_lands_once(world, mishap):
    plan, journal = await world.shop.prepare(Scale(replicas=5)), Journal()
    world.remote.mishaps.append(mishap)
    with pytest.raises(Unclear):
        await apply(world.shop, plan, journal)
    if mishap == "lose":
        await world.remote.commit({"README.md": "later"})
    answer = await world.shop.writer.landed(plan.steps[0], journal.operation, journal.intents[-1])
    assert answer == ({"commit": journal.intents[-1]["commit"]} if mishap == "lose" else "no")
    if answer == "no":
        await apply(world.shop, plan, journal)
    assert (await world.remote.subjects()).count("Scale shop to 5 in production") == 1


async def test_a_protected_branch_gets_a_pull_request_that_is_followed(world):
    world.remote.protect()
    plan, journal = await world.shop.prepare(Scale(replicas=5)), Journal()
    assert "Nothing changes until it is merged" in plan.notes[0]
    assert [await world.shop.writer.landed(step, journal.operation, {}) for step in plan.steps] == [
        "no",
        "no",
    ]
    receipts = await apply(world.shop, plan, journal)
    assert [await world.shop.writer.landed(step, journal.operation, {}) for step in plan.steps] == receipts
    assert (await apply(world.shop, plan, journal))[1] == receipts[1]  # a repeat makes no second one
    [pull] = world.remote.pulls
    assert "Approved-by: bob" in pull["body"] and await world.remote.read(PATH) == TEXT

    waiting = await world.change_status(plan, receipts)
    assert (waiting.state, waiting.link) == ("pending", pull["html_url"]) and "is open" in waiting.detail
    await world.remote.merge(1)
    merged = f"Pull request #1 was merged as {pull['merge_commit_sha'][:7]}"
    assert (await world.change_status(plan, receipts)).detail == f"{merged}, but nothing synced it."
    world.platform.scale("shop", replicas=5)
    assert (await world.change_status(plan, receipts)).state == "live"


async def test_a_closed_pull_request_fails(world):
    shop = world.backend.bind(world.target(pull_request=True))
    plan = await shop.prepare(Scale(replicas=5))
    receipts = await apply(shop, plan)
    world.remote.pulls[0]["state"] = "closed"
    assert (await world.change_status(plan, receipts)).state == "failed"


async def test_a_refused_push_gives_the_reason_and_the_remedy(world):
    world.remote.protect()
    shop = world.backend.bind(world.target(pull_request=False))
    with pytest.raises(Refused, match=r"GH006.*git\.pull_request: true"):
        await apply(shop, await shop.prepare(Scale(replicas=5)))


async def test_a_hook_that_rejects_the_push_is_not_called_protection(world):
    world.remote.reject("every commit needs a ticket")
    with pytest.raises(Refused, match=r"needs a ticket.*A hook there"):
        await apply(world.shop, await world.shop.prepare(Scale(replicas=5)))
    assert await world.remote.subjects() == ["By a colleague"]


async def test_a_refused_pull_request_leaves_no_branch(world):
    world.remote.protect()
    world.remote.refuses_pulls = True
    with pytest.raises(Refused, match="may write contents and pull requests"):
        await apply(world.shop, await world.shop.prepare(Scale(replicas=5)))
    assert (await world.remote.git("branch", "--format=%(refname:short)")).split() == ["main"]


async def test_a_race_that_is_lost_every_time_writes_nothing(world):
    async def colleague(tries):
        await world.remote.commit({"README.md": str(tries)})

    with pytest.raises(Unreachable, match=r"moved on each of 8 tries. Try again"):
        await apply(world.shop, await world.shop.prepare(Scale(replicas=5)), Journal(colleague))
    assert set(await world.remote.subjects()) == {"By a colleague"}


async def test_an_unreachable_remote_gives_the_cause(world):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        shop = world.backend.bind(
            world.target(url=f"http://127.0.0.1:{closed.getsockname()[1]}/acme/ops.git")
        )
        with pytest.raises(Unreachable, match=r"could not reach acme/ops.*connect.*Check `git.url`"):
            await shop.prepare(Scale(replicas=5))


@pytest.mark.parametrize(
    ("rules", "steps"), [(["deletion", "non_fast_forward"], 1), (["deletion", "pull_request"], 2)]
)
async def test_a_ruleset_gets_a_pull_request_only_if_it_stops_a_push(world, rules, steps):
    world.remote.rules = rules
    assert len((await world.shop.prepare(Scale(replicas=5))).steps) == steps


async def test_a_renamed_repository_is_followed_on_its_own_server_only(world, tmp_path):
    old = world.remote.source["url"].replace("acme/ops", "former/old")
    shop, journal = world.backend.bind(world.target(url=old, pull_request=True)), Journal()
    plan = await shop.prepare(Scale(replicas=5))
    receipts = await apply(shop, plan, journal)
    assert await shop.writer.landed(plan.steps[1], journal.operation, {}) == receipts[1]

    async with Remote(tmp_path / "other", {PATH: TEXT}) as other:
        world.remote.moved_to = other.moved_to
        with pytest.raises(Refused, match=r"301.*Check `git.url`"):
            await world.backend.bind(world.target(url=old, author_name="Anew")).prepare(Scale(replicas=5))


async def test_the_token_is_in_no_argument_or_error(world, monkeypatch):
    spawn, commands = asyncio.create_subprocess_exec, []

    async def recorded(*command, **options):
        commands.append(command)
        return await spawn(*command, **options)

    monkeypatch.setattr(asyncio, "create_subprocess_exec", recorded)
    await apply(world.shop, await world.shop.prepare(Scale(replicas=5)))
    [push] = [command for command in commands if "push" in command]
    assert not any(word.startswith(("+", "-f", "--force")) for word in push)
    assert TOKEN not in str(commands) and "Basic" not in str(commands)
    world.remote.environ["GIT_TOKEN"] = TOKEN + "-old"
    with pytest.raises(Refused, match="refused access") as error:
        await world.shop.prepare(Scale(replicas=6))
    assert TOKEN not in str(error.value)


async def test_what_a_commit_cannot_do_is_refused_or_sent_to_the_cluster(world):
    shop = world.backend.bind(world.target(emergency_pause=True))
    world.platform.set_owner("shop", owner="Argo CD application shop", can_pause=True)
    await apply(shop, await shop.prepare(Restart()))
    assert (await shop.prepare(Scale(replicas=5))).can_pause
    assert not (await world.shop.prepare(Scale(replicas=5))).can_pause
    plan = await shop.prepare(Scale(replicas=5), pause_sync=True)
    await apply(shop, plan)
    assert "Git is not changed. Commit this to acme/ops before" in plan.warnings[-1] and plan.resume
    assert [write.kind for write in world.platform.writes] == ["restart", "pause", "scale"]
    assert await world.remote.subjects() == ["By a colleague"]

    with pytest.raises(Owned, match="already says 3 replicas, but the cluster has 5"):
        await shop.prepare(Scale(replicas=3))
    world.platform.set_autoscaler("shop", bounds=(2, 9))
    with pytest.raises(Owned, match="would override"):
        await shop.prepare(Scale(replicas=7))


@pytest.mark.parametrize(
    ("git", "fix"),
    [
        ({"path": "nope.yaml"}, "git.path"),
        ({"branch": "master"}, "git.branch"),
        ({"token_env": "UNSET"}, "may push"),
        ({"url": "./missing.git"}, "git.url"),
        ({"format": "manifest"}, "git.format"),
    ],
)
async def test_doctor_gives_the_fix(world, git, fix):
    *_, finding = await world.backend.check([world.target(**git)])
    assert not finding.ok and fix in finding.fix


def test_a_git_block_is_inherited_and_switched_off():
    config = parse(
        "backends: {main: {kind: kubernetes}}\nenvironments: {production: }\n"
        "defaults: {git: {url: 'git@github.com:acme/auth.git', path: $service/values.yaml}}\n"
        "services: {shop: {git: {values: {tag: web.tag}, pull_request: no}}, cart: {git: null}}\n",
        built_in(),
    )
    shop, cart = (config.services[name, "production"].target.placement.git for name in ("shop", "cart"))
    assert (shop.path, shop.values.tag, shop.pull_request, cart) == (
        "$service/values.yaml",
        "web.tag",
        False,
        None,
    )
