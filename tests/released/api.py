"""Describes `bot.api` as nested dictionaries, in which an addition is a new key and a change is a new value.

Types are named without their modules, since every module but `bot.api` is internal and may move.
"""

import dataclasses
import inspect
import typing
from types import ModuleType, UnionType

from pydantic import BaseModel

from bot import api

LAZY = ("BackendContract", "World")  # they are public, but not in `__all__`
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
OURS = ("bot.", "backends.")


def public_api():
    found = {name: describe(getattr(api, name)) for name in (*api.__all__, *LAZY)}
    # A plug-in inherits the contract's tests, and never calls one by its name.
    found["BackendContract"].pop("members")
    return found


def describe(thing):
    if isinstance(thing, ModuleType):
        return {name: describe(getattr(thing, name)) for name in thing.__all__}
    if inspect.isfunction(thing):
        return _signature(thing) | {"async": inspect.iscoroutinefunction(thing)}
    if inspect.isclass(thing) and not typing.get_origin(thing):
        return _class(thing)
    return {"type": _alternatives(thing)}


def _class(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith(OURS)]
    public = [getattr(module, name) for module in (api, api.slots) for name in module.__all__]
    found = {"bases": {base.__name__: True for base in cls.__mro__[1:] if base in (*public, Exception)}}
    if issubclass(cls, BaseModel):
        fields = cls.model_fields
        found["fields"] = {name: _field(field) for name, field in fields.items()}
        found["required"] = [name for name, field in fields.items() if field.is_required()]
    elif typing.Protocol not in cls.__bases__ and inspect.isfunction(cls.__init__):
        found["constructor"] = _signature(cls)
        if dataclasses.is_dataclass(cls):
            found["fields"] = {each.name: {} for each in dataclasses.fields(cls)}
    members = {
        name: describe(function) if inspect.isfunction(function := getattr(value, "__func__", value)) else {}
        for base in reversed(ours)
        for name, value in vars(base).items()
        if not name.startswith(("_", "model_")) and name not in found.get("fields", ())
    }
    if typing.Protocol in cls.__bases__:  # whoever implements it must have every member
        members = {name: {} for base in ours for name in inspect.get_annotations(base)} | members
        found["required"] = sorted(members)
    elif abstract := getattr(cls, "__abstractmethods__", None):
        found["required"] = sorted(abstract)
    return {"required": []} | found | {"members": members}


def _field(field):
    derived = field.default_factory_takes_validated_data
    default = (
        {}
        if field.is_required()
        else _default(None if derived else field.get_default(call_default_factory=True))
    )
    return {"type": _alternatives(field.annotation), **default}


def _default(value):
    """A default that is an object is noted without its text, which may hold an address."""
    plain = isinstance(value, str | int | float | None) or value in ((), [], {})
    return {"default": repr(value) if plain else "an object"}


def _signature(function):
    signature, parameters, required = inspect.signature(function), {}, []
    for position, each in enumerate(signature.parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            parameters["*" if each.kind is each.VAR_POSITIONAL else "**"] = {}
            continue
        parameters[each.name] = {"position": position} if each.kind in POSITIONAL else {}
        if each.annotation is not each.empty:
            parameters[each.name]["type"] = _alternatives(each.annotation)
        if each.default is each.empty:
            required.append(each.name)
        else:
            parameters[each.name] |= _default(each.default)
    returns = " | ".join(_alternatives(signature.return_annotation))
    return {"parameters": parameters, "required": required, "returns": returns}


def _alternatives(annotation):
    """A key for each type or value that it takes, so that taking one more is an addition."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _alternatives(arguments[0])
    if origin is typing.Literal:
        return {repr(each): True for each in arguments}
    if origin in (typing.Union, UnionType):
        return dict(sorted((name, True) for each in arguments for name in _alternatives(each)))
    if isinstance(annotation, list):  # the parameters of a Callable
        return {f"[{_listed(annotation)}]": True}
    if origin:
        return {f"{origin.__name__}[{_listed(arguments)}]": True}
    name = getattr(annotation, "__forward_arg__", None) or getattr(annotation, "__name__", annotation)
    return {"None" if name == "NoneType" else str(name): True}


def _listed(annotations):
    return ", ".join(" | ".join(_alternatives(each)) for each in annotations)
