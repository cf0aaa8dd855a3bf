"""Turns a deploy, a rollback or a scale into the edit of one file. Writes nothing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from backends.cancellation import gather
from backends.contract import (
    Clock,
    Deploy,
    Difference,
    Json,
    Observation,
    Owned,
    Prepared,
    Refused,
    Restore,
    Scale,
    SharedWrite,
    Stale,
    Step,
    Undo,
    Unreachable,
    Version,
)
from backends.git.comparison import ref_of
from backends.git.controllers import controller_of
from backends.git.controllers.base import Outlook
from backends.git.controllers.flux import automation
from backends.git.excerpt import changed_lines, excerpt
from backends.git.formats import DesiredState
from backends.git.programs import BuildFailed
from backends.git.repository import File
from backends.git.review import Review, Reviewer
from backends.git.service import GitService, committed_paths
from backends.git.survey import Survey
from backends.git.tree import NotRendered, Tree
from backends.kubernetes.access import Live
from backends.kubernetes.foresight import LACKING, carried_over
from backends.kubernetes.objects import counted, fingerprint
from backends.oci import Image, Registries


def shows(desired: DesiredState, seen: Observation) -> bool:
    """Whether the cluster has what the file asks for."""
    if desired.image is None:
        return seen.live.desired == desired.replicas
    wanted, live = Image.parse(desired.image), Image.parse(seen.live.version.artifact)
    if wanted.digest:  # a chart may leave the digest out, and then the pods tell
        same_tag = live.tag in (None, wanted.tag or live.tag)
        return wanted.digest == (live.digest or seen.live.version.release) and same_tag
    return wanted.tag == live.tag and not live.digest


def replaces_unsynced(in_git: str, running: str) -> str:
    return f"Git has {in_git}, while the cluster has {running}. This commit replaces what Git has."


def _lines_of(before: str, after: str) -> str:
    """A fingerprint of the lines that an edit takes out and puts in, wherever in the file they are."""
    return fingerprint([changed_lines(after, before), changed_lines(before, after)])


def check_provided(direct: Prepared, objects: list[Json] | None) -> None:
    """What the pods lack in the cluster is no obstacle if the sync will create it from these objects."""
    built = {str(ref_of(each, None)) for each in objects or ()}
    for name, refusal in direct.goal.get(LACKING, {}).items():
        if objects is not None and name not in built:
            raise Refused(refusal)


@dataclass(frozen=True)
class Start:
    """What a plan is made against."""

    seen: Observation
    live: Live
    tip: str
    file: File


@dataclass(frozen=True)
class _Judged:
    review: Review
    outlook: Outlook
    by_pull_request: bool
    inputs: str  # a fingerprint of every file that the controller builds from
    objects: list[Json] | None  # of the service's build, if it could be rendered


@dataclass(frozen=True)
class CommitPlanner:
    service: GitService
    registries: Registries
    clock: Clock

    async def start(self, seen: Observation, tip: str | None = None) -> Start:
        tip = tip or await self.service.repository.tip(self.service.source.branch)
        live, file = await gather(self.service.access.live(), self.service.file(tip))
        return Start(seen, live, tip, file)

    async def scale(self, change: Scale, seen: Observation) -> Prepared:
        return await self._scale(await self.start(seen), change.replicas)

    async def undo(self, change: Undo, seen: Observation) -> Prepared:
        service, start = self.service, await self.start(seen)
        ours = service.desired_state(seen, start.live, replicas=change.record["git"]["ours"])
        is_written = await service.edited(start.file, ours) == start.file.text
        # Another file of the build may hold the count.
        if not (is_written or (await self._judge(start, [ours])).review.text == start.file.text):
            count = counted(change.record["git"]["ours"], "replica")
            raise Stale(f"{service.path} does not have {count} on {service.source.branch}.")
        return await self._scale(start, (change.record | (change.back_to or {}))["git"]["replicas"])

    async def deploy(self, change: Deploy, seen: Observation) -> Prepared:
        start, direct = await gather(self.start(seen), self.service.access.rehearse(change, seen))
        return await self._rollout(start, direct, goes_back=False)

    async def restore(self, change: Restore, seen: Observation) -> Prepared:
        """Of the image alone."""
        start, direct = await gather(self.start(seen), self.service.access.rehearse(change, seen))
        return await self._rollout(start, direct, goes_back=True)

    async def survey(self, start: Start) -> tuple[Survey, Outlook, bool]:
        """The service's build as it is, how a commit would fare, and whether it needs a pull request."""
        desired = self.service.desired_state(start.seen, start.live, image=start.seen.live.version.artifact)
        with self._building():
            survey, outlook, by_pull_request = await self._begin(start, desired)
            await survey.run(desired, outlook)
        return survey, outlook, by_pull_request

    async def try_out(self, start: Start, desired: DesiredState) -> list[str]:
        """For `doctor`: raises what a preview would, and gives what one would leave unchecked."""
        judged = await self._judge(start, [desired], goes_back=True)
        warnings = (*judged.outlook.warnings, *judged.review.warnings)
        return [each for each in warnings if each.startswith("Not checked")]

    async def edited_again(self, precondition: Json, file: File) -> str | None:
        """The same edit of a file that has changed since, if it takes out and puts in the very same lines."""
        with contextlib.suppress(Refused):
            text = await self.service.edited(file, DesiredState(**precondition["desired"]))
            return text if _lines_of(file.text, text) == precondition["lines"] else None
        return None

    async def check_workload(self, precondition: Json, seen: Observation) -> None:
        """More instances do not rely on the release, provided that its pods pass the check of a preview."""
        stale = Stale(f"{self.service.target.service} has changed in the cluster since the preview.")
        if seen.identity != precondition.get("identity"):
            raise stale
        if seen.live.version.rollout == precondition.get("rollout"):
            return
        if seen.autoscaler or seen.live.desired != precondition.get("grows_from"):
            raise stale
        try:
            direct = await self.service.access.rehearse(
                Scale(replicas=precondition["desired"]["replicas"]), seen
            )
            check_provided(direct, [])
        except Refused:
            raise stale from None
        if direct.losses or fingerprint(direct.undo_losses) != precondition["undo_losses"]:
            raise stale

    async def recheck(self, precondition: Json, seen: Observation, tip: str) -> None:
        """The branch has moved since the preview, and another file may have changed what the edit does."""
        entries = await self.service.repository.entries(tip) if "reads" in precondition else {}
        for path, blob in precondition.get("reads", {}).items():
            if path not in entries or entries[path].blob != blob:
                raise Stale(f"{path} has changed on {self.service.source.branch} since the preview.")
        if "desired" not in precondition:
            return
        start, desired = await self.start(seen, tip), DesiredState(**precondition["desired"])
        try:
            now = await self._judge(start, [desired], goes_back=True)
        except Refused as error:
            raise Stale(f"{self.service.source.branch} has changed since the preview. {error}") from None
        moved = now.review.replaces != precondition.get("replaces", now.review.replaces)
        if (
            moved
            or now.review.effect != precondition["effect"]
            or precondition["inputs"] not in (None, now.inputs)
        ):
            raise Stale(
                f"Other files on {self.service.source.branch} have changed since the preview, and with them "
                "what this would move."
            )

    async def _rollout(self, start: Start, direct: Prepared, *, goes_back: bool) -> Prepared:
        """`direct` is the same change as it would be made to the cluster."""
        assert direct.version
        service, live = self.service, start.seen.live.version
        image, release = Image.parse(direct.version.artifact), direct.version.release
        by_tag = replace(image, digest=None)
        resolves = release
        with contextlib.suppress(Unreachable):  # the rehearsal has said what that means
            resolves = await self.registries.digest(by_tag) if image.tag and release else release
        images = await self._ways_to_write(start, image, tag_will_do=resolves == release)
        choices = [service.desired_state(start.seen, start.live, image=str(each)) for each in images]
        judged = await self._judge(start, choices, goes_back=goes_back)
        check_provided(direct, judged.objects)
        review, written = judged.review, Image.parse(judged.review.desired.image or "")
        lines = changed_lines(start.file.text, review.text)
        review.warnings += await automation(service, lines, goes_back=goes_back)
        bound = carried_over(direct)
        if release and resolves == release and not written.digest:
            if not lines and live.artifact == str(written) and live.release not in (None, release):
                raise Refused(
                    f"The tag {image.tag} has moved, but {service.path} says it already and cannot take a "
                    "digest. Push the image under a new tag, and deploy that."
                )
            lenient = goes_back or service.placement.immutable_tags
            bound["resolves"] = {"image": str(written), "digest": release, "lenient": lenient}
            why = f" A digest is not safe there: {review.why_unpinned}." if review.why_unpinned else ""
            review.notes.append(
                f"Only the tag {image.tag} is committed.{why} Just before the push, I check that it still "
                f"resolves to {release[:19]}."
            )
        elif written.digest and written.tag and lines and not any("@" in line for line in lines):
            review.warnings.append(
                "The digest has a key of its own, and wins. A later bump must change both."
            )
        shown = Difference(field="image", before=live.artifact, after=str(written))
        if held := review.replaces:
            in_git = review.desired.model_copy(update={"image": held})
            if (revision := Image.parse(held).revision) != live.revision and not shows(in_git, start.seen):
                review.warnings.append(replaces_unsynced(revision, live.revision))
        plan = direct.model_copy(
            update={
                "steps": (),
                # Git may hold changes that have yet to sync, so the rest of the template cannot be foreseen.
                "version": Version(revision=direct.version.revision, artifact=str(written), release=release),
                "differences": () if shows(review.desired, start.seen) else (shown,),
                "goal": {"release": release, "unnoticed": direct.goal.get("unnoticed")},
            }
        )
        return self._commit(plan, start, judged, f"Set {service.target.service} to {image.revision}", bound)

    async def _ways_to_write(self, start: Start, image: Image, *, tag_will_do: bool) -> list[Image]:
        """Best first."""
        service, by_tag = self.service, replace(image, digest=None)
        if not (image.digest and image.tag):
            return [image]
        if not tag_will_do:
            if not service.source.pin_digest:
                raise Refused(
                    f"The tag {image.tag} no longer stands for that image, and `git.pin_digest` is off. "
                    "Push the image under a new tag, and deploy that."
                )
            return [image]
        text = await service.edited(
            start.file, service.desired_state(start.seen, start.live, image=str(by_tag))
        )
        automated = any("$imagepolicy" in line for line in changed_lines(start.file.text, text))
        return [image, by_tag] if service.source.pin_digest and not automated else [by_tag]

    async def _scale(self, start: Start, count: int) -> Prepared:
        service, seen = self.service, start.seen
        now, name = seen.live.desired, service.target.service
        if seen.autoscaler:
            raise Owned(
                f"{seen.autoscaler} sets the count of {name}, and would override one in Git. "
                f"Change its bounds in {service.source.slug}.",
                can_pause=service.placement.emergency_pause,
            )
        direct = await service.access.rehearse(Scale(replicas=count), seen)
        judged = await self._judge(start, [service.desired_state(seen, start.live, replicas=count)])
        held = int(found) if (found := judged.review.replaces or "").isdecimal() else now
        if held != now:
            judged.review.warnings.append(
                replaces_unsynced(counted(held, "replica"), counted(now, "replica"))
            )
        before = held if now == count else now
        plan = Prepared(
            steps=(),
            before=counted(before, "replica"),
            after=counted(count, "replica"),
            verify="count",
            differences=(Difference(field="replicas", before=str(before), after=str(count)),),
            notes=direct.notes,
            warnings=direct.warnings,
            losses=direct.losses,
            undo_losses=direct.undo_losses,
            replaces_instances=False,
            undo={"git": {"ours": count, "replicas": held}},
            undone=counted(held, "replica"),
        )
        check_provided(direct, judged.objects)
        bound = carried_over(direct) | ({"grows_from": now} if count > now else {})
        bound["undo_losses"] = fingerprint(direct.undo_losses)
        return self._commit(plan, start, judged, f"Scale {name} to {count}", bound)

    async def _judge(self, start: Start, choices: list[DesiredState], *, goes_back: bool = False) -> _Judged:
        with self._building():
            survey, outlook, by_pull_request = await self._begin(start, choices[0])
            review = await Reviewer(survey, outlook, self.registries, goes_back).review(choices)
            files = await outlook.build.reads(survey.tree) if outlook.build else survey.tree.entries
        inputs = fingerprint({path: survey.tree.entries[path].blob for path in files})
        return _Judged(review, outlook, by_pull_request, inputs, survey.own.objects if survey.own else None)

    async def _begin(self, start: Start, desired: DesiredState) -> tuple[Survey, Outlook, bool]:
        service, outlook = self.service, Outlook()
        tree, by_pull_request = await gather(
            Tree.of(service.repository, start.tip), service.needs_pull_request()
        )
        if controller := controller_of(service, start.live.owner):
            try:
                outlook = await controller.outlook(
                    tree, desired, self.clock.now(), direct=not by_pull_request
                )
            except Owned:
                raise
            except Refused as error:
                outlook.warnings.append(
                    f"Not checked: whether {start.live.owner} will take the commit, or how its sync "
                    f"ends. {error}"
                )
        return Survey(service, tree, start.file, start.live), outlook, by_pull_request

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        try:
            yield
        except (BuildFailed, NotRendered) as error:
            raise Refused(
                f"{self.service.path} cannot be checked: {error}. Fix that in Git, then ask again."
            ) from None

    def _commit(self, plan: Prepared, start: Start, judged: _Judged, title: str, bound: Json) -> Prepared:
        service, seen = self.service, start.seen
        review, outlook, can_pause = judged.review, judged.outlook, service.placement.emergency_pause
        desired = review.desired.model_dump(mode="json")
        goal = plan.goal | {"git": desired, "identity": seen.identity, "base": start.tip}
        if review.text == start.file.text:
            if shows(review.desired, seen):
                return plan.model_copy(update={"goal": goal})
            why = " ".join(each for each in outlook.warnings if "This plan" not in each)
            raise Owned(
                f"{service.path} already says {plan.after}, but the cluster has {plan.before}. "
                f"Find out why {seen.owner or 'the controller'} has not synced it. {why}".strip(),
                can_pause=can_pause,
            )
        bound |= {"desired": desired, "effect": review.effect, "replaces": review.replaces}
        bound["lines"] = _lines_of(start.file.text, review.text)
        bound["inputs"] = judged.inputs if outlook.ships_all else None
        plan = plan.model_copy(
            update={
                "goal": goal | {"mark": outlook.mark, "watched": review.watched},
                "diff": excerpt(service.path, start.file.text, review.text),
                "notes": (*plan.notes, *review.notes),
                "warnings": (*plan.warnings, *review.warnings),
                "also": tuple(review.also),
            }
        )
        return self.with_commit(
            plan, start, title, bound, {"text": review.text}, judged.by_pull_request, outlook
        )

    def with_commit(
        self,
        plan: Prepared,
        start: Start,
        title: str,
        bound: Json,
        content: Json,
        by_pull_request: bool,
        outlook: Outlook,
    ) -> Prepared:
        """`content` has the service's own file as `text`, or any as `files`."""
        service, source, seen = self.service, self.service.source, start.seen
        title += f" in {service.target.environment}"
        place = {"url": source.url, "branch": source.branch, "path": service.path}
        what = committed_paths(content | {"place": place})
        where = f"{'a new branch' if by_pull_request else source.branch} of {source.slug}"
        bound = bound | {
            "blob": start.file.blob,
            "identity": seen.identity,
            "rollout": seen.live.version.rollout,
        }
        bound["tip"] = start.tip
        verb = "branch" if by_pull_request else "commit"
        payload = {"git": verb, "title": title, "place": place} | content
        steps = [Step(description=f"Commit {what} to {where}", precondition=bound, payload=payload)]
        note = f"Commits {what} to {where}, then waits for {seen.owner or 'the cluster'} to sync it."
        if by_pull_request:
            payload = {"git": "pull-request", "title": title, "place": place}
            steps.append(Step(description="Open a pull request", precondition={}, payload=payload))
            note = f"Commits {what} to {where}, and opens a pull request against {source.branch}."
            note += " Nothing changes until it is merged."
        return plan.model_copy(
            update={
                "steps": (*steps, *outlook.remedies),
                "notes": tuple(dict.fromkeys((note, *plan.notes))),
                "warnings": tuple(dict.fromkeys((*outlook.warnings, *plan.warnings))),
                "can_pause": service.placement.emergency_pause,
                "shared": SharedWrite(place=f"{verb} {source.url} {source.branch}", steps=len(steps)),
            }
        )
