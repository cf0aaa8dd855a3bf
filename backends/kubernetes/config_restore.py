"""The part of a plan that gives a ConfigMap's keys the values that they had, or are to have."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from backends.cancellation import gather
from backends.contract import AlsoMoved, ConfigEdit, Difference, Json, Prepared, Refused
from backends.kubernetes.api import Forbidden, NotFound
from backends.kubernetes.config_sources import CONFIG_MAP
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import (
    Ref,
    address_of,
    controller_of,
    created,
    dig,
    fingerprint,
    moment,
    name_of,
    without_hashes,
)
from backends.kubernetes.plans import Edit, Guard, Write, patch_of
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import RESTARTED_AT, config_uses, with_annotation


@dataclass
class PutBack:
    edits: list[Edit] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    readers: list[AlsoMoved] = field(default_factory=list)
    restart: bool = False  # the running pods may hold the values that go


async def put_back(
    builder: PlanBuilder, changes: Sequence[ConfigEdit], *, verb: str = "Put back", check_owner: bool = True
) -> PutBack:
    found, main = PutBack(), builder.state.main
    for source in dict.fromkeys(each.source for each in changes):
        ref = main.ref.beside(CONFIG_MAP, source.partition(" ")[2])
        if (item := await builder.api.find(ref)) is None:
            raise Refused(f"{ref} does not exist, and I never create one. Create it, then ask again.")
        due = [
            each for each in changes if each.source == source and dig(item, "data", each.key) != each.before
        ]
        if moved := [each.key for each in due if dig(item, "data", each.key) != each.after]:
            raise Refused(f"{', '.join(moved)} of {ref} changed again since. Undo the later change first.")
        if not due:
            continue
        edits = [Edit.of(ref, item, ("data", each.key), each.before) for each in due]
        await _draft(builder, ref, item, edits, verb, check_owner)
        found.edits += edits
        found.differences += [each.reversed().shown() for each in due]
        found.readers += await _other_readers(builder, ref, {each.key for each in due})
        found.restart |= _pods_have_it(builder, ref, item)
    return found


def restarted(builder: PlanBuilder, template: Json) -> Json:
    main, now = builder.state.main, builder.reader.clock.now().astimezone(UTC)
    builder.draft.notes.append(
        f"No pod of {main.ref} is replaced. Each reads the config again once someone deletes it."
        if main.on_delete
        else f"{main.ref} is restarted, so that its pods read the config again."
    )
    return with_annotation(template, RESTARTED_AT, now.isoformat(timespec="microseconds"))


async def _draft(
    builder: PlanBuilder, ref: Ref, item: Json, edits: list[Edit], verb: str, check_owner: bool
) -> None:
    write, keys = Write(verb="patch", ref=ref, body=patch_of(edits)), ", ".join(e.path[-1] for e in edits)
    if parent := controller_of(item):
        raise Refused(
            f"{parent['kind']} {parent['name']} controls {ref}, and would undo this. Change it there."
        )
    if check_owner:
        await builder.gitops.check_owner(builder.draft, ref, item)
    # A commit replaces a generated ConfigMap with a new one, so it does not matter if this one is immutable.
    if not builder.draft.rehearsal or without_hashes(ref.name) == ref.name:
        await builder.dry_run(ref, item, write.body)
    guard = Guard.of(ref, item, *(edit.path for edit in edits))
    wanted = tuple((edit.path, fingerprint(edit.after)) for edit in edits)
    builder.draft.add(f"{verb} {keys} of {ref}", write, guard.model_copy(update={"wanted": wanted}))


def _pods_have_it(builder: PlanBuilder, ref: Ref, item: Json) -> bool:
    """Env and a subPath are read once, at the start. Whether an app rereads a file cannot be known."""
    main, pods = builder.state.main, builder.state.serving.active
    use = config_uses(main.template, CONFIG_MAP).get(ref.name)
    if not use or main.kind.scheduled:
        return False
    if not pods:  # As in the middle of a Recreate. The pods that are wanted may start before the approval.
        return builder.state.serving.replicas > 0
    return use.refreshed or any(not is_ready(pod) or _started(pod) >= last_change(item) for pod in pods)


def _started(pod: Json) -> datetime:
    statuses = dig(pod, "status", "containerStatuses") or ()
    return max(
        [created(pod), *filter(None, (moment(dig(s, "state", "running", "startedAt")) for s in statuses))]
    )


def last_change(config_map: Json) -> datetime:
    entries = config_map["metadata"].get("managedFields", ())
    writers = [each for each in entries if {"f:data", "f:binaryData"} & each.get("fieldsV1", {}).keys()]
    return max([created(config_map), *filter(None, (moment(each.get("time")) for each in writers))])


async def _other_readers(builder: PlanBuilder, ref: Ref, keys: set[str]) -> list[AlsoMoved]:
    async def of_kind(kind: str) -> list[Ref]:
        try:
            items = await builder.api.items(ref.beside(kind))
        except Forbidden:
            if not WORKLOAD_KINDS[kind].tool:
                builder.draft.warnings.append(f"Not checked: which {ref.beside(kind)} read {ref} too.")
            return []
        except NotFound:
            return []
        found = []
        for item in items:
            with contextlib.suppress(KeyError, AttributeError):  # its template is another workload's
                use = config_uses(WORKLOAD_KINDS[kind].template(item), CONFIG_MAP).get(ref.name)
                if use and (use.keys is None or use.keys & keys):
                    found.append(ref.beside(kind, name_of(item)))
        return found

    state = builder.state
    own = {state.main.ref, state.serving.ref, state.location.workload, state.location.canary}
    nothing = Prepared(steps=(), before="", after="", verify="write")
    return [
        AlsoMoved(
            name=str(other),
            addresses=(address_of(builder.cluster, other),),
            change=nothing,
            certain=False,
            reads=str(ref),
        )
        for some in await gather(*map(of_kind, WORKLOAD_KINDS))
        for other in some
        if other not in own
    ]
