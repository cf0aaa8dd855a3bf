"""What a commit does to the objects that a build gives, and whether a card can stand for it. No I/O."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from backends.contract import Json
from backends.git.formats import HOLDS_VALUES, DesiredState
from backends.kubernetes.objects import Ref, dig
from backends.oci import DIGEST, TAG, Image

Field = tuple[str | int, ...]
_LABEL = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_ONE_OFF = ("Job", "Pod")  # their names often hold the tag, or random letters


@dataclass(frozen=True)
class Move:
    """One object whose images change, or in the service's own, its count."""

    ref: Ref  # with no namespace if its build leaves that open
    item: Json  # as it will be
    images: dict[str, tuple[str, str]]  # before and after, by container; under "", a chart's value
    following: tuple[str, ...] = ()  # its other fields that follow the tag


@dataclass
class Effect:
    moves: list[Move] = field(default_factory=list)
    relabelled: list[Ref] = field(default_factory=list)  # only their labels or annotations follow the tag
    problems: list[str] = field(default_factory=list)  # each is safe to show


def ref_of(item: Json, namespace: str | None) -> Ref:
    metadata = item["metadata"]
    name = metadata.get("name") or metadata.get("generateName") or ""
    return Ref(str(item["kind"]), str(metadata.get("namespace") or namespace or ""), str(name))


def changes(before: Any, after: Any, at: Field = ()) -> Iterator[tuple[Field, Any, Any]]:
    if isinstance(before or {}, dict) and isinstance(after or {}, dict) and (before or after):
        for key in (before or {}) | (after or {}):
            yield from changes(dig(before, key), dig(after, key), (*at, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from changes(*pair, (*at, index))
    elif before != after:
        yield at, before, after


def compare(
    before: Sequence[Json],
    after: Sequence[Json],
    desired: DesiredState,
    namespace: str | None,
    own: Ref | None = None,
    again: Sequence[Json] | None = None,
) -> Effect:
    """`again` is `before`, built once more: what differs between those two is random."""
    effect = Effect()
    noise = {
        (ref, at)
        for ref, old, new in _pairs(before, again or before, namespace)
        if old and new
        for at, _, _ in changes(old, new)
    }
    for ref, old, new in _pairs(before, after, namespace):
        if not (old and new):
            effect.problems.append(f"{ref} would be {'deleted' if old else 'made'}")
        elif found := [each for each in changes(old, new) if (ref, each[0]) not in noise]:
            if desired.image is None:
                _judge_count(effect, ref, new, found, own)
            else:
                _judge_images(effect, ref, new, found, Image.parse(desired.image))
    return effect


def _pairs(
    before: Sequence[Json], after: Sequence[Json], namespace: str | None
) -> Iterator[tuple[Ref, Json | None, Json | None]]:
    left = [(ref_of(item, namespace), item) for item in after]
    gone = []
    for old in before:
        ref = ref_of(old, namespace)
        if (index := next((n for n, (other, _) in enumerate(left) if other == ref), None)) is None:
            gone.append((ref, old))
        else:
            yield ref, old, left.pop(index)[1]
    for ref, old in gone:
        index = next((n for n, (other, _) in enumerate(left) if other.kind == ref.kind in _ONE_OFF), None)
        yield ref, old, None if index is None else left.pop(index)[1]
    for ref, new in left:
        yield ref, None, new


def _judge_count(
    effect: Effect, ref: Ref, item: Json, found: list[tuple[Field, Any, Any]], own: Ref | None
) -> None:
    if ref.kind in HOLDS_VALUES and len(found) == 1:  # the edited value, which another build reads too
        effect.moves.append(Move(ref, item, {}))
        if ref != own:
            effect.problems.append(f"{ref}: {_spelled(found[0][0])} would change")
        return
    for at, was, now in found:
        if at != ("spec", "replicas"):
            effect.problems.append(f"{ref}: {_spelled(at)} would change")
        elif ref == own:
            effect.moves.append(Move(ref, item, {}))
        else:
            effect.problems.append(f"{ref} would go from {1 if was is None else was} to {now} replicas")


def _judge_images(
    effect: Effect, ref: Ref, item: Json, found: list[tuple[Field, Any, Any]], image: Image
) -> None:
    images: dict[str, tuple[str, str]] = {}
    rest = []
    for at, was, now in found:
        if at[-1] == "image" and at[0] == "spec" and isinstance(now, str) and ref.kind not in HOLDS_VALUES:
            images[_container(item, at)] = str(was), now
            if why := _wrong_image(now, str(was), image):
                effect.problems.append(f"{ref}: {why}")
        else:
            rest.append((at, was, now))
    if ref.kind in HOLDS_VALUES:
        _, was, now = next((each for each in rest if image.revision in str(each[2])), rest[0])
        images[""] = _as_image(was), _as_image(now)
    following = []
    for at, _, now in rest:
        if why := _wrong_field(ref, at, now, image, moves=bool(images)):
            effect.problems.append(f"{ref}: {_spelled(at)} {why}")
        following.append(_short(item, at))
    if images:
        effect.moves.append(Move(ref, item, images, tuple(dict.fromkeys(following))))
    else:
        effect.relabelled.append(ref)


def _wrong_image(written: str, was: str, image: Image) -> str | None:
    now = Image.parse(written)
    bad_tag, bad_digest = (
        now.tag and not TAG.fullmatch(now.tag),
        now.digest and not DIGEST.fullmatch(now.digest),
    )
    if bad_tag or bad_digest or written.endswith((":", "@")):
        return f"its image would be {written[:200]}, which is not valid"
    if now.digest and now.digest == image.digest and not now.shares_repository(image):
        return f"{now.name} would get the digest of {image.name}"
    if now.digest and now.digest == Image.parse(was).digest and now.digest != image.digest:
        return f"{now.name} would be named {now.tag} and still run its old digest"
    if now.digest != image.digest and image.revision not in (now.tag or ""):
        return f"its image would be {written[:200]}, not {image.revision}"
    return None


def _wrong_field(ref: Ref, at: Field, now: Any, image: Image, *, moves: bool) -> str | None:
    if ref.kind in HOLDS_VALUES:
        return None if at[0] == "spec" else "would change"
    is_mark = at[-3:-1] in (("metadata", "labels"), ("metadata", "annotations"))
    follows = (is_mark or image.revision in str(now)) and "selector" not in at
    renamed = ref.kind in _ONE_OFF and at == ("metadata", "name")
    if not ((is_mark and len(at) == 3) or (moves and (renamed or (follows and at[0] == "spec")))):
        return "would change"
    if image.digest and image.digest.partition(":")[2][:8] in str(now) and str(now) != str(image):
        return "would hold the digest"
    if is_mark and now is not None and not isinstance(now, str):
        return "would not be text, which Kubernetes refuses"
    if at[-3:-1] == ("metadata", "labels") and not _LABEL.fullmatch(now or ""):
        return "would not be a valid label"
    return None


def _as_image(value: Any) -> str:
    """A chart's value is a whole image, or only its tag."""
    return str(value) if "/" in str(value) else f"chart:{value or 'default'}"


def _at(item: Any, at: Field) -> Any:
    for key in at:
        item = item[key]
    return item


def _container(item: Json, at: Field) -> str:
    return str(_at(item, at[:-1]).get("name") or _spelled(at))


def _short(item: Json, at: Field) -> str:
    if at[-3:-1] in (("metadata", "labels"), ("metadata", "annotations")):
        return f"{str(at[-2])[:-1]} {at[-1]}"
    return f"env {_at(item, at[:-1]).get('name')}" if at[-3:-2] == ("env",) else _spelled(at)


def _spelled(at: Field) -> str:
    """Never with its value, which may be a secret."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in at).lstrip(".")
