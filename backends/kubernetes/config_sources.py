"""The ConfigMaps that a workload reads, by key. Of a Secret, only its metadata is ever asked for."""

import contextlib
import time
from collections.abc import Sequence

from backends.cancellation import gather
from backends.contract import ConfigSource, Json, Refused, Variables
from backends.kubernetes.api import Api, NotFound
from backends.kubernetes.objects import Ref, dig, fingerprint, labels_of, tool_named
from backends.kubernetes.plans import OPERATION
from backends.kubernetes.templates import ConfigUse, config_uses, containers, variables_of

CONFIG_MAP, SECRET = "ConfigMap", "Secret"
LARGEST_VALUE = 64_000  # characters; of a larger one, only that it changed is recorded
RIGHTS_LAST = 300  # seconds


class ConfigSources:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._granted: dict[str, tuple[float, bool]] = {}

    async def may_watch_secrets(self, namespace: str) -> bool:
        """Asked first, so that a cluster's audit log shows no attempt where the right was not given."""
        if self._granted.get(namespace, (0, False))[0] < time.monotonic():
            allowed = await self._api.may({"namespace": namespace, "resource": "secrets", "verb": "list"})
            self._granted[namespace] = time.monotonic() + RIGHTS_LAST, allowed
        return self._granted[namespace][1]

    async def of(self, workload: Ref, template: Json) -> list[ConfigSource]:
        maps, secrets = (config_uses(template, kind) for kind in (CONFIG_MAP, SECRET))
        granted = secrets and await self.may_watch_secrets(workload.namespace)
        found = await gather(
            *(self._config_map(workload.beside(CONFIG_MAP, name), use) for name, use in maps.items()),
            *(self.secret(workload.beside(SECRET, name)) for name in (secrets if granted else ())),
        )
        return [each for each in found if each]

    async def _config_map(self, ref: Ref, use: ConfigUse) -> ConfigSource | None:
        keys = None if use.keys is None else tuple(sorted(use.keys))
        try:
            item = await self._api.get(ref)
        except NotFound:
            return ConfigSource(name=str(ref), order=None, keys=keys)
        except Refused:
            return None
        text, binary = (
            {key: value for key, value in (item.get(part) or {}).items() if keys is None or key in keys}
            for part in ("data", "binaryData")
        )
        values = {key: value for key, value in text.items() if len(value) <= LARGEST_VALUE}
        return ConfigSource(
            name=str(ref),
            order=_order(item),
            keys=keys,
            values=values,
            unkept={key: fingerprint(value) for key, value in (text | binary).items() if key not in values},
            tools=_tools(item, keys),
            operation=labels_of(item).get(OPERATION, "").partition(".")[0] or None,
        )

    async def keys_of_secret(self, ref: Ref) -> set[str] | None:
        """By `managedFields`, which name the keys and hold no value. None if they cannot be told."""
        if not await self.may_watch_secrets(ref.namespace):
            return None
        if not (items := await self._metadata(ref)):
            return set()
        entries = items[0]["metadata"].get("managedFields", ())
        parts = [dig(each, "fieldsV1", part) or () for each in entries for part in ("f:data", "f:stringData")]
        return {key[2:] for part in parts for key in part if key.startswith("f:")} or None

    async def secret(self, ref: Ref) -> ConfigSource | None:
        """None if it cannot be read. Ask `may_watch_secrets` first."""
        with contextlib.suppress(Refused):
            items = await self._metadata(ref)
            order, tools = (_order(items[0]), _tools(items[0], ())) if items else (None, {})
            return ConfigSource(name=str(ref), order=order, secret=True, tools=tools)
        return None

    async def _metadata(self, ref: Ref) -> list[Json]:
        collection, named = ref._replace(name=""), f"metadata.name={ref.name}"
        return (await self._api.listing(collection, fields=named, metadata_only=True))[0]


async def known_to(api: Api, namespace: str, pods: Sequence[Json]) -> list[Variables]:
    """For each pod, all that it could print and that Handrail may read. It goes with the pod's log."""

    async def read(name: str) -> dict[str, str]:
        with contextlib.suppress(Refused):
            data = (await api.get(Ref(CONFIG_MAP, namespace, name))).get("data") or {}
            return {key: value for key, value in data.items() if len(value) <= LARGEST_VALUE}
        return {}

    names = list(dict.fromkeys(name for pod in pods for name in config_uses(pod, CONFIG_MAP)))
    maps = dict(zip(names, await gather(*map(read, names)), strict=True))

    def of(pod: Json) -> Variables:
        found = [pair for name in config_uses(pod, CONFIG_MAP) for pair in maps[name].items()]
        # A variable's name may tell of a secret where its key does not.
        for variable in (each for container in containers(pod) for each in container.get("env") or ()):
            source = dig(variable, "valueFrom", "configMapKeyRef") or {}
            if value := maps.get(source.get("name", ""), {}).get(source.get("key", "")):
                found.append((variable["name"], value))
        return (*variables_of(pod), *found)

    return list(map(of, pods))


def _order(item: Json) -> int:
    return int(item["metadata"]["resourceVersion"])


def _tools(item: Json, keys: tuple[str, ...] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in sorted(item["metadata"].get("managedFields", ()), key=lambda each: each.get("time", "")):
        written = [
            key[2:] for part in ("f:data", "f:binaryData") for key in dig(entry, "fieldsV1", part) or ()
        ]
        if written and (tool := tool_named(entry)):
            found |= {key: tool for key in ("", *written) if not key or keys is None or key in keys}
    return found
