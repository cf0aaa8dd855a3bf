"""Finds every build that reads a service's file, and runs each as the file is now."""

import asyncio
import posixpath
import re
from dataclasses import dataclass, field, replace

from backends.cancellation import gather
from backends.contract import Json, Owned, Refused
from backends.git.builds.base import Build
from backends.git.builds.finding import charts_reading, kustomizations_reading
from backends.git.builds.helm import Helm, is_chart
from backends.git.builds.kustomize import Kustomize
from backends.git.builds.plain import Plain
from backends.git.comparison import ref_of
from backends.git.controllers.base import Outlook
from backends.git.document import Document
from backends.git.formats import HOLDS_VALUES, DesiredState, values_document
from backends.git.programs import BuildFailed
from backends.git.repository import File
from backends.git.service import GitService
from backends.git.tree import NotRendered, Tree
from backends.kubernetes.access import Live
from backends.kubernetes.objects import Ref, annotations_of, dig, labels_of

MOST_BUILDS = 20
NO_CHART = "the chart is not in this repository"
_UNNAMED = "unnamed-release"
# A chart fails so for a fault of its own, but also when it lacks values or facts that its controller has.
_LACKS_INPUT = re.compile(r"execution error|nil pointer|specifications of the schema|requires kubeVersion")
_ASKS_THE_CLUSTER = re.compile(r"\.Capabilities|kubeVersion")


@dataclass(frozen=True)
class Built:
    build: Build
    objects: list[Json]
    own: Ref | None = None  # the service's workload, or the object that holds its chart's values

    def item(self, objects: list[Json] | None = None) -> Json | None:
        """The service's own, here or in a later result of the same build."""
        found = self.objects if objects is None else objects
        return next((each for each in found if ref_of(each, self.build.namespace) == self.own), None)


@dataclass
class Survey:
    service: GitService
    tree: Tree
    file: File
    live: Live
    own: Built | None = None
    others: list[Built] = field(default_factory=list)
    not_rendered: str | None = None  # why the service's workloads could not be
    warnings: list[str] = field(default_factory=list)

    async def render(self, build: Build, text: str) -> list[Json]:
        return await build.render(self.tree, self.service.programs, self.service.path, text)

    async def run(self, desired: DesiredState, outlook: Outlook) -> None:
        path, form = self.service.path, self.service.source.file_format
        holder = await asyncio.to_thread(self._holder, desired) if form == "helm" else None
        known = outlook.build
        if form == "helm" and not holder:
            known = known if isinstance(known, Helm) else None  # a kustomization only wraps the values
            guesses = charts_reading(self.tree, path, _release_of(self.live), desired.namespace)
            guesses = [each for each in guesses if not known or (isinstance(each, Helm) and each.value_files)]
        else:
            guesses = await self._kustomizations()
        taken = {each.place for each in (known, *outlook.others) if each}
        others = [*outlook.others, *(each for each in guesses if each.place not in taken)]
        if len(others) > MOST_BUILDS:
            raise Refused(
                f"{len(others)} builds read {path}, and one card covers at most {MOST_BUILDS}. "
                "Point `git.path` at a file of this service's own, or commit the change yourself."
            )
        self.not_rendered = outlook.not_rendered
        candidates = [known] if known else [] if self.not_rendered else self._candidates(guesses, holder)
        results = await gather(
            *(self._attempt(each, certain=each is known and outlook.cannot_build) for each in candidates),
            *(self._attempt(each) for each in others if each not in candidates),
        )
        await self._choose(results[: len(candidates)], desired, holder)
        for build, result in results:
            if build not in others or (self.own and build.place == self.own.build.place and not build.by):
                continue
            if isinstance(result, list):
                self.others.append(Built(build, result))
            elif str(result) != self.not_rendered or build not in candidates:
                why = f"since {result}" if isinstance(result, NotRendered) else "since it does not build"
                self.warnings.append(f"Not checked: {build}, which reads {path} too, {why}.")

    def _holder(self, desired: DesiredState) -> Ref | None:
        document = Document(self.file.text, self.service.path)
        item = document.get((values_document(document, self.service.source, desired),))
        return ref_of(item, None) if dig(item, "kind") and dig(item, "metadata", "name") else None

    async def _kustomizations(self) -> list[Build]:
        try:
            return await kustomizations_reading(self.tree, self.service.path)
        except NotRendered as why:
            self.warnings.append(f"Not checked: what else reads {self.service.path}, since {why}.")
            return []

    def _candidates(self, guesses: list[Build], holder: Ref | None) -> list[Build]:
        path, form = self.service.path, self.service.source.file_format
        if form == "helm" and not holder:
            return guesses
        beside = Kustomize(folder=posixpath.dirname(path))
        if form == "kustomize":
            return [beside, *(each for each in guesses if each != beside)]
        return guesses or [self._file_alone()]

    def _file_alone(self) -> Build:
        return Plain(folder=self.service.path, files=(self.service.path,))

    async def _attempt(
        self, build: Build, *, certain: bool = False
    ) -> tuple[Build, list[Json] | NotRendered | BuildFailed]:
        """A failure is `certain` if the controller has one too."""
        try:
            return build, await self.render(build, self.file.text)
        except NotRendered as why:
            return build, why
        except BuildFailed as error:
            lacking = not certain and _LACKS_INPUT.search(str(error)) and await self._may_lack(build)
            if lacking:
                why_not = f"the chart fails even without this change ({error}), perhaps for lack of {lacking}"
                return build, NotRendered(why_not)
            return build, error

    async def _may_lack(self, build: Build) -> str | None:
        """What a chart's controller may give it, and our build does not."""
        if not isinstance(build, Helm):
            return None
        if not build.by:
            return "values that only its controller has"
        await self.tree.load(paths := await build.reads(self.tree))
        asks = any(path.endswith(".tgz") or _ASKS_THE_CLUSTER.search(self.tree.text(path)) for path in paths)
        return "facts about the cluster" if asks else None

    async def _choose(
        self,
        results: tuple[tuple[Build, list[Json] | NotRendered | BuildFailed], ...],
        desired: DesiredState,
        holder: Ref | None,
    ) -> None:
        built = [await self._named(b, found, desired) for b, found in results if isinstance(found, list)]
        built = [replace(each, own=self._own_in(each, desired, holder)) for each in built]

        def likeness(each: Built) -> tuple[bool, bool]:
            return bool(each.own and each.own.namespace), f"'{desired.running}'" in str(each.item())

        if fitting := [each for each in built if each.own]:
            self.own = max(fitting, key=likeness)  # the first of equals
            return
        for build, error in results:
            if isinstance(error, BuildFailed):
                raise Owned(
                    f"{build} does not build: {error}. Fix that in Git, or check `git.path`.",
                    can_pause=self.service.placement.emergency_pause,
                )
        skipped = [str(why) for _, why in results if isinstance(why, NotRendered)]
        if built and not skipped:
            wanted = holder or Ref(self.live.ref.kind, "", desired.name)
            raise Refused(
                f"{built[0].build} gives no {wanted} for namespace {desired.namespace}, so a commit to "
                f"{self.service.path} would change something else. Check `git.path` and `git.name`."
            )
        self.not_rendered = self.not_rendered or next(iter(skipped), NO_CHART)
        if holder or self.service.source.file_format == "manifest":
            alone = Built(self._file_alone(), await self.render(self._file_alone(), self.file.text))
            self.own = replace(alone, own=self._own_in(alone, desired, holder))

    async def _named(self, build: Build, objects: list[Json], desired: DesiredState) -> Built:
        """Where nothing gives a release's name, the workload's own name does."""
        if not isinstance(build, Helm) or build.release != _UNNAMED:
            return Built(build, objects)
        names = [ref_of(each, None).name for each in objects if str(each["kind"]).lower() == desired.kind]
        patterns = (
            re.escape(name).replace(re.escape(_UNNAMED), "(.+)") for name in sorted(names, key=len)[::-1]
        )
        found = next(filter(None, (re.fullmatch(each, desired.name) for each in patterns)), None)
        if found and not found.groups():
            return Built(build, objects)
        build = replace(build, release=(found[1] if found else desired.name)[:53])
        return Built(build, await self.render(build, self.file.text))

    def _own_in(self, built: Built, desired: DesiredState, holder: Ref | None) -> Ref | None:
        kind, namespace = desired.kind, desired.namespace
        names = [desired.name, self.service.source.name]
        if holder:
            kind, names = holder.kind.lower(), [desired.release[1] if desired.release else None, holder.name]
            namespace = holder.namespace or (desired.release[0] if desired.release else namespace)
        refs = [ref_of(each, built.build.namespace) for each in built.objects]
        refs = [
            ref for ref in refs if ref.kind.lower() == kind and (ref.namespace in ("", namespace) or holder)
        ]
        refs.sort(key=lambda ref: (ref.namespace != namespace, ref.namespace != ""))
        return next((ref for name in names for ref in refs if ref.name == name), None)

    def chart_of(self, holder: Json) -> Helm | None:
        """The build of a HelmRelease whose chart is in this repository."""
        spec, chart = holder.get("spec") or {}, dig(holder, "spec", "chart", "spec") or {}
        folder = self.tree.resolve(str(chart.get("chart")))
        if (
            dig(chart, "sourceRef", "kind") != "GitRepository"
            or folder is None
            or not is_chart(self.tree, folder)
        ):
            return None
        usual = "-".join(filter(None, (spec.get("targetNamespace"), ref_of(holder, None).name)))
        return Helm(
            folder=folder,
            release=spec.get("releaseName") or usual,
            namespace=self.live.ref.namespace,
            value_files=tuple(
                filter(None, (self.tree.resolve(each) for each in chart.get("valuesFiles") or ()))
            ),
            values=dig(holder, *HOLDS_VALUES["HelmRelease"].split(".")) or {},
        )

    async def built_chart(self, desired: DesiredState) -> Built | None:
        holder = self.own and self.own.item()
        if not (holder and (chart := self.chart_of(holder))):
            return None
        _, result = await self._attempt(chart)
        if isinstance(result, BuildFailed):
            raise Refused(f"{chart.folder} does not build: {result}. Fix that in Git.")
        if isinstance(result, NotRendered):
            self.not_rendered = str(result)
            return None
        built = Built(chart, result)
        return replace(built, own=own) if (own := self._own_in(built, desired, None)) else None


def _release_of(live: Live) -> str:
    named = annotations_of(live.item).get("meta.helm.sh/release-name")
    return named or labels_of(live.item).get("app.kubernetes.io/instance") or _UNNAMED
