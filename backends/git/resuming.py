"""What the first sync after an emergency pause will put back, because Git still has it."""

import asyncio
import contextlib

from backends.contract import BackendError, Difference, Json, Prepared, Scale, amount
from backends.git.comparison import ref_of
from backends.git.planner import CommitPlanner
from backends.git.survey import Built, Survey
from backends.kubernetes.differences import differences
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.next_sync import MAY_DELETE_CLAIMS
from backends.kubernetes.objects import dig
from backends.kubernetes.templates import config_uses
from backends.oci import Image

PATIENCE = 20  # seconds; Git being down may be why the sync was paused
MOST_NAMED = 8


async def compared_with_git(planner: CommitPlanner, resume: Prepared) -> Prepared:
    """The plan as it is, if the service's build cannot be read."""
    with contextlib.suppress(BackendError, TimeoutError):
        async with asyncio.timeout(PATIENCE):
            seen = await planner.service.cluster.observer.observe()
            survey, _, _ = await planner.survey(await planner.start(seen))
            if not (survey.own and (item := survey.own.item()) and item["kind"] == survey.live.ref.kind):
                return resume
            found = [
                *_of_workload(survey, item, bool(seen.autoscaler)),
                *await _of_config(survey, survey.own),
            ]
            count, deletes = (
                dig(item, "spec", "replicas"),
                [e for e in resume.deletes if e != MAY_DELETE_CLAIMS],
            )
            if not seen.autoscaler and count is not None and count < seen.live.desired:
                deletes += (await planner.service.access.rehearse(Scale(replicas=count), seen)).losses
        more = f", and {len(found) - MOST_NAMED} more" if found[MOST_NAMED:] else ""
        listed = ", ".join(found[:MOST_NAMED]) + more
        loss = f"Git differs from what runs, so the sync changes this: {listed}."
        notes = () if found else ("Git has the image, settings, sizes and count that run now.",)
        known = {"losses": (loss,) if found else (), "deletes": tuple(deletes), "in_sync": not found}
        return resume.model_copy(update=known | {"notes": notes})
    return resume


def _of_workload(survey: Survey, built: Json, autoscaled: bool) -> list[str]:
    live, kind = survey.live, WORKLOAD_KINDS[survey.live.ref.kind]
    changes = differences(kind.template(live.item), kind.template(built), live.container or "")
    found = list(filter(None, map(_in_words, changes)))
    for field in ("suspend",) if autoscaled else ("suspend", "replicas"):
        now, then = (dig(each, "spec", field) for each in (live.item, built))
        if then is not None and then != (now or 0):
            found.append(f"{field} {str(now).lower()} → {str(then).lower()}")
    return found


def _in_words(change: Difference) -> str | None:
    """The cluster adds defaults and respells sizes, and Handrail pins images. None of that is undone."""
    before, after, kind = change.before, change.after, change.address.kind
    if after is None:
        return None
    if change.address.is_image and before:
        old, new = Image.parse(before), Image.parse(after)
        same = (old.name, old.tag) == (new.name, new.tag) and new.digest in (None, old.digest)
        return None if same else f"{change.field} {old.revision} → {new.revision}"
    if kind == "resources" and amount(before) != amount(after):
        return f"{change.field} {before or 'unset'} → {after}"
    is_literal = change.address.setting and not after.startswith("from ")
    return f"the value of {change.field}" if is_literal else None


async def _of_config(survey: Survey, own: Built) -> list[str]:
    live, found = survey.live, []
    reads = config_uses(WORKLOAD_KINDS[live.ref.kind].template(live.item), "ConfigMap")
    for built in own.objects:
        if (ref := ref_of(built, live.ref.namespace)).kind == "ConfigMap" and ref.name in reads:
            now = dig(await survey.service.access.api.find(ref), "data") or {}
            found += [f"{key} of {ref}" for key, x in (built.get("data") or {}).items() if now.get(key) != x]
    return found
