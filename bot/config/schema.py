"""The JSON Schema that lets an editor complete and check `handrail.yaml` as it is written."""

from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from backends.contract import Json
from bot.config.installed import Installed
from bot.config.settings import ConfigFile, Rules
from bot.domain.quantities import span

_WORDS = [form for word in ("yes", "no", "on", "off") for form in (word, word.title(), word.upper())]


def json_schema(installed: Installed) -> Json:
    kinds = installed.backends
    models: list[Any] = [
        ConfigFile,
        Rules,
        *(model for kind in kinds.values() for model in (kind.settings, kind.placement)),
    ]
    references, whole = models_json_schema([(model, "validation") for model in dict.fromkeys(models)])
    definitions: Json = whole["$defs"]

    def definition(model: Any) -> Json:
        found: Json = definitions[references[model, "validation"]["$ref"].rpartition("/")[2]]
        return found

    _, listed = definition(Rules)["properties"]["self_approval"]["anyOf"]
    listed["items"]["enum"] = list(installed.self_approvable)
    service: Json = {}
    for model in (Rules, *(kind.placement for kind in kinds.values())):
        for key, schema in definition(model).get("properties", {}).items():
            _make_partial(schema, definitions)
            service[key] = schema if service.get(key, schema) == schema else {"anyOf": [service[key], schema]}
    for name in ("Layer", "EnvironmentLayer", "ServiceLayer"):
        layer = definitions[name]
        layer.update(properties={**service, **layer.get("properties", {})}, additionalProperties=False)

    definitions["BackendBlock"] = {
        "type": "object",
        "properties": {"kind": {"enum": list(kinds)}},
        "required": ["kind"],
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": name}}, "required": ["kind"]},
                "then": {
                    **(own := definition(kind.settings)),
                    "properties": {"kind": {"const": name}, **own.get("properties", {})},
                },
            }
            for name, kind in kinds.items()
        ],
    }
    root = {**definition(ConfigFile), "$defs": definitions, "patternProperties": {r"^(x-|\.)": {}}}
    for name in ("ConfigFile", "Rules"):
        del definitions[name]
    return {"$schema": GenerateJsonSchema.schema_dialect, **_as_written(root), "title": "handrail.yaml"}


def _make_partial(schema: Json, definitions: Json) -> None:
    """A layer may give part of a block, and leave the rest to another. Lists are replaced whole."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    schema.pop("required", None)
    for inner in (
        *schema.get("anyOf", ()),
        *schema.get("properties", {}).values(),
        schema.get("additionalProperties"),
    ):
        if isinstance(inner, dict):
            _make_partial(inner, definitions)


def _as_written(schema: Json) -> Json:
    """Widen a model's schema to the spellings that the loader takes."""
    out = {key: value for key, value in schema.items() if key != "title"}
    for key in ("properties", "$defs"):
        if key in out:
            out[key] = {name: _as_written(inner) for name, inner in out[key].items()}
    for key in ("items", "additionalProperties", "then"):
        if isinstance(out.get(key), dict):
            out[key] = _as_written(out[key])
    for key in ("anyOf", "allOf"):
        if key in out:
            out[key] = [_as_written(inner) for inner in out[key]]
    default, kind = out.pop("default", None), out.get("type")
    if isinstance(default, str) and default.startswith("P") and "examples" in out:
        default = span(TypeAdapter(timedelta).validate_python(default)).replace("min", "m").replace(" ", "")
    if default is not None and not isinstance(default, dict):
        out["default"] = default
    if kind == "string" and "enum" not in out and "const" not in out:
        out["type"] = ["string", "number"]
    elif kind == "object" and not out.get("required") and not out.get("minProperties"):
        out["type"] = ["object", "null"]
    elif kind == "boolean":
        del out["type"]
        out["enum"] = [True, False, *_WORDS]
    elif kind == "array":
        return {"anyOf": [{**out, "type": ["array", "null"]}, out.get("items", {})]}
    return out
