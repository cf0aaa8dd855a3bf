"""Plans for a canary: a second workload behind the same Service, either ours or the team's."""

from backends.contract import (
    Cohort,
    Json,
    Prepared,
    PromoteCanary,
    Refused,
    RemoveCanary,
    StartCanary,
)
from backends.kubernetes.api import Forbidden
from backends.kubernetes.differences import differences
from backends.kubernetes.kinds import DEFAULT_KIND
from backends.kubernetes.location import Location
from backends.kubernetes.objects import Ref, annotations_of, counted, dig, labels_of, uid_of
from backends.kubernetes.observation import WorkloadObjects
from backends.kubernetes.plans import REPLICAS, Draft, Goal, Guard, Write, rollout_paths
from backends.kubernetes.rollouts import PlanBuilder, runs_exactly
from backends.kubernetes.templates import app_container, image_of, with_image
from backends.kubernetes.versions import version_of
from backends.oci import Image

CANARY = "handrail/canary"
USUAL_REPLICAS = "handrail/usual-replicas"  # of the team's canary, while ours is the count that it runs
_NAME_LABELS = ("app", "app.kubernetes.io/name")  # what dashboards and network policies go by


async def start(builder: PlanBuilder, change: StartCanary) -> Prepared:
    state, draft = builder.state, builder.draft
    main, ref, count = state.main, state.location.canary, change.count
    if stage := state.stage:
        raise Refused(
            f"{stage.controller} runs the canaries of {main.ref}. Deploy it whole, and it starts one."
        )
    assert ref, "only a service that can have a canary lists this change"
    if count < 1:
        raise Refused("A canary needs at least 1 pod.")
    draft.relies_on(Guard.of(main.ref, main.workload, *rollout_paths(main.kind)))
    image = await builder.pin(image_of(main.template, state.container), change)
    if runs_exactly(state, image):
        raise Refused(f"{main.ref} already runs {image.revision}, so a canary of it would show nothing.")
    description = f"Run {counted(count, 'pod')} of {image.revision} in {ref}"
    if state.location.placement.canary:
        if state.canary is None:
            raise Refused(f"There is no {ref} in namespace {ref.namespace}. Create it, or remove `canary`.")
        base = state.canary.template
        container = app_container(base, state.location, strict=False)
        extra: Json = {}
        if count != state.canary.replicas:
            usual = annotations_of(state.canary.workload).get(USUAL_REPLICAS, str(state.canary.replicas))
            extra = {"spec": {"replicas": count}, "metadata": {"annotations": {USUAL_REPLICAS: usual}}}
        template = with_image(base, container, str(image))
        result = await builder.patch_template(state.canary, template, description, extra=extra)
    else:
        base, container = main.template, state.container
        # No sync is paused for a workload that Git does not know, but its promotion must be possible.
        await builder.gitops.check_owner(Draft(draft.pause_sync), main.ref, main.workload)
        result = await _run_ours(builder, ref, with_image(base, container, str(image)), count, description)
    template = DEFAULT_KIND.template(result)
    version = version_of(template, container, result)
    return draft.finish(
        Goal(kind="canary", uid=uid_of(main.workload), rollout=version.rollout, count=count),
        before=builder.live.revision,
        after=f"{image.revision} on {counted(count, 'canary pod')}",
        verify="canary",
        version=version,
        differences=differences(base, template | {"metadata": base["metadata"]}, container),
        replaces_instances=False,
    )


async def remove(builder: PlanBuilder, change: RemoveCanary) -> Prepared:
    objects, canary = _running(builder)
    live = builder.live
    await _retire(builder, objects, live.artifact)
    return builder.draft.finish(
        Goal(kind="no canary", uid=uid_of(builder.state.main.workload), rollout=canary.version.rollout),
        before=f"{canary.version.revision} on {counted(canary.desired, 'canary pod')}",
        after=f"{live.revision} only",
        verify="write",
        replaces_instances=False,
    )


async def promote(builder: PlanBuilder, change: PromoteCanary) -> Prepared:
    objects, canary = _running(builder)
    main, version = builder.state.main, canary.version
    image = Image.parse(version.artifact)
    if version.snapshot["pullable"]:  # what the canary's pods run, wherever its tag points now
        image = Image(image.name, image.tag, version.release)
    builder.draft.relies_on(Guard.of(objects.ref, objects.workload, objects.kind.template_path))
    template = with_image(main.template, builder.state.container, str(image))
    result = await builder.roll_out(template, f"Set the image of {main.ref} to {image.revision}")
    await _retire(builder, objects, version.artifact)
    return builder.finish_rollout(result, version.release)


def none_running(location: Location) -> str:
    return f"{location.service} has no canary running. Start one with `deploy … canary 1`."


def _running(builder: PlanBuilder) -> tuple[WorkloadObjects, Cohort]:
    state = builder.state
    canary = state.observe(builder.reader.clock.now()).canary
    if state.canary is None or canary is None:
        raise Refused(none_running(state.location))
    return state.canary, canary


async def _retire(builder: PlanBuilder, objects: WorkloadObjects, image: str) -> None:
    """Delete our canary. The team's stays, on this image and at the size that it had."""
    location = builder.state.location
    if not location.placement.canary:
        _check_ours(objects)
        guard = Guard.of(objects.ref, objects.workload, objects.kind.template_path)
        builder.draft.add(f"Delete {objects.ref}", Write(verb="delete", ref=objects.ref), guard)
        return
    usual = annotations_of(objects.workload).get(USUAL_REPLICAS, "")
    extra: Json = {}
    if usual.isdecimal():
        extra = {"spec": {"replicas": int(usual)}, "metadata": {"annotations": {USUAL_REPLICAS: None}}}
    template = with_image(objects.template, app_container(objects.template, location, strict=False), image)
    size = counted(int(usual) if extra else objects.replicas, "pod")
    outcome = f"{size} of {Image.parse(image).revision}"
    builder.draft.notes.append(f"{objects.ref} stays, with {outcome}.")
    await builder.patch_template(objects, template, f"Put {objects.ref} at {outcome}", extra=extra)


def _check_ours(objects: WorkloadObjects) -> None:
    if CANARY not in labels_of(objects.workload):
        raise Refused(
            f"Handrail did not make {objects.ref}, so it leaves it alone. Name it in `canary`, or rename it."
        )


async def _run_ours(builder: PlanBuilder, ref: Ref, template: Json, count: int, description: str) -> Json:
    main, existing, draft = builder.state.main, builder.state.canary, builder.draft
    own = {CANARY: ref.name}
    template["metadata"]["labels"] = await _labels(builder) | own
    if existing:
        _check_ours(existing)
        extra = {"spec": {"replicas": count}} if count != existing.replicas else {}
        return await builder.patch_template(existing, template, description, extra=extra)
    of_its_kind = {"apiVersion": main.kind.api_version, "kind": main.kind.name}
    parent = of_its_kind | {"name": main.ref.name, "uid": uid_of(main.workload)}
    body: Json = of_its_kind | {
        "metadata": {"name": ref.name, "labels": own, "ownerReferences": [parent]},
        "spec": {
            "replicas": 0,
            "revisionHistoryLimit": 0,
            "selector": {"matchLabels": own},
            "template": template,
        },
    }
    full_size = body | {"spec": body["spec"] | {"replicas": count}}
    result, warnings = await builder.api.dry_run("POST", ref._replace(name=""), full_size)
    draft.warnings += warnings
    # A create cannot be fenced, so it starts no pods. The scale that follows can be.
    idle = (REPLICAS, 0), (("metadata", "labels", CANARY), ref.name)
    guard = draft.create(f"Create {ref} with no pods", Write(verb="create", ref=ref, body=body), *idle)
    draft.add(description, Write(verb="patch", ref=ref, body={"spec": {"replicas": count}}), guard)
    return result


async def _labels(builder: PlanBuilder) -> dict[str, str]:
    """The main pods' labels, less one that their selector needs and no Service does, if there is one."""
    main, draft = builder.state.main, builder.draft
    labels = labels_of(main.template)
    try:
        services = await builder.api.items(main.ref.beside("Service"))
    except Forbidden:
        needed = set(labels)
    else:
        selectors = [dig(service, "spec", "selector") or {} for service in services]
        needed = {key for selector in selectors if selector.items() <= labels.items() for key in selector}
        if not needed:
            draft.warnings.append(
                f"No Service selects the pods of {main.ref}, so none will send the canary traffic."
            )
    selected = main.workload["spec"]["selector"].get("matchLabels", {})
    spare = sorted(selected.keys() - needed - set(_NAME_LABELS))
    if spare:
        draft.notes.append(
            f"The canary goes without the label {spare[0]}, so that the main pods' autoscaler and disruption "
            "budget leave it out."
        )
        return {key: value for key, value in labels.items() if key != spare[0]}
    text = (
        f"The canary needs the labels of {main.ref}, so its HPA and disruption budget count the canary too."
    )
    (draft.warnings if builder.state.hpa else draft.notes).append(text)
    return labels
