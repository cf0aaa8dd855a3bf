"""The plan that brings back a recorded version."""

import asyncio
import contextlib
import copy
from dataclasses import replace

from backends.cancellation import gather
from backends.contract import BackendError, Json, Prepared, Refused, Restore, Unreachable, Version
from backends.kubernetes.api import METADATA_ONLY, NotFound
from backends.kubernetes.config_restore import PutBack, last_change, put_back, restarted
from backends.kubernetes.config_sources import CONFIG_MAP
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.merge import carry_edits
from backends.kubernetes.objects import annotations_of, moment, uid_of
from backends.kubernetes.plans import Goal
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import (
    BARRIER,
    RESTARTED_AT,
    config_uses,
    container_of,
    containers,
    image_of,
    with_annotation,
    with_image,
)
from backends.kubernetes.versions import image_id_of
from backends.oci import Image
from backends.provenance import commits_between

REGISTRY_SECONDS = 2  # a registry that is down never holds up a rollback
_FIELDS = {"env": ("env", "envFrom"), "resources": ("resources",)}


async def restore(builder: PlanBuilder, change: Restore) -> Prepared:
    main, target = builder.state.main, change.version
    if "template" not in target.snapshot:
        raise Refused(f"No pod template is on record for {target.revision}. Deploy it instead.")
    template: Json = target.snapshot["template"]
    container: str = target.snapshot["container"]
    if container != builder.state.container and builder.state.container not in map(
        _name, containers(template)
    ):
        raise Refused(
            f"{target.revision} ran in container {container}, and {main.ref} now uses "
            f"{builder.state.container}. Deploy that revision instead."
        )
    template = _with_edits_kept(builder, change, template, container)
    commits = None
    if change.only:
        target = builder.live
    else:
        older = replace(image_of(template, container), digest=target.release)
        template, _, commits = await gather(
            _pin_if_needed(builder, template, container, target),
            _warn_of_changed_config(builder, template, target, {each.source for each in change.config}),
            commits_between(builder.registries, older, builder.live_image),
        )
    config = await put_back(builder, change.config)
    if config.edits and template == main.template and not config.restart:
        return _config_alone(builder, config)
    # With a template that no pod has, every pod is new anyway.
    restarts = config.restart and (template == main.template or bool(builder.state.running(template)))
    if restarts:
        template = restarted(builder, template)
    # A barrier belongs to the release that it came with.
    barrier = target.snapshot.get("barrier")
    leaves = builder.live.release != target.release and annotations_of(main.workload).get(BARRIER) != barrier
    extra = {"metadata": {"annotations": {BARRIER: barrier}}} if leaves else None
    # GitOps controllers leave a restart's stamp alone.
    owned = with_annotation(template, RESTARTED_AT, None) != with_annotation(
        main.template, RESTARTED_AT, None
    )
    words = f"Restore {main.ref} to {target.revision}" if owned or not restarts else f"Restart {main.ref}"
    result = await builder.roll_out(template, words, extra=extra, check_owner=owned or not restarts)
    if restored := sorted(
        {name for _, name in _variables(main.kind.template(result)) - _variables(main.template)}
    ):
        builder.draft.notes.append(
            f"This brings back env {', '.join(restored)}. A later `kubectl apply` or `helm upgrade` will not "
            "remove it again; `kubectl set env` will."
        )
    plan = builder.finish_rollout(
        result, target.release, tuple(config.edits), going_back=True, commits=commits, also=config.readers
    )
    return plan.model_copy(update={"differences": (*plan.differences, *config.differences)})


def _with_edits_kept(builder: PlanBuilder, change: Restore, template: Json, container: str) -> Json:
    live, app, base = builder.state.main.template, builder.state.container, change.keep_edits_since
    if not (base and "template" in base.snapshot):
        return live if change.only else template
    artifact = str(image_of(live, app) if change.only else image_of(template, container))
    since = with_image(base.snapshot["template"], base.snapshot["container"], artifact)
    template = with_image(template, container, artifact) if change.only else template
    if change.only in _FIELDS:
        template = _with_fields_of(since, template, _FIELDS[change.only])
    if change.only:
        template = with_annotation(template, RESTARTED_AT, annotations_of(live).get(RESTARTED_AT))
    return carry_edits(since, with_image(live, app, artifact), template)


def _with_fields_of(template: Json, source: Json, fields: tuple[str, ...]) -> Json:
    template, theirs = copy.deepcopy(template), {each["name"]: each for each in containers(source)}
    for container in containers(template):
        other = theirs.get(container["name"], dict(container))
        for name in fields:
            container.pop(name, None)
        container.update({name: other[name] for name in fields if name in other})
    return template


def _config_alone(builder: PlanBuilder, config: PutBack) -> Prepared:
    main, live = builder.state.main, builder.live
    if main.kind.scheduled:
        builder.draft.notes.append(f"{main.ref} reads it at its next run.")
    elif main.active:
        builder.draft.notes.append("No pod is restarted: those that run now began before the change.")
    return builder.draft.finish(
        Goal(kind="edits", uid=uid_of(main.workload), edits=tuple(config.edits)),
        before=live.revision,
        after=live.revision,
        verify="write",
        differences=config.differences,
        also=config.readers,
    )


def _name(container: Json) -> str:
    return str(container["name"])


def _variables(template: Json) -> set[tuple[str, str]]:
    return {
        (each["name"], variable["name"]) for each in containers(template) for variable in each.get("env", ())
    }


async def _pin_if_needed(builder: PlanBuilder, template: Json, container: str, target: Version) -> Json:
    """Adding a digest replaces healthy pods, so it is added only when the tag cannot be trusted.

    A tag that has moved is never left bare, even while the old pods run: the next pod would pull by it.
    """
    draft = builder.draft
    image = image_of(template, container)
    if target.build and not target.release:
        release = await _late_digest(builder, image, target, Image.parse(target.build))
        target = target.model_copy(update={"release": release})
    exact = replace(image, digest=target.release) if target.snapshot.get("pullable") else image
    pods = [pod for pod in builder.state.running(template) if is_ready(pod)]
    running = bool(pods) and (
        image == exact or all(image_id_of(pod, container).endswith(str(target.release)) for pod in pods)
    )
    answers = await _digests(builder, image, exact)
    if answers is None:
        draft.notes.append(f"The registry could not be asked whether {target.revision} is still there.")
        live = builder.live
        moved = live.artifact == str(image) and live.release not in (None, target.release)
        verbatim = (running and not moved) or builder.state.location.placement.immutable_tags
    else:
        by_tag, by_digest = answers
        always_pulls = container_of(template, container).get("imagePullPolicy") == "Always"
        if by_digest is None and always_pulls and not _serves_in_full(builder, template):
            raise Refused(
                f"The image of {target.revision} is gone from the registry, and its pull policy is Always, "
                "so no pod could start. Push it again, or roll back to another release."
            )
        if by_digest is None:
            draft.warnings.append(
                f"The image of {target.revision} is gone from the registry. "
                "New pods can start only on nodes that still hold a copy."
            )
        keeps_pods = running and _serves_in_full(builder, template) and not (by_tag and by_digest)
        verbatim = by_tag == target.release or not target.release or keeps_pods
        if not verbatim and image != exact:
            fate = "has moved" if by_tag else "is gone"
            draft.notes.append(f"The tag {image.revision} {fate}, so the recorded digest is pinned.")
    return template if verbatim else with_image(template, container, str(exact))


async def _late_digest(builder: PlanBuilder, image: Image, target: Version, build: Image) -> str | None:
    """For a release whose digest the registry did not confirm while it ran."""
    with contextlib.suppress(Unreachable, TimeoutError):
        async with asyncio.timeout(REGISTRY_SECONDS):
            if found := await builder.registries.digest_of_copy(image, build):
                return found
    lost = f"I know that build of {target.revision} only as {build}, and cannot find it in {image.name}"
    live = builder.live
    if live.artifact == target.artifact and (live.release or live.build) and live.build != target.build:
        raise Refused(f"{lost}. The tag now runs with another digest. Push that build again, and deploy it.")
    builder.draft.warnings.append(f"{lost}. If the tag has moved since, new pods will run another build.")
    return None


async def _digests(builder: PlanBuilder, image: Image, exact: Image) -> list[str | None] | None:
    with contextlib.suppress(Unreachable, TimeoutError):
        async with asyncio.timeout(REGISTRY_SECONDS):
            by_tag = await builder.registries.digest(image)
            return [
                by_tag,
                by_tag
                if image == exact or by_tag == exact.digest
                else await builder.registries.digest(exact),
            ]
    return None


def _serves_in_full(builder: PlanBuilder, template: Json) -> bool:
    """Whether going back to this template starts no pod."""
    ready = sum(map(is_ready, builder.state.running(template)))
    return not builder.state.main.kind.scheduled and ready >= max(1, builder.state.serving.replicas)


async def _warn_of_changed_config(
    builder: PlanBuilder, template: Json, target: Version, restored: set[str]
) -> None:
    """Pods read their config when they start, so the last start that worked is the time that counts."""
    started = moment(target.snapshot.get("started")) or target.since

    async def check(name: str) -> str | None:
        ref = builder.state.main.ref.beside(CONFIG_MAP, name)
        try:
            changed = last_change(await builder.api.get(ref, accept=METADATA_ONLY))
        except NotFound:
            return None
        except BackendError:
            return f"{ref} could not be read, so it may have changed since {target.revision} ran."
        if started and changed > started and str(ref) not in restored:
            return (
                f"{ref} changed at {changed:%Y-%m-%d %H:%M} UTC, after the pods of {target.revision} last "
                "started. It is not rolled back."
            )
        return None

    found = await gather(*map(check, sorted(config_uses(template, CONFIG_MAP))))
    builder.draft.warnings += filter(None, found)
