"""The builds that read a file, as far as the repository alone can tell."""

import posixpath

from backends.git.builds.base import Build
from backends.git.builds.helm import Helm, chart_around
from backends.git.builds.kustomize import NAMES, Kustomize, file_in, settings_in
from backends.git.tree import NotRendered, Tree

MOST_KUSTOMIZATIONS = 2000


async def kustomizations_reading(tree: Tree, path: str) -> list[Build]:
    """Those that look deployed: nothing includes them, or they set a namespace."""
    folders = sorted({posixpath.dirname(each) for each in tree.entries if posixpath.basename(each) in NAMES})
    if len(folders) > MOST_KUSTOMIZATIONS:
        raise NotRendered(f"the repository has more than {MOST_KUSTOMIZATIONS:,} kustomizations")
    files = {folder: file for folder in folders if (file := file_in(tree, folder))}
    await tree.load(files.values())
    inputs = {folder: await Kustomize(folder=folder).inputs(tree) for folder in files}
    included = {each for folder, found in inputs.items() for each in found.folders - {folder}}

    def is_deployed(folder: str) -> bool:
        own = next((each for each in settings_in(tree.text(files[folder])) if isinstance(each, dict)), {})
        return own.get("kind") != "Component" and (folder not in included or "namespace" in own)

    return [Kustomize(folder=each) for each in files if path in inputs[each].files and is_deployed(each)]


def charts_reading(tree: Tree, path: str, release: str, namespace: str) -> list[Build]:
    """The chart with that values file comes first. Its own values.yaml is read with every other one too."""
    if (chart := chart_around(tree, path)) is None:
        return []
    if path != posixpath.join(chart, "values.yaml"):
        return [Helm(folder=chart, release=release, namespace=namespace, value_files=(path,))]
    others = [
        each
        for each in sorted(tree.under(chart) - {path})
        if "values" in posixpath.relpath(each, chart or ".") and each.endswith((".yaml", ".yml"))
        if not posixpath.relpath(each, chart or ".").startswith(("ci/", "charts/", "templates/", "tests/"))
    ]
    return [
        Helm(folder=chart, release=release, namespace=namespace),
        *(Helm(folder=chart, release=release, value_files=(each,)) for each in others),
    ]
