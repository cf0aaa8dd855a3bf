"""Watches a written change until its outcome is known."""

import asyncio
import logging
from contextlib import suppress

from backends.contract import (
    BackendError,
    Binding,
)
from bot.cards import verdicts
from bot.config.resolved import Service
from bot.domain.diagnosis import HARMLESS
from bot.domain.progress import Outcome
from bot.domain.replies import link, text
from bot.operations import scheduling
from bot.operations.card import redraw
from bot.operations.execution.looks import Looks, Waiting
from bot.operations.lifecycle import Lifecycle
from bot.releases import config_changes, records
from bot.releases.diagnosis import diagnose
from bot.releases.ledger import workloads
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store.queues import Claim
from bot.store.tables import Operation

log = logging.getLogger(__name__)
BREATH = 0.1  # a burst of pod events is one look


class Verification:
    def __init__(
        self,
        runtime: Runtime,
        tracker: Tracker,
        service: Service,
        binding: Binding,
        claim: Claim[Operation],
        operation: Operation,
    ) -> None:
        self._runtime, self._tracker, self._service = runtime, tracker, service
        self._claim, self._binding = claim, binding
        written_at = operation.progress.written_at or operation.started_at or runtime.clock.now()
        deadline = written_at + service.rules.verify.timeout
        self._looks = Looks(runtime, service, binding, operation, deadline)

    async def run(self) -> None:
        said: tuple[object, ...] = ()
        while True:
            signal = self._tracker.signal(self._service)
            state = await self._looks.look()
            if isinstance(state, Outcome):
                return await self._conclude(await self._diagnosed(state))
            if said != (state.words, state.link, self._looks.watch):
                said = (state.words, state.link, self._looks.watch)
                await self._save(state)
            else:
                async with self._runtime.store.read() as tx:
                    await self._claim.current(tx)
            await self._runtime.clock.sleep(min(BREATH, state.seconds))
            with suppress(TimeoutError):
                async with asyncio.timeout(state.seconds - BREATH):
                    await signal.wait()

    async def _save(self, state: Waiting) -> None:
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            words = text(
                state.words[:1].upper() + state.words[1:],
                text(" ", link("Details", state.link)) if state.link else "",
            )
            operation.progress = operation.progress.model_copy(
                update={"watch": self._looks.watch, "words": words}
            )
            await redraw(self._runtime, tx, operation)

    async def _diagnosed(self, outcome: Outcome) -> Outcome:
        if outcome.verdict != "failed" or not (seen := self._looks.live):
            return outcome
        async with self._runtime.store.read() as tx:
            history = await records.history(tx, self._service)
        causes = (await diagnose(self._runtime, self._service, seen, None, history, thorough=False)).causes
        if not (causes and causes[0].weight >= HARMLESS):
            return outcome
        # The verdict has the log, and knows which change it is about.
        told = any(each.trouble and each.trouble.message in causes[0].summary for each in seen.instances)
        told = told or causes[0].summary in outcome.summary or causes[0].kind == "job"
        kept = {"summary": "" if told else causes[0].summary, "log": "", "change": ""}
        return outcome.model_copy(update={"likely": causes[0].model_copy(update=kept)})

    async def _conclude(self, outcome: Outcome) -> None:
        if any(each.source for each in self._claim.row.plan.addresses):
            with suppress(BackendError):  # so that the ledger has the write by the time that its verdict does
                await config_changes.look(self._runtime, self._service)
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            state = operation.progress.state_before or self._tracker.latest.summary(self._service).state
            if self._looks.live and not self._runtime.fleet.why_unbound(
                operation, operation.plan, written=True
            ):
                await records.conclude(
                    tx,
                    self._service,
                    operation,
                    self._looks.live,
                    self._binding,
                    outcome,
                    self._looks.watch,
                )
            if outcome.written:
                await workloads.note_unseen(tx, operation, state, went_live=outcome.went_live)
            if verdicts.rolls_back(operation, outcome):
                barriers = await records.barriers_to_fallback(tx, self._service, operation)
                outcome = outcome.model_copy(update={"barriers": barriers})
            operation.progress = operation.progress.model_copy(
                update={"watch": self._looks.watch, "words": ()}
            )
            await Lifecycle(self._runtime).end_with_verdict(tx, operation, outcome)
            await scheduling.after_verifying(tx, operation)
        log.info("Verdict: %s", outcome.verdict)
