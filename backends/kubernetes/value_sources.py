"""Where the app container gets one setting from, by the kubelet's order of precedence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from backends.contract import Json, Refused
from backends.kubernetes.config_sources import CONFIG_MAP, SECRET, ConfigSources
from backends.kubernetes.objects import Ref, dig
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import container_of

_Offer = tuple[str, str, str]  # the kind and name of an object that may hold the value, and under which key


@dataclass(frozen=True)
class Source:
    value: str | None
    config_map: Ref | None = None  # None for a literal in the app's env
    key: str = ""
    doubt: str = ""  # why the app may get another value all the same

    def __str__(self) -> str:
        return f"{self.config_map} {self.key}" if self.config_map else "env"


async def key_of(builder: PlanBuilder, config_map: str, key: str) -> Source:
    ref = builder.state.main.ref.beside(CONFIG_MAP, config_map)
    return Source(dig(await builder.api.find(ref), "data", key), ref, key)


async def source_of(builder: PlanBuilder, name: str) -> Source:
    """As in the container: `env` wins over `envFrom`, and a later entry over an earlier one."""
    main, absent = builder.state.main, None
    app = container_of(main.template, builder.state.container)
    for variable in (each for each in reversed(app.get("env", ())) if each["name"] == name):
        if "valueFrom" not in variable:
            return Source(variable.get("value", ""))
        if not (reference := dig(variable, "valueFrom", "configMapKeyRef")):
            raise _never_set(builder, name, "a Secret or a field")
        ref, key = main.ref.beside(CONFIG_MAP, reference["name"]), reference["key"]
        if (item := await builder.api.find(ref)) or not reference.get("optional"):
            return Source(dig(item, "data", key), ref, key)
        absent = absent or Source(None, ref, key)  # The kubelet skips it, so the next source counts.
    if source := await _first(builder, name, list(_from_env(app, name)), as_file=False):
        return source
    for path in _files(main.template, app, name):
        if source := await _first(builder, name, list(_from_mount(main.template, app, path)), as_file=True):
            return source
    if absent:
        return absent
    raise Refused(
        f"{main.ref} reads no {name} from its env or a ConfigMap, so setting it would do nothing. "
        "Add it to the workload first."
    )


def _never_set(builder: PlanBuilder, name: str, where: object) -> Refused:
    return Refused(f"{builder.state.main.ref} takes {name} from {where}, which I never set. Change it there.")


async def _first(
    builder: PlanBuilder, name: str, offers: Sequence[_Offer], *, as_file: bool
) -> Source | None:
    """`offers` come in the order in which they win."""
    unread: list[str] = []
    for kind, holder, key in offers:
        ref = builder.state.main.ref.beside(kind, holder)
        if kind == SECRET:
            if (keys := await ConfigSources(builder.api).keys_of_secret(ref)) is None:
                unread.append(str(ref))
            elif key in keys:
                raise _never_set(builder, name, ref)
            continue
        item = await builder.api.find(ref)
        if as_file and dig(item, "binaryData", key) is not None:
            raise _never_set(builder, name, f"the binary data of {ref}")
        if (source := Source(dig(item, "data", key), ref, key)).value is not None:
            doubt = (
                f"If {' or '.join(unread)} has {name} too, the app gets that value, since it comes later in "
                f"{'the projected volume' if as_file else '`envFrom`'}. I cannot see its keys, which takes "
                "`rbac.watchSecrets` in the chart."
            )
            return replace(source, doubt=doubt if unread else "")
    return None


def _from_env(app: Json, name: str) -> Iterator[_Offer]:
    for entry in reversed(app.get("envFrom", ())):
        if name.startswith(prefix := entry.get("prefix", "")):
            kind, field = (CONFIG_MAP, "configMapRef") if "configMapRef" in entry else (SECRET, "secretRef")
            yield kind, entry[field]["name"], name.removeprefix(prefix)


def _sources(template: Json, mount: Json) -> list[Json]:
    volume: Json = next((e for e in template["spec"].get("volumes", ()) if e["name"] == mount["name"]), {})
    return dig(volume, "projected", "sources") or [volume]


def _files(template: Json, app: Json, name: str) -> Iterator[PurePosixPath]:
    """Each path at which a ConfigMap would put a key or a file of that name."""
    for mount in app.get("volumeMounts", ()):
        part = PurePosixPath(mount.get("subPath", ""))
        for source in (each for each in _sources(template, mount) if "configMap" in each):
            for item in dig(source, "configMap", "items") or [{"key": name, "path": name}]:
                if name in (item["key"], item["path"]) and (
                    path := PurePosixPath(item["path"])
                ).is_relative_to(part):
                    yield mount["mountPath"] / path.relative_to(part)


def _from_mount(template: Json, app: Json, path: PurePosixPath) -> Iterator[_Offer]:
    """The innermost mount hides the others, and within it a later source overwrites an earlier one."""
    around = (each for each in app["volumeMounts"] if path.is_relative_to(each["mountPath"]))
    mount = max(around, key=lambda each: len(PurePosixPath(each["mountPath"]).parts))
    inner = mount.get("subPath", "") / path.relative_to(mount["mountPath"])
    for source in reversed(_sources(template, mount)):
        for kind, field in ((CONFIG_MAP, "configMap"), (SECRET, "secret")):
            if holder := source.get(field):
                items = holder.get("items") or [{"key": str(inner), "path": str(inner)}]
                keys = (each["key"] for each in reversed(items) if PurePosixPath(each["path"]) == inner)
                yield from ((kind, holder.get("name") or holder["secretName"], key) for key in keys)
