"""Where an image or a replica count is written in a kustomization, Helm values or a manifest."""

import re

from backends.contract import Refused, Value
from backends.git.document import Document, Keys
from backends.git.settings import GitSource, HelmValues
from backends.kubernetes.kinds import DEFAULT_KIND, kind_spelled
from backends.oci import Image


class DesiredState(Value):
    """One workload, and the image or the count that it should have."""

    kind: str  # in lower case
    name: str
    namespace: str
    container: str | None
    running: str  # the image in the cluster, by which its entry is found
    image: str | None = None
    replicas: int | None = None


def edit(text: str, path: str, source: GitSource, desired: DesiredState) -> str:
    document = Document(text, path)
    if source.file_format == "kustomize":
        _kustomize(document, source, desired)
    elif source.file_format == "helm":
        _helm(document, source.values or HelmValues(), desired)
    else:
        _manifest(document, source, desired)
    return document.text


def _same_repository(name: object, image: Image) -> bool:
    other = Image.parse(str(name))
    return (other.registry, other.repository) == (image.registry, image.repository)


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
    in_tag = "@" in str(document.get((*at, "newTag"))) and image.tag and image.digest
    tag, digest = (f"{image.tag}@{image.digest}", None) if in_tag else (image.tag, image.digest)
    for key, value in (("newTag", tag), ("digest", digest)):
        if value:
            document.set((*at, key), value)
        else:
            document.remove((*at, key))
    return None


def _keys(document: Document, dotted: str) -> Keys:
    """`a.b[0].c`, with `\\.` for a dot in a key, as in `helm --set`."""
    keys: list[str | int] = []
    for index, key in re.findall(r"\[(\d+)\]|((?:\\.|[^.\[])+)", dotted):
        keys.append(int(index) if index else key.replace("\\.", "."))
    numbers = range(len(document.data))
    return next((n for n in numbers if document.has((n, *keys))), 0), *keys


def _helm(document: Document, values: HelmValues, desired: DesiredState) -> None:
    def written(setting: str) -> Keys:
        # A value that the chart does not read would be committed and change nothing.
        keys = _keys(document, getattr(values, setting))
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
    digest = _keys(document, values.digest) if values.digest else (*tag[:-1], "digest")
    if values.digest or document.has(digest):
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
