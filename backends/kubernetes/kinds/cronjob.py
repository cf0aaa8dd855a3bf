"""CronJobs, which have pods only while a Job runs."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Literal

from backends.contract import Json, Run, Schedule
from backends.kubernetes.kinds.base import GENERATED, WorkloadKind
from backends.kubernetes.kinds.revisions import Jobs
from backends.kubernetes.objects import condition, created, dig, is_leaving, moment, name_of, one_line
from backends.kubernetes.rbac import READ, Rule

MOST_RUNS = 5
INSTANTIATE = "cronjob.kubernetes.io/instantiate"  # "manual" on a Job that the schedule did not start


def is_going(job: Json) -> bool:
    ended = any(condition(job, kind).get("status") == "True" for kind in ("Complete", "Failed"))
    return not (ended or is_leaving(job) or job["spec"].get("suspend"))


class CronJob(WorkloadKind):
    name = "CronJob"
    short_name = "cj"
    api_version = "batch/v1"
    revisions = Jobs()
    template_path = ("spec", "jobTemplate", "spec", "template")
    added_labels = ()
    why_unscalable = "starts pods only for each run"
    scheduled = True
    rules = (
        Rule("batch", "cronjobs", (*READ, "patch"), "follow and change CronJobs"),
        revisions.rule,
        Rule(
            "batch",
            "jobs",
            ("get", "create", "patch", "delete"),
            "run a CronJob now",
            optional=True,
            switch="runJobs",
        ),
        Rule(
            "batch",
            "cronjobs/status",
            ("patch",),
            "keep a scheduled run from starting beside a manual one",
            optional=True,
            switch="runJobs",
        ),
    )

    def pod_pattern(self, name: str) -> str:
        return f"{name}-[0-9]+-?{GENERATED}{{5}}"

    def selector(self, workload: Json) -> str:
        return ""  # it has none, so owner references alone decide

    def is_made_from(self, stored: Json, template: Json) -> bool:
        return bool(stored["spec"] == template["spec"])  # each Job adds labels of its own

    def schedule(
        self, workload: Json, revisions: Sequence[Json], revision_of: Callable[[Json], str]
    ) -> Schedule:
        template, spec = self.template(workload), workload["spec"]
        newest = sorted(revisions, key=lambda job: (created(job), name_of(job)), reverse=True)
        deadline = spec.get("startingDeadlineSeconds")
        return Schedule(
            when=" ".join(filter(None, (spec["schedule"], spec.get("timeZone")))),
            suspended=bool(spec.get("suspend")),
            runs=tuple(self._run(job, template, revision_of) for job in newest[:MOST_RUNS]),
            zone=spec.get("timeZone"),
            last_due=moment(dig(workload, "status", "lastScheduleTime")) or created(workload),
            latest_start=None if deadline is None else timedelta(seconds=deadline),
            overlaps=spec.get("concurrencyPolicy") != "Forbid",
        )

    def _run(self, job: Json, template: Json, revision_of: Callable[[Json], str]) -> Run:
        own, failed = self.revision_template(job), condition(job, "Failed")
        done = condition(job, "Complete").get("status") == "True"
        going: Literal["suspended", "running"] = "suspended" if job["spec"].get("suspend") else "running"
        return Run(
            name=name_of(job),
            revision=revision_of(own),
            state="failed" if failed.get("status") == "True" else "succeeded" if done else going,
            began=created(job),
            current=self.is_made_from(own, template),
            manual=dig(job, "metadata", "annotations", INSTANTIATE) == "manual",
            cause=one_line(failed.get("message")),
        )
