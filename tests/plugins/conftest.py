"""Plug-ins are found as in production: by the metadata of a package on the path."""

import importlib
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/pause-rollout"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`actions` and `backends` map entry points' names to a `module:attribute`, or to the object itself."""
    site, modules = tmp_path / "site", set(sys.modules)
    site.mkdir()
    monkeypatch.syspath_prepend(site)

    def install(package, *, actions=(), backends=(), checks=(), source=None):
        module = ModuleType(package.replace("-", "_"))
        if source is None:
            monkeypatch.setitem(sys.modules, module.__name__, module)
        else:
            (site / f"{module.__name__}.py").write_text(source)
        lines = []
        for group, points in (("actions", actions), ("backends", backends), ("checks", checks)):
            lines.append(f"[handrail.{group}]")
            for name, offered in dict(points).items():
                if not isinstance(offered, str):
                    setattr(module, attribute := f"{group}_{len(lines)}", offered)
                    offered = f"{module.__name__}:{attribute}"
                lines.append(f"{name} = {offered}")
        (metadata := site / f"{module.__name__}-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text("\n".join(lines))
        importlib.invalidate_caches()
        return site

    yield install
    for name in {file.stem for file in site.glob("*.py")} - modules:
        sys.modules.pop(name, None)


@pytest.fixture
def example(install, world):
    """The shipped example, installed and named in the config."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    source = (EXAMPLE / "handrail_pause.py").read_text()
    install(project["name"], actions=project["entry-points"]["handrail.actions"], source=source)
    world.config(plugins=[project["name"]])
