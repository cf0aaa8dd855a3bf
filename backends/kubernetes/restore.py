"""The plan that brings back a recorded version."""

import asyncio
import contextlib
from dataclasses import replace
from datetime import datetime

from backends.cancellation import gather
from backends.contract import BackendError, Json, Prepared, Refused, Restore, Unreachable, Version
from backends.kubernetes.api import METADATA_ONLY, NotFound
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.merge import carry_edits
from backends.kubernetes.objects import annotations_of, created, moment
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import BARRIER, config_maps, containers, image_of, with_image
from backends.kubernetes.versions import image_id_of
from backends.oci import Image

REGISTRY_SECONDS = 2  # a registry that is down never holds up a rollback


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
    if (base := change.keep_edits_since) and "template" in base.snapshot:
        artifact = str(image_of(template, container))
        template = carry_edits(
            with_image(base.snapshot["template"], base.snapshot["container"], artifact),
            with_image(main.template, builder.state.container, artifact),
            template,
        )
    template, _ = await gather(
        _pin_if_needed(builder, template, container, target), _check_config_maps(builder, template, target)
    )
    # A barrier belongs to the release that it came with.
    barrier = target.snapshot.get("barrier")
    leaves = builder.live.release != target.release and annotations_of(main.workload).get(BARRIER) != barrier
    extra = {"metadata": {"annotations": {BARRIER: barrier}}} if leaves else None
    result = await builder.roll_out(template, f"Restore {main.ref} to {target.revision}", extra=extra)
    if restored := sorted(
        {name for _, name in _variables(main.kind.template(result)) - _variables(main.template)}
    ):
        builder.draft.notes.append(
            f"This brings back env {', '.join(restored)}. A later `kubectl apply` or `helm upgrade` will not "
            "remove it again; `kubectl set env` will."
        )
    return builder.finish_rollout(result, target.release, going_back=True)


def _name(container: Json) -> str:
    return str(container["name"])


def _variables(template: Json) -> set[tuple[str, str]]:
    return {
        (each["name"], variable["name"]) for each in containers(template) for variable in each.get("env", ())
    }


async def _pin_if_needed(builder: PlanBuilder, template: Json, container: str, target: Version) -> Json:
    """Adding a digest replaces healthy pods, so it is added only when the tag cannot be trusted."""
    draft = builder.draft
    image = image_of(template, container)
    exact = replace(image, digest=target.release) if target.snapshot.get("pullable") else image
    pods = [pod for pod in builder.state.running(template) if is_ready(pod)]
    running = bool(pods) and (
        image == exact or all(image_id_of(pod, container).endswith(str(target.release)) for pod in pods)
    )
    answers = await _digests(builder, image, exact)
    if answers is None:
        draft.notes.append(f"The registry could not be asked whether {target.revision} is still there.")
        verbatim = running or builder.state.location.placement.immutable_tags
    else:
        by_tag, by_digest = answers
        if by_digest is None:
            draft.warnings.append(
                f"The image of {target.revision} is gone from the registry. "
                "New pods can start only on nodes that still hold a copy."
            )
        verbatim = (
            by_tag == target.release
            or not target.release
            or (running and len(pods) >= builder.state.serving.replicas)
        )
        if not verbatim and image != exact:
            fate = "has moved" if by_tag else "is gone"
            draft.notes.append(f"The tag {image.revision} {fate}, so the recorded digest is pinned.")
    return template if verbatim else with_image(template, container, str(exact))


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


async def _check_config_maps(builder: PlanBuilder, template: Json, target: Version) -> None:
    """Pods read their config when they start, so the last start that worked is the time that counts."""
    started = moment(target.snapshot.get("started")) or target.since

    async def check(name: str, needed: bool) -> str | None:
        ref = builder.state.main.ref.beside("ConfigMap", name)
        try:
            changed = _last_change(await builder.api.get(ref, accept=METADATA_ONLY))
        except NotFound:
            return f"{ref}, which {target.revision} needs, no longer exists." if needed else None
        except BackendError:
            return f"{ref} could not be read, so it may have changed since {target.revision} ran."
        if started and changed > started:
            return (
                f"{ref} changed at {changed:%Y-%m-%d %H:%M} UTC, after the pods of {target.revision} last "
                "started. It is not rolled back."
            )
        return None

    found = await gather(*(check(*use) for use in sorted(config_maps(template).items())))
    builder.draft.warnings += filter(None, found)


def _last_change(config_map: Json) -> datetime:
    entries = config_map["metadata"].get("managedFields", ())
    writers = [each for each in entries if {"f:data", "f:binaryData"} & each.get("fieldsV1", {}).keys()]
    return max([created(config_map), *filter(None, (moment(each.get("time")) for each in writers))])
