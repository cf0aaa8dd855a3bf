"""Turns a change into API calls, with what the card should say about them. Writes nothing."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from backends.contract import (
    Deploy,
    Difference,
    Json,
    Prepared,
    Refused,
    Restart,
    Restore,
    Scale,
    Stale,
    Step,
    Undo,
    UnknownRevision,
    Version,
)
from backends.oci import Image, Pinned
from backends.redaction import shortened
from backends.render.observer import ServiceObserver
from backends.render.reading import CONFIG, Reading, compare

Resolve = Callable[[Image, str, str | None], Awaitable[Pinned]]
# Besides the build and the instance count, the platform's own rollback takes these from the earlier deploy.
_ALSO_GOES_BACK = {
    "Render": "environment variables, start command and health check path",
    "Bex": "environment variables",
}


def facts(state: Reading) -> Json:
    """What a step may be bound to."""
    service = state.service
    return {
        "identity": service.identity,
        "head": state.head,
        "serving": state.serving and state.serving.id,
        "replicas": service.service_details.num_instances,
        "autoscaling": service.service_details.autoscaling.enabled,
        "auto_deploy": service.deploys_on_push,
    }


def _step(state: Reading, description: str, bound: tuple[str, ...], **payload: Any) -> Step:
    known = facts(state)
    return Step(
        description=description,
        precondition={key: known[key] for key in ("identity", *bound)},
        payload=payload,
    )


def _instances(count: int) -> str:
    return f"{count} instance" + ("" if count == 1 else "s")


class CallPlanner:
    def __init__(self, observer: ServiceObserver, resolve: Resolve) -> None:
        self._observer = observer
        self._resolve = resolve
        self._platform = observer.api.name

    async def deploy(self, change: Deploy, pause_sync: bool) -> Prepared:
        state = await self._unsuspended()
        return self._with_auto_deploy(state, await self._deploy(state, change), pause_sync)

    async def restore(self, change: Restore, pause_sync: bool) -> Prepared:
        state = await self._unsuspended()
        return self._with_auto_deploy(state, await self._restore(state, change.version), pause_sync)

    async def restart(self, change: Restart, pause_sync: bool) -> Prepared:
        return self._restart(await self._unsuspended())

    async def scale(self, change: Scale, pause_sync: bool) -> Prepared:
        return self._scale(await self._unsuspended(), change.replicas)

    async def undo(self, change: Undo, pause_sync: bool) -> Prepared:
        if "auto_deploy" in change.record:
            state = await self._observer.state()
            step = _step(
                state, "Turn auto-deploy on", (), kind="switch", body=change.record["auto_deploy"], on=True
            )
            steps = () if state.service.deploys_on_push else (step,)
            return Prepared(steps=steps, before="auto-deploy off", after="auto-deploy on", verify="write")
        state = await self._unsuspended()
        if any(facts(state)[key] != value for key, value in change.record["expect"].items()):
            raise Stale(f"{state.service.name} was scaled by someone else since, so it is left as it is.")
        return self._scale(state, (change.back_to or change.record)["replicas"])

    async def _unsuspended(self) -> Reading:
        state = await self._observer.state()
        if state.service.suspended == "suspended":
            raise Refused(
                f"{state.service.name} is suspended on {self._platform}. Resume it in the dashboard first."
            )
        return state

    async def _deploy(self, state: Reading, change: Deploy) -> Prepared:
        service, revision = state.service, change.revision
        if service.image_path:
            pinned = await self._resolve(Image.parse(service.image_path), revision, change.release)
            image = pinned.image
            version = Version(
                revision=image.revision, artifact=str(image), release=image.digest, config=CONFIG
            )
            plan = self._rollout(state, version, {"kind": "deploy", "body": {"imageUrl": str(image)}}, ())
            return plan.model_copy(update={"warnings": (pinned.warning,) if pinned.warning else ()})

        if service.type == "cron_job":
            raise Refused(
                f"{self._platform} cannot deploy a chosen commit of a cron job. Push to its branch."
            )
        wanted = (change.release or revision).lower()
        past = await self._observer.deploys(lambda deploy: deploy.commit.id.startswith(wanted))
        known = {deploy.commit.id: deploy.commit.message for deploy in past if deploy.commit.id}
        matches = [commit for commit in known if commit.startswith(wanted)]
        if not re.fullmatch(r"[0-9a-f]{7,64}", wanted) or len(matches) > 1:
            raise UnknownRevision(
                f"{revision} does not pin a commit, and {self._platform} cannot resolve a branch or a tag. "
                "Give the commit's hash, with at least 7 characters.",
                [commit[:7] for commit in known][:20],
            )
        commit = matches[0] if matches else wanted
        version = Version(
            revision=commit[:7], artifact=commit, release=commit if len(commit) >= 40 else None, config=CONFIG
        )
        note = shortened(known[commit].partition("\n")[0], 120) if matches else ""
        note = (
            f"Commit: {note}"
            if note
            else f"{self._platform} checks that the commit exists only when it builds."
        )
        return self._rollout(state, version, {"kind": "deploy", "body": {"commitId": commit}}, (note,))

    async def _restore(self, state: Reading, version: Version) -> Prepared:
        service, details = state.service, state.service.service_details

        def afresh(note: str) -> Prepared:
            return self._rollout(state, version, {"kind": "deploy", "body": again}, (note,), interrupt=True)

        again = {"commitId": version.artifact}
        if service.image_path:
            image = Image.parse(version.artifact)
            again = {"imageUrl": str(replace(image, digest=image.digest or version.release))}
            if again["imageUrl"] != version.artifact:
                # The platform's own rollback would pull the tag again, and it may have moved.
                return afresh("Deploys the digest that ran before, with today's settings and environment.")
        settings = _ALSO_GOES_BACK[self._platform]
        fixed_count = service.has_instances and not details.autoscaling.enabled
        if fixed_count and (then := await self._count_of(state, version)) != details.num_instances:
            # Scaling again afterwards would first drop the count, just when it was raised to meet a load.
            how = "deployed" if service.image_path else "built and deployed"
            plan = afresh(
                f"{version.revision} is {how} afresh, which keeps {_instances(details.num_instances)} and "
                f"today's {settings}. {self._platform}'s own rollback would take those back, "
                f"to {_instances(then)}."
            )
            warnings = []
        else:
            payload = {
                "kind": "rollback",
                "body": {"deployId": version.snapshot["deploy"]},
                "otherwise": again,
            }
            note = f"If {self._platform} no longer keeps that build, {version.revision} is deployed afresh."
            plan = self._rollout(state, version, payload, (note,), interrupt=True)
            warnings = [f"{self._platform} also goes back to the {settings} that {version.revision} had."]
        if not plan.replaces_instances:
            return plan
        if service.image_path and not version.release:
            warnings.append(f"The digest of {version.revision} is not known, so its tag is pulled again.")
        goal = plan.goal | ({"keeps": details.num_instances} if fixed_count else {})
        return plan.model_copy(update={"warnings": tuple(warnings), "goal": goal})

    async def _count_of(self, state: Reading, version: Version) -> int:
        """The count that a deploy went out with. Our record has it only as it was last seen."""
        now, deploy = state.service.service_details.num_instances, version.snapshot["deploy"]
        began = next((each.created_at for each in state.deploys if each.id == deploy), version.since)
        by_events = await self._observer.count_at(began) if began else None
        return next(
            (each for each in (by_events, version.snapshot["replicas"]) if each not in (None, now)), now
        )

    def _rollout(
        self,
        state: Reading,
        version: Version,
        payload: Json,
        notes: tuple[str, ...],
        *,
        interrupt: bool = False,
    ) -> Prepared:
        serving, current, steps = state.serving, state.current, []
        there = serving and (serving.release or serving.artifact) == (version.release or version.artifact)
        if there and (interrupt or not state.under_way):
            notes = (f"{version.revision} is still serving, so no instance is replaced.",)
        else:
            there = False
        for deploy in state.under_way if interrupt else ():
            description = f"Cancel the deploy of {deploy.revision}"
            steps.append(_step(state, description, ("head", "serving"), kind="cancel", deploy=deploy.id))
            notes += (f"Cancels the deploy of {deploy.revision}, which is under way.",)
        if not there:
            bound = ("head", "replicas") if interrupt else ("head",)
            description = f"{'Roll back to' if interrupt else 'Deploy'} {version.revision}"
            steps.append(
                _step(
                    state, description, bound, **payload, artifact=version.artifact, release=version.release
                )
            )
            if state.under_way and not interrupt:
                notes += (
                    f"A deploy of {state.under_way[0].revision} is under way, and this one may wait for it.",
                )
        return Prepared(
            steps=tuple(steps),
            before=current.revision if current else "nothing",
            after=version.revision,
            verify="rollout",
            goal={"identity": state.service.identity, "deploy": serving.id if there and serving else None},
            version=version.model_copy(update={"rollout": "", "since": None, "tool": None}),
            differences=compare(state.version(current), version) if current else (),
            notes=notes,
            replaces_instances=not there,
        )

    def _with_auto_deploy(self, state: Reading, plan: Prepared, pause: bool) -> Prepared:
        service = state.service
        if not service.deploys_on_push or not plan.steps:
            return plan
        if not pause:
            warning = f"Auto-deploy is on, so the next push to {service.branch} will undo this."
            return plan.model_copy(update={"warnings": (*plan.warnings, warning), "can_pause": True})
        trigger = service.auto_deploy_trigger
        key, off, on = ("autoDeployTrigger", "off", trigger) if trigger else ("autoDeploy", "no", "yes")
        bound = {name for step in plan.steps for name in step.precondition} | {"auto_deploy"}
        step = _step(
            state, "Turn auto-deploy off", tuple(sorted(bound)), kind="switch", body={key: off}, on=False
        )
        difference = Difference(field="auto-deploy", before="on", after="off")
        return plan.model_copy(
            update={
                "steps": (step, *plan.steps),
                "differences": (*plan.differences, difference),
                "notes": (*plan.notes, f"Pushes to {service.branch} will not deploy until someone resumes."),
                "resume": {"auto_deploy": {key: on}},
            }
        )

    def _restart(self, state: Reading) -> Prepared:
        service, serving = state.service, state.serving
        if not service.has_instances or not serving:
            raise Refused(f"{service.name} has no running instances to restart. Deploy it instead.")
        if state.under_way:
            raise Refused(
                f"A deploy of {state.under_way[0].revision} is under way. Wait for it, or roll back."
            )
        payload = {"kind": "restart", "body": None, "artifact": serving.artifact, "release": serving.release}
        return Prepared(
            steps=(_step(state, f"Restart {service.name}", ("head",), **payload),),
            before=serving.revision,
            after=serving.revision,
            verify="rollout",
            goal={"identity": service.identity, "deploy": None},
            version=state.version(serving).model_copy(update={"rollout": ""}),
            replaces_instances=True,
        )

    def _scale(self, state: Reading, count: int) -> Prepared:
        service, details = state.service, state.service.service_details
        name, scaling, now = service.name, details.autoscaling, details.num_instances
        if scaling.enabled:
            raise Refused(
                f"{name} autoscales between {scaling.min} and {scaling.max}, so {self._platform} would "
                "ignore a fixed count. Change those bounds in the dashboard."
            )
        if not service.has_instances:
            raise Refused(f"{name} is a {service.type.replace('_', ' ')}, which has no instances to scale.")
        if count < 1:
            raise Refused(f"{self._platform} runs at least 1 instance. To stop {name}, suspend it there.")
        if details.disk and count > 1:
            raise Refused(f"{name} has a disk, so it runs only 1 instance. Give it a larger plan instead.")
        bound = ("head", "replicas", "autoscaling")
        step = _step(state, f"Scale {name} to {count}", bound, kind="scale", body={"numInstances": count})
        return Prepared(
            steps=(step,) if count != now else (),
            before=_instances(now),
            after=_instances(count),
            verify="count",
            goal={"identity": service.identity, "replicas": count},
            differences=(Difference(field="replicas", before=str(now), after=str(count)),),
            replaces_instances=False,
            undo={"replicas": now, "expect": {"identity": service.identity, "replicas": count}},
        )
