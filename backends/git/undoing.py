"""Plans a restore: its image as a commit, and its env, resources and config as lines taken back."""

from dataclasses import dataclass

from backends.contract import Address, Json, Observation, Owned, Prepared, Refused, Restore, Step, Version
from backends.git import joining, reverting
from backends.git.controllers.base import Outlook
from backends.git.planner import CommitPlanner, Start, check_provided, replaces_unsynced
from backends.git.reverting import NotFoundInGit, Reverted
from backends.git.service import GitService
from backends.git.survey import Survey
from backends.kubernetes.differences import fields_of
from backends.kubernetes.foresight import carried_over
from backends.kubernetes.objects import Ref, fingerprint
from backends.kubernetes.plans import Goal
from backends.kubernetes.promises import PROMISED


@dataclass(frozen=True)
class Undoing:
    service: GitService
    planner: CommitPlanner

    async def restore(self, change: Restore, seen: Observation) -> Prepared:
        service, live = self.service, seen.live.version
        same = change.only or _same_image(change.version, live)
        plan = None if same else await self.planner.restore(change, seen)
        kept = change.keep_edits_since
        since = {each.field for each in service.cluster.observer.compare(kept, live)} if kept else set()
        edits = [d for d in service.cluster.observer.compare(live, change.version) if d.field not in since]
        if not (change.only or change.config or any(not each.address.is_image for each in edits)):
            return plan or await self.planner.restore(change, seen)
        direct = await service.access.writer.rehearse(change)
        fields, start = _moved_fields(live, direct.version), await self.planner.start(seen)
        if not (fields or direct.steps):
            return plan or direct
        survey, outlook, by_pull_request = await self.planner.survey(start)
        due = [each for each in change.config if each.reversed().shown() in direct.differences]
        in_git = tuple(each for each in due if reverting.holds(survey, each.source))
        if not (plan or fields or in_git):  # config that Git does not have
            return await service.cluster.prepare(change)
        left = [*dict.fromkeys(each.source for each in due if each not in in_git)]
        try:
            found = await reverting.revert(survey, fields, in_git) if fields or in_git else None
        except NotFoundInGit as why:
            left, found = [*fields, *dict.fromkeys(each.source for each in due)], None
            if not plan:
                raise Owned(
                    f"I can't put back {_some(left)} by a commit, since {why}. "
                    f"Revert that change in {service.source.slug}.",
                    can_pause=service.placement.emergency_pause,
                ) from None
        if found:
            title = f"Undo a change to {service.target.service}"
            own = await commit_of(self.planner, direct, found, start, survey, outlook, by_pull_request, title)
            plan = await self._with_image(own, plan) if plan and plan.steps else own
        assert plan
        went = "" if found else "Only the image goes back. "
        warnings = [f"{went}These stay as they are now: {_some(left)}."] if left else []
        if found and found.unsynced:  # Values are not shown, since they may be secret.
            warnings.append(replaces_unsynced(f"one value of {_some(found.unsynced)}", "another"))
        return plan.model_copy(update={"warnings": (*plan.warnings, *warnings)})

    async def _with_image(self, reverts: Prepared, image: Prepared) -> Prepared:
        """The image's plan, whose commit takes those lines back too."""
        first, own = image.steps[0], reverts.steps[0]
        both: Json = {
            "payload": first.payload | {"reverts": own.payload["reverts"]},
            "precondition": first.precondition | {"reads": own.precondition["reads"]},
        }
        shown = [each for each in reverts.differences if not each.address.is_image]
        plan = image.model_copy(
            update={
                "steps": (first.model_copy(update=both), *image.steps[1:]),
                "differences": (*image.differences, *shown),
                "diff": "",  # it would show values
                "also": (*image.also, *reverts.also),
            }
        )
        try:
            return await joining.join(self.service, plan, plan)
        except Refused as error:
            raise Owned(str(error), can_pause=self.service.placement.emergency_pause) from None


async def commit_of(
    planner: CommitPlanner,
    direct: Prepared,
    found: Reverted,
    start: Start,
    survey: Survey,
    outlook: Outlook,
    by_pull_request: bool,
    title: str,
) -> Prepared:
    live, tree = start.seen.live.version, survey.tree
    assert survey.own
    check_provided(direct, found.objects)
    reads = {path: tree.entries[path].blob for path in await survey.own.build.reads(tree)}
    files = [{"path": path, "blob": reads[path], "text": text} for path, text in found.texts.items()]
    plan = planner.with_commit(
        direct,
        start,
        title,
        {"reads": reads} | carried_over(direct),
        {"reverts": files, "files": files},
        by_pull_request,
        outlook,
    )
    slug = planner.service.source.slug
    way_back = f": `{found.way_back}`" if found.way_back else f", revert it in {slug}"
    way_back = f"To take it back{way_back}."
    followed = {"base": start.tip, "mark": outlook.mark}
    if found.fields or not direct.steps:  # The sync replaces the pods, or only Git has to change.
        goal: Json = {"fields": {name: fingerprint(value) for name, value in found.fields.items()}}
        version = Version(revision=live.revision, artifact=live.artifact, release=live.release)
        notes = tuple(each for each in plan.notes if "restarted" not in each and "kubectl" not in each)
        goal |= {"identity": start.seen.identity} | followed
        goal |= {PROMISED: direct.goal.get(PROMISED), "way_back": way_back}
        verify = "rollout" if direct.steps else "write"
        return plan.model_copy(update={"goal": goal, "version": version, "verify": verify, "notes": notes})
    edits = Goal.model_validate(direct.goal).edits
    wait = Step(
        description=f"Wait for the commit to reach {edits[0].ref}",
        precondition={},
        payload={
            "git": "await",
            "edits": [each.model_dump(mode="json") for each in edits],
            "way_back": way_back,
            **followed,
        },
        waits=True,
    )
    restart = [step for step in direct.steps if Ref(*step.payload["ref"]) not in {each.ref for each in edits}]
    return plan.model_copy(update={"steps": (*plan.steps, wait, *restart), "goal": direct.goal | followed})


def _moved_fields(live: Version, wanted: Version | None) -> dict[str, str | None]:
    if not wanted:
        return {}
    now, then = (fields_of(each.snapshot["template"], each.snapshot["container"]) for each in (live, wanted))
    return {
        name: then.get(name)
        for name in now | then
        if now.get(name) != then.get(name) and not Address.in_template(name).is_image
    }


def _same_image(old: Version, live: Version) -> bool:
    """The live digest is unknown until a pod of the live template has started, which may be never."""
    return old.release == live.release if old.release and live.release else old.artifact == live.artifact


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (" and more" if names[5:] else "")
