"""Small readers of the facts, which several checks share."""

from collections.abc import Sequence

from backends.contract import Facts, Json
from backends.kubernetes.diagnosis import has_ended, is_ready
from backends.kubernetes.objects import counted, last_seen, name_of, one_line, uid_of

# Keys of the objects that are not a kind
WORKLOAD = "workload"  # only its kind and name
SELECTED = "pods that a Service selects instead"
LACKS = "what the next pod lacks"  # each has a `kind`, a `name` and a `fault`
SYNC = "sync"  # the workload, and then the object that syncs it


def objects(facts: Facts, kind: str) -> Sequence[Json]:
    return facts.platform.objects.get(kind, ())


def template(facts: Facts) -> Json:
    found: Json = facts.seen.live.version.snapshot["template"]
    return found


def names(facts: Facts) -> set[str]:
    return {facts.service, *map(name_of, objects(facts, WORKLOAD))}


def unready(facts: Facts) -> list[Json]:
    pods = () if facts.seen.schedule else objects(facts, "Pod")
    return [pod for pod in pods if not is_ready(pod) and not has_ended(pod)]


def share(facts: Facts, pods: Sequence[Json]) -> str:
    """Such as "2 of 3 pods"."""
    return f"{len(pods)} of {counted(sum(not has_ended(pod) for pod in objects(facts, 'Pod')), 'pod')}"


def last_event(facts: Facts, subjects: Sequence[Json], *reasons: str, saying: str = "") -> tuple[str, ...]:
    uids = set(map(uid_of, subjects))
    found = [
        each
        for each in objects(facts, "Event")
        if each["involvedObject"].get("uid") in uids
        and each.get("reason") in reasons
        and each.get("message", "").lower().startswith(saying)
    ]
    return (one_line(max(found, key=last_seen).get("message")),) if found else ()
