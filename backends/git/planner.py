"""Turns a deploy, a rollback or a scale into the edit of one file. Writes nothing."""

import difflib
from contextlib import suppress
from dataclasses import replace

from backends.contract import (
    Deploy,
    Difference,
    Observation,
    Owned,
    Prepared,
    Restore,
    Scale,
    Stale,
    Step,
    Undo,
    Unreachable,
    Version,
)
from backends.git.formats import DesiredState
from backends.git.repository import File
from backends.git.service import GitService
from backends.oci import Image, Registries


def shows(desired: DesiredState, seen: Observation) -> bool:
    """Whether the cluster has what the file asks for."""
    if desired.image is None:
        return seen.live.desired == desired.replicas
    wanted, live = Image.parse(desired.image), Image.parse(seen.live.version.artifact)
    if wanted.digest:  # a chart may leave the digest out, and then the pods tell
        return wanted.digest == (live.digest or seen.live.version.release) and live.tag in (
            None,
            wanted.tag or live.tag,
        )
    return wanted.tag == live.tag and not live.digest


def _replicas(count: int | None) -> str:
    return f"{count} replica" + ("" if count == 1 else "s")


class CommitPlanner:
    def __init__(self, service: GitService, registries: Registries) -> None:
        self._service = service
        self._registries = registries

    async def scale(self, change: Scale, seen: Observation) -> Prepared:
        return await self._scale(seen, await self._service.file(), change.replicas)

    async def undo(self, change: Undo, seen: Observation) -> Prepared:
        service, file = self._service, await self._service.file()
        ours = service.desired_state(seen, replicas=change.record["git"]["ours"])
        if await service.edited(file, ours) != file.text:
            raise Stale(f"The count in {service.path} was changed since, so it is left as it is.")
        return await self._scale(seen, file, change.record["git"]["replicas"])

    async def deploy(self, change: Deploy, seen: Observation) -> Prepared:
        file = await self._service.file()
        service, live = self._service, Image.parse(seen.live.version.artifact)
        pinned = await self._registries.pin(
            live, change.revision, change.release, immutable_tags=service.placement.immutable_tags
        )
        # Adding a digest to what already runs would replace pods, and look synced before it was.
        same = (pinned.image.tag, pinned.image.digest) == (live.tag, seen.live.version.release)
        return await self._rollout(
            seen, file, live if same else pinned.image, pinned.image.digest, [pinned.warning or ""]
        )

    async def restore(self, change: Restore, seen: Observation) -> Prepared:
        file = await self._service.file()
        old, live, service = change.version, seen.live.version, self._service
        image, warnings = Image.parse(old.artifact), []
        # Adding a digest would replace pods that are healthy, so it is added only if the tag may have moved.
        running = any(
            (c.version.artifact, c.version.release) == (old.artifact, old.release)
            for c in (seen.live, *seen.previous)
        )
        if not running:
            pinned = replace(
                image, digest=image.digest or (old.release if old.snapshot.get("pullable") else None)
            )
            wanted, image = image, pinned
            with suppress(Unreachable):  # a registry that is down never blocks a rollback
                if not wanted.digest and await self._registries.digest(wanted) == old.release:
                    image = wanted
                elif not await self._registries.exists(pinned):
                    warnings.append(f"The registry no longer has {old.revision}, so new pods may not start.")

        others = [
            d.field for d in service.cluster.observer.compare(live, old) if not d.field.endswith("image")
        ]
        kept = change.keep_edits_since
        since = {d.field for d in service.cluster.observer.compare(kept, live)} if kept else set()
        if others := [field for field in others if field not in since]:
            listed = ", ".join(others[:5]) + (" and more" if others[5:] else "")
            if (old.release or old.artifact) == (live.release or live.artifact):
                raise Owned(
                    f"This would put back {listed}, and Handrail commits only images and replica counts. "
                    f"Revert that change in {service.source.slug}.",
                    can_pause=service.placement.emergency_pause,
                )
            warnings.append(f"Only the image goes back. These stay as they are now: {listed}.")
        plan = await self._rollout(seen, file, image, old.release, warnings)
        return (
            plan.model_copy(update={"replaces_instances": False})
            if running and old.config == live.config
            else plan
        )

    async def _rollout(
        self, seen: Observation, file: File, image: Image, release: str | None, warnings: list[str]
    ) -> Prepared:
        service, live = self._service, seen.live.version
        if image.digest and image.tag and not service.source.pin_digest:
            image = replace(image, digest=None)
            warnings.append(f"Only the tag {image.tag} is committed, so pods run whatever it points to.")
        desired = service.desired_state(seen, image=str(image))
        # Git may hold other changes that have yet to sync, so the rest of the template cannot be foreseen.
        version = Version(revision=image.revision, artifact=str(image), release=release)
        shared = f"Every workload of this kustomization that runs {image.name} changes with it."
        plan = Prepared(
            steps=(),
            before=live.revision,
            after=image.revision,
            verify="rollout",
            version=version,
            differences=()
            if shows(desired, seen)
            else (Difference(field="image", before=live.artifact, after=str(image)),),
            notes=(shared,) if service.source.file_format == "kustomize" else (),
            warnings=tuple(filter(None, warnings)),
            replaces_instances=live.artifact != str(image),
        )
        return await self._commit(
            plan, seen, file, desired, f"Set {service.target.service} to {image.revision}"
        )

    async def _scale(self, seen: Observation, file: File, count: int) -> Prepared:
        service, now = self._service, seen.live.desired
        desired, name = service.desired_state(seen, replicas=count), service.target.service
        if seen.autoscaler:
            raise Owned(
                f"{seen.autoscaler} sets the count of {name}, and would override one in Git. "
                f"Change its bounds in {service.source.slug}.",
                can_pause=service.placement.emergency_pause,
            )
        plan = Prepared(
            steps=(),
            before=_replicas(now),
            after=_replicas(count),
            verify="count",
            differences=(Difference(field="replicas", before=str(now), after=str(count)),),
            replaces_instances=False,
            undo={"git": {"ours": count, "replicas": now}},
        )
        return await self._commit(plan, seen, file, desired, f"Scale {name} to {count}")

    async def _commit(
        self, plan: Prepared, seen: Observation, file: File, desired: DesiredState, title: str
    ) -> Prepared:
        service, source = self._service, self._service.source
        text, can_pause = await service.edited(file, desired), service.placement.emergency_pause
        goal = {"git": desired.model_dump(), "identity": seen.identity}
        if text == file.text:
            if shows(desired, seen):
                return plan.model_copy(update={"goal": goal})
            raise Owned(
                f"{service.path} already says {plan.after}, but the cluster has {plan.before}. "
                f"Find out why {seen.owner or 'the controller'} has not synced it.",
                can_pause=can_pause,
            )
        title += f" in {service.target.environment}"
        review = await service.needs_pull_request()
        where = f"a new branch of {source.slug}" if review else f"{source.branch} of {source.slug}"
        bound = {"blob": file.blob, "identity": seen.identity, "rollout": seen.live.version.rollout}
        place = {"url": source.url, "branch": source.branch, "path": service.path}
        payload = {"git": "branch" if review else "commit", "title": title, "text": text, "place": place}
        steps = [Step(description=f"Commit {service.path} to {where}", precondition=bound, payload=payload)]
        note = f"Commits {service.path} to {where}, then waits for {seen.owner or 'the cluster'} to sync it."
        if review:
            payload = {"git": "pull-request", "title": title, "place": place}
            steps.append(Step(description="Open a pull request", precondition={}, payload=payload))
            note = f"Opens a pull request against {source.branch} of {source.slug}."
            note += " Nothing changes until it is merged."
        # No context in other files, where a neighbouring line may be a literal secret.
        context = 2 if source.file_format == "kustomize" and "secretGenerator" not in text else 0
        diff = difflib.unified_diff(
            file.text.splitlines(),
            text.splitlines(),
            f"a/{service.path}",
            f"b/{service.path}",
            n=context,
            lineterm="",
        )
        extra = {"goal": goal, "diff": "\n".join(diff), "notes": (note, *plan.notes), "can_pause": can_pause}
        return plan.model_copy(update={"steps": tuple(steps), **extra})
