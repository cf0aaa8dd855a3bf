"""Plans that change the main workload's pod template: deploy and restart, and what restore shares."""

from dataclasses import dataclass, replace
from datetime import UTC, timedelta
from typing import Any

from backends.cancellation import gather
from backends.contract import (
    Deploy,
    Json,
    Prepared,
    Refused,
    Restart,
    StartCanary,
    Version,
)
from backends.kubernetes.api import Api
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.differences import differences
from backends.kubernetes.gitops import GitOps
from backends.kubernetes.objects import (
    Path,
    Ref,
    annotations_of,
    counted,
    dig,
    fingerprint,
    name_of,
    nested,
    uid_of,
)
from backends.kubernetes.observation import ServiceState, WorkloadObjects
from backends.kubernetes.plans import REPLICAS, Draft, Edit, Goal, Guard, Write, patch_of, rollout_paths
from backends.kubernetes.reader import Reader
from backends.kubernetes.templates import (
    RESTARTED_AT,
    containers,
    image_of,
    merge_patch,
    patched,
    with_annotation,
    with_image,
)
from backends.kubernetes.versions import WRITTEN, image_id_of, version_of, written_mark
from backends.oci import Image, Registries
from backends.provenance import commits_between


@dataclass(frozen=True)
class PlanBuilder:
    """One plan in the making, with what it was read from."""

    reader: Reader
    registries: Registries
    gitops: GitOps
    state: ServiceState
    draft: Draft
    cluster: str  # as in `address_of`

    @property
    def api(self) -> Api:
        return self.reader.api

    @property
    def live(self) -> Version:
        main = self.state.main
        return version_of(
            main.template, self.state.container, main.workload, self.state.running(main.template)
        )

    @property
    def live_image(self) -> Image:
        return replace(image_of(self.state.main.template, self.state.container), digest=self.live.release)

    async def pin(self, current: Image, change: Deploy | StartCanary) -> Image:
        immutable = self.state.location.placement.immutable_tags
        pinned = await self.registries.pin(current, change.revision, change.release, immutable_tags=immutable)
        if pinned.warning:
            self.draft.warnings.append(pinned.warning)
        return pinned.image

    async def may(self, verb: str, resource: str, subresource: str = "") -> bool:
        """Of the resources of CronJobs."""
        where = {"namespace": self.state.main.ref.namespace, "group": "batch"}
        return await self.api.may(where | {"verb": verb, "resource": resource, "subresource": subresource})

    def clear_run(self, name: str, why: str) -> Ref:
        main = self.state.main
        ref = main.ref.beside("Job", name)
        self.draft.add(
            f"Delete {ref} if it is still stuck", Write(verb="unstick", ref=ref, workload=main.ref)
        )
        self.draft.warnings.append(f"The run {name} cannot start: {why}. This deletes it.")
        return ref

    async def _clear_the_schedule(self) -> None:
        """A Job keeps the pod template that it was made from, so a fix does not reach one that is stuck."""
        main = self.state.main
        if dig(main.workload, "spec", "concurrencyPolicy") != "Forbid" or self.draft.is_empty:
            return
        for name, why in self.state.stuck_runs(self.reader.clock.now()).items():
            if not self.draft.rehearsal and await self.may("delete", "jobs"):
                self.clear_run(name, why)
            else:
                self.draft.warnings.append(
                    f"The run {name} cannot start: {why}. It blocks every later run, also after this change, "
                    f"until you clear it with `abort {self.state.location.service}`."
                )

    async def dry_run(self, ref: Ref, item: Json, patch: Json) -> Json:
        """The object as admission would store it."""
        try:
            result, warnings = await self.api.dry_run("PATCH", ref, patch)
        except Refused:
            # Where only the GitOps controller may write, a refusal says nothing of this change.
            if not self.draft.rehearsal or await self.api.takes_patches(ref):
                raise
            result, warnings = patched(item, patch), [not_validated(ref)]
        self.draft.warnings += warnings
        return result

    async def patch_template(
        self,
        objects: WorkloadObjects,
        template: Json,
        description: str,
        *,
        extra: Json | None = None,
        check_owner: bool = True,
    ) -> Json:
        """Draft the patch unless it changes nothing. Returns the workload as admission would store it."""
        ref, workload, kind = objects.ref, objects.workload, objects.kind
        patch = merge_patch(
            nested(kind.template_path, objects.template), nested(kind.template_path, template)
        )
        for key, value in (extra or {}).items():
            patch[key] = patch.get(key, {}) | value
        if not patch:
            return workload
        if check_owner:
            await self.gitops.check_owner(self.draft, ref, workload)
        check_unpaused(objects, workload)
        result = await self.dry_run(ref, workload, patch)
        counts = [REPLICAS] if "replicas" in patch.get("spec", {}) else []
        self.add_template_patch(objects, patch, result, description, *counts)
        return result

    def add_template_patch(
        self, objects: WorkloadObjects, patch: Json, result: Json, description: str, *guarded: Path
    ) -> None:
        """Draft a patch that was dry-run to `result`, marked as ours and bound to what decides a rollout."""
        ref, workload, kind = objects.ref, objects.workload, objects.kind
        mark = written_mark(kind, workload, fingerprint(kind.template(result)))
        metadata = patch.get("metadata", {})
        body = patch | {"metadata": metadata | {"labels": metadata.get("labels", {}) | {WRITTEN: mark}}}
        guard = Guard.of(ref, workload, *rollout_paths(kind), *guarded)
        self.draft.add(description, Write(verb="patch", ref=ref, body=body), guard)

    async def roll_out(
        self, template: Json, description: str, *, extra: Json | None = None, check_owner: bool = True
    ) -> Json:
        """Draft a new template for the main workload, and whatever else it takes for pods to follow."""
        main = self.state.main
        self.draft.relies_on(Guard.of(main.ref, main.workload, *rollout_paths(main.kind)))
        result = await self.patch_template(main, template, description, extra=extra, check_owner=check_owner)
        self.plan_for_pods(result)
        await self._clear_the_schedule()
        return result

    def plan_for_pods(self, result: Json) -> None:
        """Draft what it takes for the pods to follow the template of `result`, and warn of any that won't."""
        main = self.state.main
        on_target = {uid_of(pod) for pod in main.running(main.kind.template(result))}
        others = [pod for pod in main.active if uid_of(pod) not in on_target]
        if held := [pod for pod in others if main.is_below_partition(pod)]:
            if main.partition >= main.replicas:
                raise Refused(
                    f"{main.ref} has partition {main.partition}, so none of its pods would be updated. "
                    "Lower `spec.updateStrategy.rollingUpdate.partition`, then ask again."
                )
            self.draft.warnings.append(
                f"Partition {main.partition} of {main.ref} leaves {counted(len(held), 'pod')} as before."
            )
        stuck = [
            pod
            for pod in others
            if main.kind.keeps_stuck_pods and not main.is_below_partition(pod) and _is_sick(pod)
        ]
        for pod in sorted(stuck, key=name_of):
            if self.draft.rehearsal:
                self.draft.warnings.append(
                    f"Pod {name_of(pod)} blocks the rollout if it stays unready. Delete it after the sync."
                )
                continue
            write = Write(verb="unstick", ref=Ref("Pod", main.ref.namespace, name_of(pod)), workload=main.ref)
            self.draft.add(f"Delete pod {name_of(pod)} if it is still stuck", write)
            self.draft.notes.append(
                f"Pod {name_of(pod)} is deleted if it is still unready, to unblock the rollout."
            )
        if main.on_delete and len(others) > len(stuck):
            self.draft.warnings.append(
                f"{main.ref} updates on delete: its pods change only as someone deletes them."
            )
        if self.draft.is_empty:
            return
        serving = self.state.serving
        if main.kind.scheduled:
            self.draft.notes.append(
                f"{main.ref} takes this from its next run. One that has started is left alone."
            )
        elif not serving.replicas:
            self.draft.warnings.append(f"{serving.ref} has no pods, so nothing will show whether this works.")
        released, stage = self.state.released, self.state.stage
        returns = released and stage and self.state.is_served(main.kind.template(result))
        if released and stage and returns and (words := released.releaser.on_return(stage)):
            (self.draft.warnings if stage.state == "running" else self.draft.notes).append(words)
        elif stage:
            self.draft.notes.append(
                f"{stage.controller} will run the release, by its own steps and analysis."
            )
        if dig(serving.workload, "spec", "paused") and stage:
            self.draft.warnings.append(
                f"{serving.ref} is paused, so nothing moves until someone promotes it."
            )

    def _unnoticed(self, template: Json) -> Edit | None:
        """An earlier release's failure must not be taken for this one's."""
        released, stage = self.state.released, self.state.stage
        path = released and released.releaser.seen_path
        if not (released and path and stage and stage.state == "aborted") or self.state.is_served(template):
            return None
        return Edit.of(released.ref, released.item, path, dig(released.item, *path))

    def finish_rollout(
        self,
        result: Json,
        release: str | None = None,
        edits: tuple[Edit, ...] = (),
        *,
        going_back: bool = False,
        **more: Any,
    ) -> Prepared:
        main, container, live = self.state.main, self.state.container, self.live
        template = main.kind.template(result)
        kept, serving = [pod for pod in self.state.running(template) if is_ready(pod)], self.state.serving
        version = version_of(template, container, result, kept)
        version = version.model_copy(update={"release": version.release or release})
        if kept and template != main.template and not going_back:  # a rollback's card says that anyway
            self.draft.notes.append(
                f"Kept as they are: {counted(len(kept), 'ready pod')} of {version.revision}."
            )
        before, after = live.revision, version.revision
        if before == after and live.release and version.release and live.release != version.release:
            before, after = (f"{each.revision} ({str(each.release)[7:19]})" for each in (live, version))
        replaces = len(kept) < sum(map(is_ready, serving.active)) or (not kept and serving.replicas > 0)
        return self.draft.finish(
            Goal(
                kind="rollout",
                uid=uid_of(main.workload),
                rollout=version.rollout,
                edits=edits,
                unnoticed=self._unnoticed(template),
            ),
            before=before,
            after=after,
            verify="rollout",
            version=version,
            differences=differences(main.template, template, container),
            replaces_instances=None if main.kind.scheduled else replaces,
            **more,
        )


def not_validated(ref: Ref) -> str:
    return (
        f"Not checked: whether the API server accepts the new {ref}. Handrail may not dry-run a patch of it."
    )


def check_unpaused(objects: WorkloadObjects, workload: Json) -> None:
    """`workload` is the object as it is, or as a change would leave it."""
    ref = objects.ref
    if objects.kind.is_paused(workload):
        raise Refused(
            f"{ref} is paused, so a change would not roll out. "
            f"Run `kubectl -n {ref.namespace} rollout resume {ref.kind.lower()}/{ref.name}`, then ask again."
        )


def _is_sick(pod: Json) -> bool:
    """A pod that crashes late is ready between its crashes."""
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return not is_ready(pod) or any(status.get("restartCount") for status in statuses)


def runs_exactly(state: ServiceState, image: Image) -> bool:
    """Whether pinning would only replace pods with the same thing."""
    template, container = state.main.template, state.container
    current = image_of(template, container)
    if current == image:
        return True
    ids = [image_id_of(pod, container) for pod in state.running(template)]
    unpinned = current == Image(image.name, image.tag)
    return unpinned and bool(ids) and all(each.endswith(f"@{image.digest}") for each in ids)


async def deploy(builder: PlanBuilder, change: Deploy) -> Prepared:
    state, draft = builder.state, builder.draft
    main, container = state.main, state.container
    image = await builder.pin(image_of(main.template, container), change)
    same = runs_exactly(state, image)
    template = main.template if same else with_image(main.template, container, str(image))
    others = {each["image"] for each in main.template["spec"]["containers"]}
    if len(others) > 1 and not state.location.placement.container:
        draft.notes.append(f"The app is taken to be container {container}. Set `container` if it is another.")
    moved = [
        new["name"]
        for old, new in zip(containers(main.template), containers(template), strict=True)
        if old != new
    ]
    if shared := [name for name in moved if name != container]:
        draft.notes.append(f"The same image is also set on: {', '.join(shared)}.")
    if canary := state.observe(builder.reader.clock.now()).canary:
        draft.warnings.append(f"The canary of {canary.version.revision} keeps running.")
    result, commits = await gather(
        builder.roll_out(template, f"Set the image of {main.ref} to {image.revision}"),
        commits_between(builder.registries, builder.live_image, image),
    )
    return builder.finish_rollout(result, image.digest, commits=commits)


async def restart(builder: PlanBuilder, change: Restart) -> Prepared:
    main = builder.state.main
    if main.on_delete:
        raise Refused(
            f"{main.ref} updates on delete, so a restart would replace nothing. Delete its pods instead."
        )
    if not (serving := builder.state.serving).replicas:
        raise Refused(f"{serving.ref} has no pods to restart. Scale it up instead.")
    now = builder.reader.clock.now().astimezone(UTC)
    stamps = (f"{at:%Y-%m-%dT%H:%M:%SZ}" for at in (now, now + timedelta(seconds=1)))
    path = serving.kind.restart_path
    last = dig(serving.workload, *path) if path else annotations_of(main.template).get(RESTARTED_AT)
    stamp = next(each for each in stamps if each != last)
    image = image_of(main.template, builder.state.container)
    if not image.digest and not builder.state.location.placement.immutable_tags:
        builder.draft.notes.append(f"The image is not pinned, so new pods may pull a newer {image.revision}.")
    if path:
        return await _restart_in_place(builder, Edit.of(serving.ref, serving.workload, path, stamp))
    template = with_annotation(main.template, RESTARTED_AT, stamp)
    # GitOps controllers leave this annotation alone, so an owner does not stand in the way.
    result = await builder.roll_out(template, f"Restart {main.ref}", check_owner=False)
    return builder.finish_rollout(result, builder.live.release)


async def _restart_in_place(builder: PlanBuilder, edit: Edit) -> Prepared:
    """A new template would take every step of a release."""
    main, item, live, draft = builder.state.main, builder.state.serving.workload, builder.live, builder.draft
    write = Write(verb="patch", ref=edit.ref, body=patch_of([edit]))
    await builder.dry_run(edit.ref, item, write.body)
    draft.relies_on(Guard.of(main.ref, main.workload, main.kind.template_path))
    draft.add(f"Restart {edit.ref}", write, Guard.of(edit.ref, item, edit.path))
    draft.notes.append("Its controller deletes pods before it replaces them, and skips the release's steps.")
    alone = builder.state.serving.replicas == 1 and any(map(is_ready, builder.state.serving.active))
    done = ("status", "restartedAt")
    unnoticed = Edit.of(edit.ref, item, done, dig(item, *done))
    goal = Goal(kind="rollout", uid=uid_of(main.workload), rollout=live.rollout, unnoticed=unnoticed)
    return draft.finish(
        goal,
        before=live.revision,
        after=live.revision,
        verify="rollout",
        version=live,
        replaces_instances=True,
        losses=(f"{edit.ref} has one pod, so nothing serves while that restarts.",) if alone else (),
    )
