"""Loads `handrail.yaml`: reads it, merges its layers, and reports all of its problems at once."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from backends.contract import BackendKind, Settings, Target
from backends.redaction import Redactor
from bot.config import names
from bot.config.installed import BadPlugin, Installed
from bot.config.names import blocks, texts
from bot.config.problems import ConfigError, faults
from bot.config.resolved import Config, Service
from bot.config.schema import json_schema
from bot.config.settings import ConfigFile, Rules
from bot.config.shape import ANY, Shape, Tidier, file_shape, service_shape, shape_of, suggest
from bot.config.yaml_tree import Block, Items, Place, Problem, Unreadable, decode, read
from bot.domain.quantities import counted

__all__ = ["ConfigError", "json_schema", "load", "parse"]

LARGEST = 2_000_000  # bytes
MOST_WORKLOADS = 50_000
S = TypeVar("S", bound=Settings)


def load(path: Path, installed: Installed, data: bytes | None = None) -> Config:
    """With `data`, it loads what the file would be with those bytes in it."""
    try:
        if data is None:
            with path.open("rb") as file:
                data = file.read(LARGEST + 1)
        if len(data) > LARGEST:
            raise Unreadable(Place(0), "The file is over 2 MB. Check that it is the config")
        return parse(decode(data), installed, name=str(path), folder=path.absolute().parent)
    except FileNotFoundError:
        problem = Problem(Place(0), "There is no such file. Run `handrail init`, or name one with --config")
    except OSError as error:
        problem = Problem(
            Place(0), f"It cannot be read: {error.strerror}. Name a readable file with --config"
        )
    except Unreadable as error:
        problem = error.problem
    raise ConfigError(str(path), [problem])


def parse(text: str, installed: Installed, *, name: str = "handrail.yaml", folder: Path = Path()) -> Config:
    problems: list[Problem] = []
    try:
        tree = read(text, problems)
        if not isinstance(tree, Block):
            what = "is empty" if tree is None else "is not a block of keys"
            raise Unreadable(
                Place(1),
                f"The file {what}. It needs `backends`, `environments` and `services`; see `handrail init`",
            )
        extended = _with_plugins(tree, installed, problems)
        config = _Loader(tree, extended, problems).config(folder) if extended else None
    except Unreadable as error:
        raise ConfigError(name, [*problems, error.problem]) from None
    if config is None or problems:
        raise ConfigError(name, problems)
    return config


def _with_plugins(tree: Block, installed: Installed, problems: list[Problem]) -> Installed | None:
    """None if one is bad, since its kinds and actions would each be reported as unknown too."""
    one = tree.get("plugins")
    before = len(problems)
    for name, place in [(one, tree.places["plugins"])] if isinstance(one, str) else texts(tree, "plugins"):
        try:
            installed = installed.with_plugins([name])
        except BadPlugin as error:
            problems.append(Problem(place, str(error)))
    return installed if len(problems) == before else None


def _merge(below: Any, above: Block, shape: Shape) -> Block:
    merged = Block()
    if isinstance(below, Block):
        merged.update(below)
        merged.places.update(below.places)
        merged.spoiled = below.spoiled
    merged.spoiled |= above.spoiled
    for key, value in above.items():
        inner = shape.of(key)
        if inner is None:
            continue  # the layer's own key, such as `aliases`
        if value is None and not inner.nullable:
            merged.pop(key, None)
        else:
            value = _merge(merged.get(key), value, inner) if isinstance(value, Block) else value
            merged.put(key, value, above.places[key])
    return merged


def _only(block: Block, shape: Shape) -> Block:
    part = Block()
    part.update({key: value for key, value in block.items() if key in (shape.keys or ())})
    part.places, part.spoiled = block.places, block.spoiled
    return part


class _Loader:
    def __init__(self, tree: Block, installed: Installed, problems: list[Problem]) -> None:
        self._kinds = kinds = installed.backends
        self._changes = installed.self_approvable
        self._problems = problems
        self._kind_of: dict[str, BackendKind | None] = {}
        if isinstance(backends := tree.get("backends"), Block):
            for name, block in backends.items():
                self._kind_of[name] = kinds.get(str(block.get("kind"))) if isinstance(block, Block) else None
        self._tree = Tidier(problems).block(tree, file_shape(self._kind_of, kinds))
        self._shape = service_shape(kinds.values())
        self._environments = blocks(self._tree, "environments")
        self._shared: dict[tuple[object, ...], Place] = {}  # faults that a lower layer has by itself
        self._valid: dict[tuple[type, str], Any] = {}  # most services have the same rules, and share them
        self._lacking: dict[tuple[str, str], list[Place]] = {}

    def config(self, folder: Path) -> Config | None:
        self._check_size()
        file = self._validate(ConfigFile, self._tree, Place(1))
        backends = self._backends()
        self._problems += names.problems(self._tree)
        self._check_default()
        self._check_references()
        services = self._services()
        return Config(file, folder, backends, services) if file else None

    def _check_size(self) -> None:
        listed = (block.get("only_in") for block in blocks(self._tree, "services").values())
        if (
            sum(len(each if isinstance(each, Items) else self._environments) for each in listed)
            > MOST_WORKLOADS
        ):
            raise Unreadable(
                self._tree.places["services"],
                f"has over {MOST_WORKLOADS:,} workloads, counting a service once for each environment "
                "that it runs in. Narrow them with `only_in`, or run several bots",
            )

    def _report(self, place: Place, message: str) -> None:
        self._problems.append(Problem(place, message))

    def _validate(self, model: type[S], block: Block, place: Place) -> S | None:
        try:
            return model.model_validate(block)
        except ValidationError as error:
            self._problems += [fault.problem for fault in faults(error, block, place)]
            return None

    def _backends(self) -> dict[str, Settings]:
        backends = {}
        for name, block in blocks(self._tree, "backends").items():
            if kind := self._kind_of[name]:
                own = _only(block, shape_of(kind.settings))
                if settings := self._validate(kind.settings, own, self._tree["backends"].places[name]):
                    backends[name] = settings
            elif isinstance(given := block.get("kind"), str):
                message = f'"{given}" is not a kind of backend. {suggest(given, self._kinds)}'
                self._report(block.places["kind"], message)
        return backends

    def _check_default(self) -> None:
        marked = [name for name, block in self._environments.items() if block.get("default") is True]
        for name in marked[1:]:
            place = self._environments[name].places["default"]
            self._report(place, f"is a second default, after {marked[0]}. Keep one")

    def _check_references(self) -> None:
        if isinstance(mcp := self._tree.get("mcp"), Block):
            for client in blocks(mcp, "clients").values():
                for name, place in texts(client, "environments"):
                    self._is_environment(name, place)
        if isinstance(redaction := self._tree.get("redaction"), Block):
            for pattern, place in texts(redaction, "patterns"):
                try:
                    Redactor([pattern])
                except ValueError as error:
                    self._report(place, str(error))

    def _is_environment(self, name: str, place: Place) -> bool:
        if problem := names.unknown(self._tree, "environments", name):
            self._report(place, problem)
        return name in self._environments

    def _services(self) -> dict[tuple[str, str], Service]:
        base = _merge(None, _only(self._tree, Shape({"metrics": ANY})), self._shape)
        base.spoiled = False
        self._note_shared(base)
        if isinstance(defaults := self._tree.get("defaults"), Block):
            self._note_shared(base := _merge(base, defaults, self._shape))
        bases = {name: _merge(base, block, self._shape) for name, block in self._environments.items()}
        for name, merged in bases.items():
            self._note_shared(merged, name)

        services = {}
        for name, block in blocks(self._tree, "services").items():
            place, overrides = self._tree["services"].places[name], blocks(block, "environments")
            kinds = []
            for environment in self._runs_in(block):
                merged = _merge(bases[environment], block, self._shape)
                if (override := overrides.get(environment)) is not None:
                    merged = _merge(merged, override, self._shape)
                backend = self._backend(merged, environment)
                kind = self._kind_of.get(backend or "")
                kinds.append(kind)
                rules = self._merged(Rules, merged, environment, place)
                placement = kind and self._merged(kind.placement, merged, environment, place)
                self._check_used(override, [kind])
                if rules:
                    self._check_quorum(rules, merged)
                if rules and backend and placement:
                    services[name, environment] = Service(
                        Target(name, environment, placement), backend, rules
                    )
            self._check_used(block, kinds)
        for (environment, message), places in self._lacking.items():
            others = f" and {counted(len(places) - 1, 'more service')}" if places[1:] else ""
            self._report(places[0], f"in {environment}{others}: {message}")
        return services

    def _runs_in(self, service: Block) -> list[str]:
        found = list(self._environments)
        if isinstance(service.get("only_in"), Items):
            if not service["only_in"]:
                self._report(
                    service.places["only_in"], "is empty. List an environment, or remove the service"
                )
            listed = {name for name, place in texts(service, "only_in") if self._is_environment(name, place)}
            found = [name for name in found if name in listed]
        for name in blocks(service, "environments"):
            place = service["environments"].places[name]
            if self._is_environment(name, place) and name not in found:
                self._report(place, "is left out by `only_in`. Add it there, or remove this block")
        return found

    def _backend(self, merged: Block, environment: str) -> str | None:
        name = merged.get("backend")
        if name is None and len(self._kind_of) == 1:
            return next(iter(self._kind_of))
        if name is None and self._kind_of and not merged.spoiled:
            place = self._tree["environments"].places[environment]
            self._report(
                place, f"does not say which backend. Set `backend` to one of: {', '.join(self._kind_of)}"
            )
        elif isinstance(name, str) and self._kind_of and name not in self._kind_of:
            self._report(
                merged.places["backend"], f'"{name}" is not a backend. {suggest(name, self._kind_of)}'
            )
        return name if isinstance(name, str) else None

    def _note_shared(self, merged: Block, environment: str | None = None) -> None:
        """Find what a shared layer gets wrong by itself, so that it is blamed and not its heirs."""
        try:
            Rules.model_validate(_only(merged, shape_of(Rules)), context=self._changes)
        except ValidationError as error:
            for fault in faults(error, merged, Place(1)):
                if fault.of_block:  # which a higher layer may yet put right
                    self._shared.setdefault(
                        (environment, fault.keys, fault.problem.message), fault.problem.place
                    )
                else:
                    self._problems.append(fault.problem)

    def _merged(self, model: type[S], merged: Block, environment: str, place: Place) -> S | None:
        part = _only(merged, shape_of(model))
        for key, value in list(part.items()):
            if value is None and not (shape_of(model).of(key) or ANY).nullable:
                del part[key]  # another kind's key of the same name may be null
        try:
            if (same := (model, repr(part))) not in self._valid:
                self._valid[same] = model.model_validate(
                    part, context=self._changes if model is Rules else None
                )
            found: S = self._valid[same]
            return found
        except ValidationError as error:
            for fault in faults(error, part, place):
                at, message = fault.problem.place, fault.problem.message
                if not fault.keys:
                    self._lacking.setdefault((environment, message), []).append(place)
                    continue
                for layer in (environment, None):
                    at = self._shared.get((layer, fault.keys, message), at)
                self._report(at, message)
            return None

    def _check_used(self, block: Block | None, kinds: list[BackendKind | None]) -> None:
        """A key written for this very service must mean something to one of its backends."""
        if not block or not kinds or None in kinds:
            return
        for key in block:
            if shape_of(Rules).of(key) or self._shape.of(key) is None:
                continue
            if not any(kind and shape_of(kind.placement).of(key) for kind in kinds):
                owner = next(name for name, kind in self._kinds.items() if shape_of(kind.placement).of(key))
                message = f"is a key of {owner} backends, which this is not on. Remove it, or set `backend`"
                self._report(block.places[key], message)

    def _check_quorum(self, rules: Rules, merged: Block) -> None:
        people = set(rules.approvers)
        if (
            rules.approvals == 1
            or rules.read_only
            or merged.spoiled
            or any(m.startswith("S") for m in people)
        ):
            return
        if rules.approvals > len(people):
            listed = merged.places.get("approvers")
            who = f"line {listed.line} lists" if listed else "there are"
            message = f"asks for {rules.approvals}, but {who} {counted(len(people), 'approver')}"
            self._report(merged.places["approvals"], f"{message}. Add approvers or a group, or lower it")
