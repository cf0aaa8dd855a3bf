"""Recorded templates of simulated workloads, read and combined field by field."""

from collections.abc import Mapping

from backends.contract import Version
from backends.demo.fields import TEMPLATE
from backends.demo.workload import SIZES, Template
from backends.fields import FieldEdit, field_differences


class Templates:
    def values(self, version: Version) -> Mapping[str, str]:
        template = Template(**version.snapshot)
        sizes = {f"resources.limits.{name}": size for name, size in template.sizes.items()}
        return {f"env {name}": value for name, value in template.env.items()} | sizes

    def blend(self, version: Version, fields: Mapping[str, Version]) -> Version:
        template = Template(**version.snapshot)
        for path, source in fields.items():
            template = _with_field(template, Template(**source.snapshot), path)
        blended = template.version("").model_dump(include={"snapshot", "config", "rollout"})
        return version.model_copy(update=blended)


def _with_field(template: Template, source: Template, path: str) -> Template:
    for part, prefix in (("env", "env "), ("resized", "resources.limits.")):
        if (name := path.removeprefix(prefix)) != path and (part == "env" or name in SIZES):
            values = getattr(template, part) | {name: getattr(source, part).get(name)}
            return template.model_copy(update={part: {k: v for k, v in values.items() if v is not None}})
    ours, theirs = dict(template.fields), dict(source.fields)
    edits = (FieldEdit(each, ours.get(each), theirs.get(each)) for each in ours | theirs)
    named = (edit for edit in edits if any(d.field == path for d in field_differences([edit], TEMPLATE)))
    return template.with_fields({edit.path: edit.after for edit in named})
