"""What a set of pods runs, and what put it there. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from backends.contract import Json, Version
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.kinds.base import WorkloadKind
from backends.kubernetes.objects import (
    annotations_of,
    created,
    dig,
    fingerprint,
    labels_of,
    moment,
    tool_named,
    writers_of,
)
from backends.kubernetes.pod_sizes import sizes_in_force
from backends.kubernetes.templates import BARRIER, config_fingerprint, image_of
from backends.oci import DIGEST, Image

WRITTEN = "handrail/written"  # a label, since we leave no trace in managedFields
SCALE_PATHS = ("spec", "replicas"), ("spec", "suspend")
SIZES = "sizes"  # in a snapshot: those of the newest pod, which the template may not give


def version_of(
    template: Json,
    container: str,
    holder: Json,
    pods: Sequence[Json] = (),
    *,
    tool: str | None = None,
    since: datetime | None = None,
) -> Version:
    """`holder` is the workload, or the revision that copied its annotations."""
    image = image_of(template, container)
    # A moved tag leaves two digests in one ReplicaSet. The oldest pod's keeps the answer steady.
    oldest_first = sorted(
        pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"])
    )
    image_id = next(filter(None, (image_id_of(pod, container) for pod in oldest_first)), "")
    pulled = DIGEST.search(image_id)
    # A node that has the same image from two repositories may name either, each with its own digest.
    on_node = image_id.rpartition("://")[2]
    foreign = "@" in on_node and not Image.parse(on_node).shares_repository(image)
    barrier = annotations_of(holder).get(BARRIER)
    started = max((created(pod) for pod in pods if is_ready(pod)), default=None)
    return Version(
        revision=image.revision,
        artifact=str(image),
        release=image.digest or (pulled[0] if pulled and not foreign else None),
        build=on_node if pulled and foreign and not image.digest else None,
        config=config_fingerprint(template, container),
        rollout=fingerprint(template),
        snapshot={
            "template": template,
            "container": container,
            "barrier": barrier,
            # An image that was loaded onto the node has an id that no registry knows.
            "pullable": bool(image.digest) or "@" in image_id,
            **({SIZES: sizes} if (sizes := sizes_in_force(oldest_first[::-1], container)) else {}),
            "started": started.isoformat() if started else None,
        },
        barrier=annotations_of(template).get(BARRIER) or barrier or None,
        tool=tool,
        since=since,
        # Someone may have moved the tag on and left the digest. We write the two together.
        unconfirmed=bool(image.tag and image.digest and tool not in (None, "handrail")),
    )


def image_id_of(pod: Json, container: str) -> str:
    statuses = dig(pod, "status", "containerStatuses") or ()
    return next((status.get("imageID", "") for status in statuses if status["name"] == container), "")


def scale_tool_of(workload: Json) -> str | None:
    """A write that changes a value takes it from all its other owners, so only a sole owner is its author."""
    tools = {tool_named(entry) for entry in writers_of(workload, *SCALE_PATHS)}
    return tools.pop() if len(tools) == 1 else None


def written_mark(kind: WorkloadKind, workload: Json, rollout: str) -> str:
    """Names our template, and the last outside write before it by the server's own clock."""
    times = filter(None, (moment(entry.get("time")) for entry in writers_of(workload, kind.template_path)))
    return f"{rollout}.{int(max((time.timestamp() for time in times), default=0))}"


def tool_of(kind: WorkloadKind, workload: Json, rollout: str) -> str | None:
    ours, _, outside = labels_of(workload).get(WRITTEN, "").partition(".")
    if ours == rollout and outside.isdecimal() and int(written_mark(kind, workload, "")[1:]) <= int(outside):
        return "handrail"
    # Times are whole seconds. In a tie, the entry with fewer fields is the edit made on top.
    writers = writers_of(workload, kind.template_path)
    last = max(writers, key=lambda entry: (entry.get("time", ""), -len(str(entry["fieldsV1"]))), default={})
    return tool_named(last)
