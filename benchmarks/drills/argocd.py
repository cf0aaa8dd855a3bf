"""Incidents on real Argo CD. They have no kubectl runbook: Argo CD would undo it."""

import asyncio
import traceback
from dataclasses import dataclass

from benchmarks.drills.argocd_stage import AUTOMATED, PATH, ArgoStage, FalseSuccess
from tests.backends.git.estate import CHART, text_of
from tests.end_to_end.rig import PATIENCE
from tests.lab.cluster import eventually

DEPLOY = "deploy checkout v2 to production"
FAILS_ON_V2 = 'echo "GET /cart gave 500 on $TAG"; [ "$TAG" != v2 ]'


def says(message, *phrases):
    for phrase in phrases:
        assert phrase in message.text, f"{phrase!r} is not in:\n{message.text}"
    return message


async def rollback_card(stage, verdict):
    await stage.world.slack.click("alice", verdict, "rollback")
    return await stage.world.hears("", button="approve", after=verdict)


async def emergency_card(stage, verdict):
    by_commit = await rollback_card(stage, verdict)
    await stage.world.slack.click("alice", by_commit, "instead")
    return await stage.world.hears("presses Resume", button="approve", after=by_commit)


async def healthy(stage):
    """A healthy deploy, then the team's own tag bump"""
    await stage.start(stage.files())
    verdict = await stage.approve(await stage.world.card(DEPLOY), "succeeded", "v2")
    says(verdict, f"Argo CD application {stage.name} synced it")
    text = await stage.remote.read(PATH)
    [line] = [each for each in text.splitlines() if "newTag:" in each]
    await stage.remote.commit({PATH: text.replace(line, "  newTag: v3")})
    await stage.refresh()
    await stage.world.recorded("v3")
    assert await stage.runs("v3")
    says(await stage.world.ask("status checkout"), "v3")


async def crash(stage):
    """A crash, and a rollback through Git"""
    await stage.start(stage.files())
    verdict = await stage.approve(await stage.world.card("deploy checkout crash to production"), "failed")
    says(verdict, "DATABASE_URL is not set")
    await stage.approve(await rollback_card(stage, verdict), "succeeded", "v1")


async def post_sync_fails(stage):
    """A PostSync hook fails; an emergency rollback while Argo CD retries"""
    await stage.start(stage.files(smoke=stage.hook("PostSync", FAILS_ON_V2)), emergency_pause=True)
    world = stage.world
    verdict = await stage.approve(await world.card(DEPLOY), "failed")
    says(verdict, "The PostSync hook Job postsync", "GET /cart gave 500 on v2")
    card = await emergency_card(stage, verdict)
    says(card, "has a sync under way, which would undo this. It is ended first.")
    await stage.approve(card, "succeeded", "v1", in_sync=False)
    says(await world.ask("status checkout"), "has been paused for")
    assert "resume" in says(await world.ask("handover"), "Paused syncs").action_ids


async def pre_sync_fails(stage):
    """A PreSync hook fails, so no pod changes"""
    await stage.start(stage.files(migrate=stage.hook("PreSync", FAILS_ON_V2)))
    verdict = await stage.approve(await stage.world.card(DEPLOY), "failed")
    says(verdict, "The PreSync hook Job presync", "GET /cart gave 500 on v2", "Git still has the commit")
    assert await stage.runs("v1")
    says(await stage.world.ask("diagnose checkout"), "commits do not reach the cluster")


async def stuck_sync(stage):
    """A sync waits for a crashing release to be healthy; a rollback through Git"""
    await stage.start(stage.files(smoke=stage.hook("PostSync")))
    verdict = await stage.approve(await stage.world.card("deploy checkout crash to production"), "failed")
    card = says(await rollback_card(stage, verdict), "is still syncing", "This plan ends that sync")
    await stage.approve(card, "succeeded", "v1")


async def overridden(stage):
    """The Application overrides the image, and then pins a revision"""
    await stage.start(stage.files())
    tip = (await stage.remote.git("rev-parse", "main")).strip()
    await stage.edit({"source": {"kustomize": {"images": [stage.cluster.image("v1")]}}})
    first = says(await stage.world.ask(DEPLOY), "spec.source.kustomize.images", "would change nothing")
    await stage.edit({"source": {"kustomize": None, "targetRevision": tip}})
    second = says(await stage.world.ask(DEPLOY), f"pinned to the revision {tip}")
    assert (
        "approve" not in (*first.action_ids, *second.action_ids) and len(await stage.remote.subjects()) == 1
    )
    stage.verdicts += ["refused", "refused"]


async def manual(stage):
    """The Application syncs only by hand"""
    await stage.start(stage.files())
    await stage.edit({"syncPolicy": None})
    card = says(await stage.world.card(DEPLOY), "syncs only by hand", "This plan starts a manual sync")
    await stage.approve(card, "succeeded", "v2")


async def window(stage):
    """A sync window is closed"""
    project = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    await stage.start(
        stage.files(),
        stage.object("AppProject", project),
        stage.object("Application", stage.spec(project=stage.name)),
        verify={"timeout": "15s"},
    )
    closed = {"kind": "deny", "schedule": "0 * * * *", "duration": "2h", "applications": ["*"]}
    await stage.argocd.patch(
        f"appprojects.argoproj.io/{stage.name}", {"spec": {"syncWindows": [closed]}}, "merge"
    )
    card = says(await stage.world.card(DEPLOY), "sync window", "with nobody watching")
    says(await stage.approve(card, "unverified"), "sync window")
    assert await stage.runs("v1")


async def shared_tag(stage):
    """An ApplicationSet makes a multi-source Application, and one tag moves three workloads"""
    names, tag = ("checkout", "worker", "mailer"), "{{ .Values.image.tag }}"
    files = {
        "chart/Chart.yaml": CHART,
        "chart/values.yaml": "image: {tag: none}\n",
        "chart/templates/all.yaml": text_of(*(stage.cluster.manifest(name, tag) for name in names)),
        "envs/values.yaml": "image:\n  tag: v1\n",
    }
    chart = {"repoURL": stage.url, "path": "chart", "helm": {"valueFiles": ["$ops/envs/values.yaml"]}}
    template = {
        "metadata": {"name": "{{name}}"},
        "spec": stage.spec(sources=[chart, {"repoURL": stage.url, "ref": "ops"}]),
    }
    generated = {"generators": [{"list": {"elements": [{"name": stage.name}]}}], "template": template}
    services = {name: {"git": {"path": "envs/values.yaml"}} for name in names[:2]}
    await stage.start(files, stage.object("ApplicationSet", generated), services=services)
    card = says(await stage.world.card(DEPLOY), "worker in production", "Deployment mailer")
    says(await stage.approve(card, "succeeded", "v2", names), "worker in production: succeeded")


async def parent_undoes_pause(stage):
    """Someone syncs the parent Application during an emergency pause"""
    child = stage.object("Application", stage.spec())
    source = {"repoURL": stage.url, "path": "apps"}
    parent = stage.object("Application", stage.spec(source=source), f"{stage.name}-parent")
    await stage.start(stage.files() | {"apps/child.yaml": text_of(child)}, parent, emergency_pause=True)
    world, named = stage.world, f"{stage.application}-parent"
    await stage.argocd.patch(named, {"spec": {"syncPolicy": None}}, "merge")
    verdict = await stage.approve(await world.card("deploy checkout crash to production"), "failed")
    card = await emergency_card(stage, verdict)
    says(card, f"A manual sync of the parent application {stage.name}-parent ends the pause")
    await stage.approve(card, "succeeded", "v1", in_sync=False)
    await stage.argocd.patch(named, {"operation": {"sync": {}}}, "merge")
    await world.hears("The pause of checkout in production was undone", thread=card)
    await world.hears("Rollback of checkout in production was reverted", thread=card)
    assert (await stage.state())["spec"]["syncPolicy"] == AUTOMATED
    assert "paused" not in (await world.ask("status checkout")).text


async def reverted(stage):
    """A colleague reverts the commit after its verdict"""
    files = stage.files()
    await stage.start(files)
    card = await stage.world.card(DEPLOY)
    await stage.approve(card, "succeeded", "v2")
    await stage.remote.commit({PATH: files[PATH]})
    await stage.refresh()
    says(await stage.world.hears("was reverted", thread=card), "it was set back to v1 by argocd-controller")
    await eventually(lambda: stage.runs("v1"), PATIENCE, every=1)


async def rejected_sync(stage):
    """The commit's sync fails on another object, which a colleague broke"""
    await stage.start(stage.files(service=stage.cluster.service("checkout")))
    card = await stage.world.card(DEPLOY)
    await stage.cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "none"},
            "spec": {"hard": {"services.nodeports": "0"}},
        }
    )
    await stage.edit({"syncPolicy": {"retry": {"limit": 1, "backoff": {"duration": "1s"}}}})
    broken = stage.cluster.service("checkout")
    broken["spec"]["type"] = "NodePort"
    await stage.remote.commit({"app/service.yaml": text_of(broken)})
    says(await stage.approve(card, "failed"), f"The sync of Argo CD application {stage.name} failed")


DRILLS = (
    parent_undoes_pause,
    post_sync_fails,
    stuck_sync,
    shared_tag,
    healthy,
    crash,
    pre_sync_fails,
    overridden,
    manual,
    window,
    reverted,
    rejected_sync,
)


@dataclass(frozen=True)
class Played:
    name: str
    verdicts: list
    complaint: str | None
    false_success: bool


async def play(drill, folder, turn):
    async with turn:
        complaint, false = None, False
        async with ArgoStage(folder) as stage:
            try:
                await drill(stage)
            except Exception as error:  # the other drills go on
                heard = stage.world.slack.messages()[-4:] if hasattr(stage, "world") else ()
                complaint = "\n".join([*traceback.format_exception(error), *(each.text for each in heard)])
                false = isinstance(error, FalseSuccess)
        return Played(drill.__doc__, stage.verdicts, complaint, false)


async def play_all(drills, folder, at_once=4):
    turn = asyncio.Semaphore(at_once)
    return await asyncio.gather(*(play(drill, folder / drill.__name__, turn) for drill in drills))
