"""Names the other workloads that a commit moves, in the contract's words."""

from collections.abc import Sequence

from backends.contract import AlsoMoved, Json, Prepared, Version
from backends.git.comparison import Effect, Move
from backends.git.formats import DesiredState
from backends.git.survey import Built, Survey
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import Ref, address_of
from backends.kubernetes.plans import Goal
from backends.kubernetes.templates import containers
from backends.oci import Image

MOST_NAMED = 6


def name(also: list[AlsoMoved], watched: list[Json], survey: Survey, built: Built, effect: Effect) -> None:
    """Adds the moves of one build."""
    service, here = survey.service, built.own is not None
    for move in (each for each in effect.moves if each.images):
        ref = move.ref._replace(namespace=move.ref.namespace or (survey.live.ref.namespace if here else ""))
        in_file = service.address(service.path, ref.name)
        if here and not survey.others:  # another environment may be built from this very file
            also.append(_moved(str(ref), (in_file,), move, anonymous=True))
        if move.ref == built.own:
            continue
        label = f"{ref} in {ref.namespace}" if ref.namespace else str(ref)
        in_cluster = address_of(service.access.cluster, ref)
        if here:
            also.append(_moved(label, (in_cluster,), move))
            watched += [_watched(ref, move, certain=True)] if ref.kind in WORKLOAD_KINDS else []
            continue
        addresses = [in_file, service.address(built.build.place, ref.name)]
        # With the same namespace as ours, it is most likely the same name on another cluster.
        if built.build.same_cluster or (not built.build.by and ref.namespace != survey.live.ref.namespace):
            addresses.append(in_cluster)
        also.append(_moved(f"{label}, from {built.build.by or built.build}", tuple(addresses), move))


async def name_likely(
    also: list[AlsoMoved], watched: list[Json], survey: Survey, desired: DesiredState
) -> str | None:
    """With no render, adds what runs the same tag beside it. Gives one such image of another repository."""
    service, live, foreign = survey.service, survey.live, None
    running, image = Image.parse(desired.running), Image.parse(desired.image or "")
    by_name = service.source.file_format == "kustomize"

    def shares(other: Image) -> bool:
        return other.shares_repository(running) if by_name else other.revision == running.revision

    own = WORKLOAD_KINDS[live.ref.kind].template(live.item)
    for ref, template in [(live.ref, own), *await service.access.siblings(live)]:
        old = {each["name"]: Image.parse(each.get("image", "")) for each in containers(template)}
        images = {
            key: (str(each), str(Image(each.name, image.tag))) for key, each in old.items() if shares(each)
        }
        foreign = foreign or next(
            (old[key].name for key in images if not old[key].shares_repository(running)), None
        )
        move = Move(ref, {}, images)
        if images and ref == live.ref and not survey.own:
            also.append(_moved(str(ref), (service.address(service.path, ref.name),), move, anonymous=True))
        elif images and ref != live.ref:
            address = address_of(service.access.cluster, ref)
            also.append(_moved(f"{ref} in {ref.namespace}", (address,), move, certain=False))
            watched.append(_watched(ref, move, certain=False))
    return foreign


def notes(survey: Survey, effects: Sequence[tuple[Built, Effect]]) -> list[str]:
    """What else follows, that is no workload of its own."""
    said, container = [], survey.live.container
    for built, effect in effects:
        for move in effect.moves:
            extras = [
                f"container {key}"
                for key in move.images
                if move.ref == built.own and key not in ("", container)
            ]
            if fields := [*extras, *(move.following if "" not in move.images else ())]:
                said.append(f"In {move.ref}, these follow the tag too: {_some(fields)}.")
        if effect.relabelled:
            said.append(
                f"Labels or annotations follow the tag on: {_some(list(map(str, effect.relabelled)))}."
            )
    others = (built.build for built, effect in effects if effect.moves and not built.own)
    if changed := [build.by or str(build) for build in others]:
        said.append(f"These are built from {survey.service.path} too: {_some(changed)}.")
    return list(dict.fromkeys(said))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (
        f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
    )


def _goal(move: Move, *, exact: bool) -> Json:
    images = {key: after for key, (_, after) in move.images.items()}
    if "" in images or not exact:
        images = {"": Image.parse(next(iter(images.values()))).revision}
    return Goal(kind="images", uid="", images=images).model_dump(mode="json")


def _watched(ref: Ref, move: Move, *, certain: bool) -> Json:
    return {"ref": list(ref), "images": _goal(move, exact=certain)["images"], "certain": certain}


def _moved(
    label: str, addresses: tuple[str, ...], move: Move, *, certain: bool = True, anonymous: bool = False
) -> AlsoMoved:
    before, after = map(Image.parse, next(iter(move.images.values())))
    change = Prepared(
        steps=(),
        before=before.revision,
        after=after.revision,
        verify="rollout",
        goal=_goal(move, exact=certain and not anonymous),
        version=Version(revision=after.revision, artifact=str(after), release=after.digest),
        replaces_instances=True,
    )
    return AlsoMoved(name=label, addresses=addresses, change=change, certain=certain, anonymous=anonymous)
