"""Finds what a JSON Schema has lost since an earlier version of it. Additions are no loss."""

import re

WORDING = ("title", "description", "examples", "$schema", "$defs", "definitions")
FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
UNDERSTOOD = (
    *FLOORS, *CEILINGS, "type", "const", "default", "properties", "required", "additionalProperties", "items",
    "allOf",
)  # fmt: skip
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def resolved(schema, root=None):
    """With each `$ref` written out and no wording, since class names and help texts may change."""
    root = root or schema
    if isinstance(schema, list):
        return [resolved(each, root) for each in schema]
    if not isinstance(schema, dict):
        return schema
    found = {}
    for keyword, value in schema.items():
        if keyword == "$ref":
            _, section, name = value.split("/")
            found = resolved(root[section][name], root) | found
        elif keyword == "properties":  # a property may be called "title"
            found[keyword] = {name: resolved(each, root) for name, each in value.items()}
        elif keyword not in WORDING:
            found[keyword] = value if keyword in ("default", "const", "enum") else resolved(value, root)
    return found


def losses(old, new, at="", *, output=False):
    """A line for each thing that is gone or stricter. In an `output`, what was required must stay so."""
    if old is False:
        return []
    if new is False:
        return [f"{at} is no longer allowed"]
    found, candidates = [], _alternatives(new)
    for was in _alternatives(old):
        tried = [_losses(was, now, at, output) for now in candidates if _takes_type_and_value(was, now)]
        lost = repr(was["const"]) if "const" in was else was.get("type", "any value")
        found += min(tried, key=len, default=[f"{at} no longer takes {lost}"])
    return list(dict.fromkeys(found))


def _alternatives(schema):
    """Schemas of one type, or one value, each. Together they take what `schema` takes."""
    schema = {} if schema is True else schema
    for keyword, choose in (
        ("anyOf", lambda each: each),
        ("oneOf", lambda each: each),
        ("enum", lambda each: {"const": each, "type": TYPES[type(each)]}),
        ("type", lambda each: {"type": each}),
    ):
        if isinstance(schema.get(keyword), list):
            rest = {name: value for name, value in schema.items() if name != keyword}
            return [found for each in schema[keyword] for found in _alternatives(rest | choose(each))]
    return [{"type": TYPES[type(schema["const"])]} | schema if "const" in schema else schema]


def _takes_type_and_value(was, now):
    types = (None, was.get("type"), "number" if was.get("type") == "integer" else None)
    return now.get("type") in types and ("const" not in now or now["const"] == was.get("const", ...))


def _adds_an_optional_end(was, now):
    added = now.removeprefix(was[:-1])[:-1] if was.endswith("$") and now.startswith(was[:-1]) else ""
    return bool(re.fullmatch(r"\((?:[^()]|\([^()]*\))*\)\?", added))


def _losses(was, now, at, output):
    found = []
    for keyword, value in now.items():
        if keyword in FLOORS:
            stricter = keyword not in was or value > was[keyword]
        elif keyword in CEILINGS:
            stricter = keyword not in was or value < was[keyword]
        elif keyword == "pattern" and _adds_an_optional_end(was.get(keyword, ""), value):
            stricter = False
        else:  # nothing here can tell whether another pattern, say, takes as much
            stricter = keyword not in UNDERSTOOD and value != was.get(keyword)
        if stricter and was.get("type") != "null":
            found.append(f"{at} now has {keyword} {value!r}")
    if was.get("default") is not None and now.get("default") != was["default"]:
        found.append(f"{at} no longer defaults to {was['default']!r}")
    if was.get("type") in ("array", None):
        found += (
            losses(was.get("items", True), now["items"], f"{at}[]", output=output) if "items" in now else []
        )
    if was.get("type") in ("object", None):
        found += _object_losses(was, now, at, output) + _condition_losses(was, now, at, output)
    return found


def _object_losses(was, now, at, output):
    found = []
    for name, schema in was.get("properties", {}).items():
        if name in now.get("properties", {}):
            found += losses(schema, now["properties"][name], f"{at}.{name}", output=output)
        else:
            found.append(f"{at}.{name} is gone")
    before, after = set(was.get("required", ())), set(now.get("required", ()))
    if output:
        found += [f"{at}.{name} may now be missing" for name in sorted(before - after)]
    else:
        found += [f"{at}.{name} is now required" for name in sorted(after - before)]
    others = was.get("additionalProperties", True), now.get("additionalProperties", True)
    return found if others == (True, True) else found + losses(*others, f"{at}.*", output=output)


def _condition_losses(was, now, at, output):
    """`allOf` holds an if and a then for each kind of backend. A new `if` is a new kind."""
    before = was.get("allOf", ())
    found = [
        f"{at} has a new rule" for rule in now.get("allOf", ()) if "if" not in rule and rule not in before
    ]
    for rule in (each for each in before if "if" in each):
        where = f"{at}({', '.join(str(each['const']) for each in rule['if']['properties'].values())})"
        same = next((each for each in now.get("allOf", ()) if each.get("if") == rule["if"]), None)
        found += losses(rule["then"], same["then"], where, output=output) if same else [f"{where} is gone"]
    return found
