"""Where an image or a replica count is written in a kustomization, Helm values or a manifest."""

import re

from backends.contract import Refused, Value
from backends.git.document import Document, Keys
from backends.git.settings import GitSource, HelmValues
from backends.kubernetes.kinds import DEFAULT_KIND, kind_spelled
from backends.oci import Image

# Kinds that hold a chart's values, and where.
HOLDS_VALUES = {
    "HelmRelease": "spec.values",
    "Application": "spec.source.helm.valuesObject",
    "ApplicationSet": "spec.template.spec.source.helm.valuesObject",
}


class DesiredState(Value):
    """One workload, and the image or the count that it should have."""

    kind: str  # in lower case
    name: str
    namespace: str
    container: str | None
    running: str  # the image in the cluster, by which its entry is found
    image: str | None = None
    replicas: int | None = None
    service: str = ""
    release: tuple[str, str] | None = None  # the namespace and name of the HelmRelease that made it


def edit(text: str, path: str, source: GitSource, desired: DesiredState) -> str:
    document = Document(text, path)
    if source.file_format == "kustomize":
        _kustomize(document, source, desired)
    elif source.file_format == "helm":
        _helm(document, source, desired)
    else:
        _manifest(document, source, desired)
    return document.text


def _same_repository(name: object, image: Image) -> bool:
    return Image.parse(str(name)).shares_repository(image)


def _entries(document: Document, keys: Keys) -> list[dict[str, object]]:
    found = document.get(keys)
    return [entry if isinstance(entry, dict) else {} for entry in found] if isinstance(found, list) else []


def _kustomize(document: Document, source: GitSource, desired: DesiredState) -> None:
    if desired.image is None:
        prefix, suffix = (document.get((0, key)) or "" for key in ("namePrefix", "nameSuffix"))
        name = source.name or desired.name.removeprefix(prefix).removesuffix(suffix)
        entries = _entries(document, (0, "replicas"))
        found = [n for n, entry in enumerate(entries) if entry.get("name") in (name, desired.name)]
        if found:
            return document.set((0, "replicas", found[-1], "count"), desired.replicas)
        return document.set((0, "replicas", len(entries)), {"name": name, "count": desired.replicas})

    running, image, entries = (
        Image.parse(desired.running),
        Image.parse(desired.image),
        _entries(document, (0, "images")),
    )
    names = [entry.get("newName") or entry.get("name") for entry in entries]
    found = [
        n for n, name in enumerate(names) if _same_repository(name, running) or _same_repository(name, image)
    ]
    if found[1:]:  # one image under several names
        found = [n for n in found if entries[n].get("name") in (source.name, desired.name)]
        if len(found) != 1:
            raise Refused(
                f"{document.name} has several entries for {running.name}. "
                "Set `git.name` to the `name` of this one."
            )
    at: Keys = (0, "images", found[0] if found else len(entries))
    if not found:
        document.set(at, {"name": running.name})
    if not _same_repository(names[found[0]] if found else running.name, image):
        document.set((*at, "newName"), image.name)
    # A `digest` wins over `newTag`, so one that we added would outlive the team's next bump of the tag.
    in_tag = image.tag and image.digest and not document.get((*at, "digest"))
    tag, digest = (f"{image.tag}@{image.digest}", None) if in_tag else (image.tag, image.digest)
    for key, value in (("newTag", tag), ("digest", digest)):
        if value:
            document.set((*at, key), value)
        else:
            document.remove((*at, key))
    return None


def split_keys(dotted: str) -> tuple[str | int, ...]:
    """`a.b[0].c`, with `\\.` for a dot in a key, as in `helm --set`."""
    found = re.findall(r"\[(\d+)\]|((?:\\.|[^.\[])+)", dotted)
    return tuple(int(index) if index else key.replace("\\.", ".") for index, key in found)


def value_key(source: GitSource, desired: DesiredState) -> str:
    """The Helm value that is edited."""
    values = source.values or HelmValues()
    return values.replicas if desired.image is None else values.image or values.tag


def values_document(document: Document, source: GitSource, desired: DesiredState) -> int:
    """Which document of the file has this service's values."""
    keys = split_keys(value_key(source, desired))
    filled = [n for n, each in enumerate(document.data) if isinstance(each, dict)]
    objects = [n for n in filled if document.get((n, "kind")) and document.get((n, "metadata", "name"))]
    if not objects:
        found = [n for n in filled if document.has((n, *keys))] if filled[1:] else filled or [0]
        if len(found) != 1:
            raise Refused(
                f"{document.name} has {len(filled)} documents with no name, and {len(found)} of them have "
                f"{value_key(source, desired)}. Keep this service's values in a file of their own."
            )
        return found[0]

    def field(number: int, *path: str) -> str | None:
        return str(value) if (value := document.get((number, *path))) else None

    namespace, release = desired.release or (desired.namespace, None)
    able = [n for n in objects if field(n, "kind") in HOLDS_VALUES or document.has((n, *keys))]
    here = [
        n
        for n in able
        if field(n, "metadata", "namespace") in (None, namespace)
        or desired.namespace
        in (field(n, "spec", "targetNamespace"), field(n, "spec", "destination", "namespace"))
        or field(n, "kind") == "ApplicationSet"
    ]
    names = [source.name] if source.name else [release] if release else [desired.name, desired.service]
    for name in names:
        if len(found := [n for n in here if field(n, "metadata", "name") == name]) == 1:
            return found[0]
    if len(able) == 1 and here and not (source.name or release):
        return able[0]
    listed = [
        f"{field(n, 'kind')} {field(n, 'metadata', 'name')}"
        + (f" in {where}" if (where := field(n, "metadata", "namespace")) else "")
        for n in able
    ]
    raise Refused(
        f"Which document of {document.name} is {desired.service or desired.name} in {desired.namespace}? "
        f"It has {', '.join(listed[:10]) or 'none with values for a chart'}. "
        "Set `git.name` to its name, or check `git.path`."
    )


def _helm(document: Document, source: GitSource, desired: DesiredState) -> None:
    values, number = source.values or HelmValues(), values_document(document, source, desired)

    def located(dotted: str) -> Keys:
        inside = HOLDS_VALUES.get(str(document.get((number, "kind"))))
        return number, *split_keys(
            f"{inside}.{dotted}" if inside and not dotted.startswith("spec.") else dotted
        )

    def written(setting: str) -> Keys:
        # A value that the chart does not read would be committed and change nothing.
        keys = located(getattr(values, setting))
        if not document.has(keys) and setting not in values.model_fields_set:
            raise Refused(
                f"{document.name} has no {getattr(values, setting)}. "
                f"Set `git.values.{setting}` to the chart's key."
            )
        return keys

    if desired.image is None:
        return document.set(written("replicas"), desired.replicas)
    if values.image:
        return document.set(written("image"), desired.image)
    image, tag = Image.parse(desired.image), written("tag")
    if not _same_repository(desired.running, image):
        raise Refused(
            f"{image.name} is another repository, and only the tag is written. Change it in {document.name}."
        )
    digest = located(values.digest) if values.digest else (*tag[:-1], "digest")
    # An empty `digest` stays so, since the team's next bump of the tag would not clear it.
    if values.digest or document.get(digest) or (document.has(digest) and not image.tag):
        if image.tag:
            document.set(tag, image.tag)
        if image.digest or document.get(digest):
            document.set(digest, image.digest or "")
    elif image.tag:
        document.set(tag, image.tag + (f"@{image.digest}" if image.digest else ""))
    else:
        raise Refused(f"{document.name} has a place only for a tag. Name a tag, or set `git.values.digest`.")
    return None


def _manifest(document: Document, source: GitSource, desired: DesiredState) -> None:
    name = source.name or desired.name
    objects: list[Keys] = [(n,) for n in range(len(document.data))]
    objects += [(*at, "items", n) for at in objects for n in range(len(_entries(document, (*at, "items"))))]
    found = [
        at
        for at in objects
        if str(document.get((*at, "kind"))).lower() == desired.kind
        and document.get((*at, "metadata", "name")) == name
        and document.get((*at, "metadata", "namespace")) in (None, desired.namespace)
    ]
    if len(found) != 1:
        raise Refused(
            f"{document.name} has {len(found) or 'no'} {desired.kind}/{name} for {desired.namespace}. "
            "Check `git.path`, `git.format` and `git.name`."
        )
    if desired.image is None:
        return document.set((*found[0], "spec", "replicas"), desired.replicas)

    pod = (*found[0], *(kind_spelled(desired.kind) or DEFAULT_KIND).template_path, "spec")
    containers = {
        (*pod, group, n, "image"): entry
        for group in ("containers", "initContainers")
        for n, entry in enumerate(_entries(document, (*pod, group)))
    }
    running = Image.parse(desired.running)
    apps = [each for each in containers.values() if each.get("name") == desired.container]
    apps += [each for each in containers.values() if each.get("image") == desired.running]
    apps += [each for each in containers.values() if _same_repository(each.get("image"), running)]
    if not apps:
        raise Refused(f"No container of {name} in {document.name} runs {running.name}. Set `container`.")
    old = Image.parse(str(apps[0].get("image")))
    for keys, container in containers.items():  # sidecars and init containers that share the image move too
        theirs = Image.parse(str(container.get("image")))
        if (
            container is apps[0]
            or theirs == old
            or (old.tag and (theirs.name, theirs.tag) == (old.name, old.tag))
        ):
            document.set(keys, desired.image)
    return None
