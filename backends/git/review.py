"""Judges an edit by what it renders: the service must get what was asked, and all else must be named."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from backends.cancellation import gather
from backends.contract import AlsoMoved, Json, Refused, Unreachable
from backends.git import comparison, moved
from backends.git.builds.helm import Helm
from backends.git.comparison import Effect, Move
from backends.git.controllers.base import Outlook
from backends.git.document import Document
from backends.git.excerpt import changed_lines
from backends.git.formats import HOLDS_VALUES, DesiredState
from backends.git.programs import BuildFailed
from backends.git.survey import NO_CHART, Built, Survey
from backends.git.tree import NotRendered
from backends.kubernetes.kinds import WORKLOAD_KINDS, kind_spelled
from backends.kubernetes.objects import annotations_of, dig, fingerprint
from backends.oci import Image, Registries

MOST_PROBLEMS = 8
_REPLACES_A_JOB = ("hook", "Replace=true", "fluxcd.io/force")


class Unfit(Refused):
    """This edit would do more, or less, than the card would say."""

    def __init__(self, message: str, gist: str) -> None:
        super().__init__(message)
        self.gist = gist


@dataclass
class Review:
    desired: DesiredState
    text: str
    also: list[AlsoMoved] = field(default_factory=list)
    watched: list[Json] = field(default_factory=list)  # the other workloads here that move
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    why_unpinned: str | None = None
    replaces: str | None = None  # the image or the count that Git has now, if it has one

    @property
    def effect(self) -> str:
        """Differs if the same edit would now move anything else."""
        return fingerprint(sorted((each.name, each.change.before, each.change.after) for each in self.also))


@dataclass(frozen=True)
class Reviewer:
    survey: Survey
    outlook: Outlook
    registries: Registries
    goes_back: bool

    async def review(self, choices: Sequence[DesiredState]) -> Review:
        """The first choice that is fit. With two, the first pins a digest and the second does not."""
        survey = self.survey
        texts = await gather(*(survey.service.edited(survey.file, each) for each in choices))
        if texts[0] == survey.file.text:
            return Review(choices[0], texts[0])
        await survey.run(choices[0], self.outlook)
        chart = await survey.built_chart(choices[0])
        why = None
        for desired, text in zip(choices[:-1], texts, strict=False):
            try:
                return await self._one(desired, text, chart, may_skip_pin=True)
            except Unfit as unfit:
                why = unfit.gist
        review = await self._one(choices[-1], texts[-1], chart, may_skip_pin=False)
        review.why_unpinned = why
        return review

    async def _one(
        self, desired: DesiredState, text: str, chart: Built | None, *, may_skip_pin: bool
    ) -> Review:
        survey, review = self.survey, Review(desired, text, warnings=list(self.survey.warnings))
        built = chart or survey.own
        if built and built.own and built.own.kind in HOLDS_VALUES:
            built = None
        if text == survey.file.text or (built and _gives(built.item(), desired, survey.live.container)):
            return Review(desired, survey.file.text)
        review.replaces = (
            _held(built.item(), desired, survey.live.container)
            if built
            else await asyncio.to_thread(_held_in_file, survey.file.text, text, survey.service.path, desired)
        )
        results = await gather(
            *(self._effect(each, text, desired) for each in (survey.own, *survey.others) if each)
        )
        effects = [(each, effect) for each, effect, _ in results]
        if chart and survey.own and (holder := survey.own.item(results[0][2])):
            effects[0][1].moves = [move for move in effects[0][1].moves if move.ref != survey.own.own]
            effects.append((await self._effect(chart, text, desired, survey.chart_of(holder)))[:2])
        self._refuse_problems(effects)
        for each, effect in effects:
            if each.own and not (chart and each is survey.own):
                self._check_own(each, effect, desired)
            moved.name(review.also, review.watched, survey, each, effect)
        review.notes += moved.notes(survey, effects)
        if not built or survey.not_rendered:
            await self._unrendered(review, text, may_skip_pin=may_skip_pin, has_workload=built is not None)
        for each, effect in effects:
            review.warnings += await self._validate(each, effect) if each.own else []
        review.warnings += await self._check_images(effects, desired)
        return review

    async def _effect(
        self, built: Built, text: str, desired: DesiredState, later: Helm | None = None
    ) -> tuple[Built, Effect, list[Json]]:
        survey, namespace = self.survey, built.build.namespace
        try:
            after = await survey.render(later or built.build, text)
            effect = comparison.compare(built.objects, after, desired, namespace, built.own)
            if isinstance(built.build, Helm) and (effect.problems or effect.relabelled):  # or they are random
                again = await survey.render(built.build, survey.file.text)
                effect = comparison.compare(built.objects, after, desired, namespace, built.own, again)
        except (BuildFailed, NotRendered) as error:
            why = f"{built.build} would no longer build"
            raise Unfit(
                f"With this change, {why}: {error}. Check `git.values` and `git.name`.", why
            ) from None
        return built, effect, after

    def _refuse_problems(self, effects: Sequence[tuple[Built, Effect]]) -> None:
        problems = [
            problem + ("" if built.own else f" (from {built.build})")
            for built, effect in effects
            for problem in effect.problems
        ]
        if problems:
            more = [f"and {len(problems) - MOST_PROBLEMS} more"] if problems[MOST_PROBLEMS:] else []
            raise Unfit(
                f"A commit to {self.survey.service.path} would change more than was asked:\n"
                + "".join(f"• {each}\n" for each in (*problems[:MOST_PROBLEMS], *more))
                + "Give this service a value of its own there, or commit the change yourself.",
                problems[0],
            )

    def _check_own(self, built: Built, effect: Effect, desired: DesiredState) -> None:
        move, survey = next((each for each in effect.moves if each.ref == built.own), None), self.survey
        if move and (move.ref.kind in HOLDS_VALUES or _gives(move.item, desired, survey.live.container)):
            return
        wanted = Image.parse(desired.image).revision if desired.image else f"{desired.replicas} replicas"
        cause = self.outlook.overridden_by or "another file"
        raise Unfit(
            f"A commit to {survey.service.path} would not give {built.own} {wanted}: {built.build} does not "
            f"take that value from there, or {cause} overrides it. Check `git.path` and `git.values`.",
            f"{built.build} would not use it",
        )

    async def _unrendered(self, review: Review, text: str, *, may_skip_pin: bool, has_workload: bool) -> None:
        survey, desired, path = self.survey, review.desired, self.survey.service.path
        why = survey.not_rendered or NO_CHART
        review.warnings.append(
            f"Not checked: what {path} renders to, since {why}. Only the file's own values were compared."
        )
        if has_workload:
            return
        lines = changed_lines(survey.file.text, text)
        if aliases := await asyncio.to_thread(_aliases, survey.file.text, text, path):
            if not desired.image:
                shared = f"a YAML anchor shares the count among {', '.join(aliases)}"
                raise Unfit(f"In {path}, {shared}. Give this service a value of its own there.", shared)
            review.warnings.append(f"A YAML anchor shares this value among: {', '.join(aliases)}.")
        if not desired.image:
            return
        image = Image.parse(desired.image)
        foreign = await moved.name_likely(review.also, review.watched, survey, desired)
        values = survey.service.source.values
        apart = (values and values.image) or not any(f"@{image.digest}" in line for line in lines)
        if image.digest and (foreign or (may_skip_pin and (aliases or not apart))):
            cause = f"{foreign} could inherit it" if foreign else "I cannot see what else would inherit it"
            raise Unfit(f"The digest cannot be written to {path}: {cause}. Deploy a tag that has it.", cause)

    async def _validate(self, built: Built, effect: Effect) -> list[str]:
        live, warnings = self.survey.live, []

        async def check(move: Move) -> list[str]:
            ref = move.ref._replace(namespace=move.ref.namespace or live.ref.namespace)
            ref = (live.ref if move.images else live.counted or ref) if move.ref == built.own else ref
            metadata = {key: move.item["metadata"].get(key) or {} for key in ("labels", "annotations")}
            body = {"metadata": metadata, "spec": move.item.get("spec")}
            if "${" in json.dumps(body) and built.build.by and "Flux" in built.build.by:
                return [
                    f"Not checked: whether the API server accepts {ref}, since Flux fills in its variables."
                ]
            try:
                return await self.survey.service.access.validate(ref, body)
            except Refused as error:
                said = str(error).partition("{")[0].removesuffix(" Fix that cause, then ask again.").strip()
                if isinstance(built.build, Helm) and not built.build.by:  # it may have values that we lack
                    return [f"The API server refused {ref} as I rendered it. {said}"]
                why = f"the API server would refuse {ref}"
                raise Unfit(f"With this change, {why}. {said} Fix that in Git first.", why) from None

        names = {comparison.ref_of(each, built.build.namespace) for each in built.objects}
        for move in effect.moves:
            marks = str(annotations_of(move.item))
            if (
                move.ref.kind == "Job"
                and move.ref in names
                and not any(each in marks for each in _REPLACES_A_JOB)
            ):
                warnings.append(
                    f"A Job's image cannot be changed, so the sync fails while {move.ref} exists."
                )
        found = await gather(*(check(move) for move in effect.moves if move.ref.kind in WORKLOAD_KINDS))
        return warnings + [warning for each in found for warning in each]

    async def _check_images(
        self, effects: Sequence[tuple[Built, Effect]], desired: DesiredState
    ) -> list[str]:
        """A shared tag must exist in every repository that takes it."""
        ours = Image.parse(desired.image or "")
        moves = [move for _, effect in effects for move in effect.moves if move.ref.kind not in HOLDS_VALUES]
        images = {Image.parse(after) for move in moves for _, after in move.images.values()}

        async def is_absent(image: Image) -> bool:
            with contextlib.suppress(Unreachable):
                return not await self.registries.exists(image)
            return False

        others = sorted((each for each in images if not each.shares_repository(ours)), key=str)
        answers = await gather(*map(is_absent, others))
        if not (absent := [str(image) for image, gone in zip(others, answers, strict=True) if gone]):
            return []
        words = (
            f"The same tag moves other images, and the registry has no {', '.join(absent[:MOST_PROBLEMS])}."
        )
        if self.goes_back:
            return [words]
        raise Refused(f"{words} Push that first.")


def _held(item: Json | None, desired: DesiredState, container: str | None) -> str | None:
    """The count or the image of a rendered workload."""
    if desired.image is None:
        return None if (count := dig(item, "spec", "replicas")) is None else str(count)
    kind = kind_spelled(desired.kind)
    listed = dig(item, *kind.template_path, "spec", "containers") if kind else None
    return next((str(each.get("image")) for each in listed or () if each.get("name") == container), None)


def _held_in_file(before: str, after: str, path: str, desired: DesiredState) -> str | None:
    """Where nothing is rendered, the value that the edit replaces."""
    for at, old, _ in comparison.changes(Document(before, path).data, Document(after, path).data):
        if (
            old not in (None, "")
            and isinstance(old, str | int | float)
            and at[-1] not in ("digest", "newName")
        ):
            is_tag = desired.image and not {":", "/"} & set(str(old).partition("@")[0])
            return f"{Image.parse(desired.running).name}:{old}" if is_tag else str(old)
    return None


def _gives(item: Json | None, desired: DesiredState, container: str | None) -> bool:
    held = _held(item, desired, container)
    if desired.image is None:
        return held == str(desired.replicas)
    found, wanted = Image.parse(held) if held else None, Image.parse(desired.image)
    if not (found and found.shares_repository(wanted) and found.digest == wanted.digest):
        return False
    return found.tag == wanted.tag or bool(wanted.digest and None in (found.tag, wanted.tag))


def _aliases(before: str, after: str, path: str) -> list[str]:
    """The values that changed together, as aliases of one anchor do."""
    found = list(comparison.changes(Document(before, path).data, Document(after, path).data))
    values = [now for _, _, now in found]
    return [".".join(map(str, at[1:])) for at, _, now in found if values.count(now) > 1]
