"""A CronJob's concurrency policy, and runs that never start, with the real controller."""

import asyncio

from backends.kubernetes import steps
from tests.end_to_end.test_fixes import JOB, running
from tests.lab.cluster import eventually


def forbidding(cluster, **options):
    manifest = cluster.cron_job("invoices", **options)
    manifest["spec"]["concurrencyPolicy"] = "Forbid"
    return manifest


async def jobs(cluster):
    return [each["metadata"]["name"] for each in (await cluster.get("jobs"))["items"]]


async def come_due(cluster):
    """The controller finds a run that was due a minute ago, so the test need not wait for the next."""
    await cluster.kubectl(
        "patch", JOB, "--subresource=status", "--type=merge", "-p",
        '{"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}',
    )  # fmt: skip
    await cluster.patch(JOB, {"spec": {"schedule": "0 0 1 1 *"}})


async def test_a_scheduled_run_waits_for_a_manual_one(cluster, tmp_path):
    async def held_back():
        return (await cluster.get("events", "--field-selector=reason=JobAlreadyActive"))["items"]

    await cluster.apply(forbidding(cluster, command=["sleep", "600"]))
    async with running(cluster, tmp_path, workload=JOB) as world:
        card = await world.card("run invoices")
        assert "it waits until this one has ended" in card.text
        await world.slack.click("bob", card, "approve")
        await world.hears("has not ended yet")
        await come_due(cluster)
        await eventually(held_back)
        (only,) = await jobs(cluster)
        assert "-manual-" in only


async def stuck_on_an_image(world, cluster):
    await world.recorded("v1", "scheduled", service="invoices")
    await cluster.set_image(JOB, "absent")
    await cluster.kubectl("create", "job", "nightly", f"--from={JOB}")

    async def named():
        return "nightly cannot start" in (await world.ask("status invoices")).text

    await eventually(named, every=0.5)


async def test_a_rollback_clears_the_run_that_blocks_the_schedule(cluster, tmp_path):
    await cluster.apply(forbidding(cluster))
    async with running(cluster, tmp_path, workload=JOB) as world:
        await stuck_on_an_image(world, cluster)
        card = await world.card("rollback invoices")
        assert "The run nightly cannot start: its pod could not pull" in card.text
        assert "succeeded" in (await world.approve(card)).text
        assert (await cluster.tag_of(JOB), await jobs(cluster)) == ("v1", [])


async def test_a_stuck_run_of_an_earlier_release_is_named_with_a_button_that_clears_it(cluster, tmp_path):
    await cluster.apply(forbidding(cluster))
    async with running(cluster, tmp_path, workload=JOB) as world:
        await stuck_on_an_image(world, cluster)
        await cluster.set_image(JOB, "v1")
        for words in ("status invoices", "run invoices", "diagnose invoices"):
            answer = await world.ask(words)
            assert "nightly cannot start" in answer.text and "blocks every later run" in answer.text
            assert answer.buttons[words.startswith("status")].label == "Clear the stuck run"
        card = await world.press("alice", answer, answer.buttons[0].action_id)
        assert "Job nightly is deleted" in (await world.approve(card)).text
        assert await jobs(cluster) == []
        assert "nothing to clear" in (await world.ask("abort invoices")).text


async def test_a_job_that_was_made_and_never_started_is_removed(cluster, tmp_path, monkeypatch):
    apply, reached = steps.apply, asyncio.Event()

    async def hangs_once(api, step, attempt):
        if step.description.startswith("Start") and not reached.is_set():
            reached.set()
            await asyncio.Event().wait()
        return await apply(api, step, attempt)

    monkeypatch.setattr(steps, "apply", hangs_once)
    await cluster.apply(forbidding(cluster))
    async with running(cluster, tmp_path, workload=JOB) as world:
        card = await world.card("run invoices")
        await world.slack.click("bob", card, "approve")
        await reached.wait()
        assert "v1 suspended" in (await world.ask("status invoices")).text
        await world.stop()
        world.skip(hours=1)
        await world.start()
        verdict = (await world.verdict(card)).text
        assert "too old" in verdict and "I removed Job invoices-manual" in verdict
        assert await jobs(cluster) == []


async def test_a_failed_manual_run_is_diagnosed_and_blames_no_release(cluster, tmp_path):
    job = cluster.cron_job("invoices", command=["sh", "-c", "echo pool of $POOL is too big; exit 1"])
    await cluster.apply(job)
    async with running(cluster, tmp_path, workload=JOB, settings={"POOL": {"min": 1, "max": 9}}) as world:
        assert "failed after" in (await world.change("run invoices POOL=7")).text
        (name,) = await jobs(cluster)
        said = f"Its manual run {name}, with other settings than the schedule's, failed"
        diagnosis, status = await world.ask("diagnose invoices"), await world.ask("status invoices")
        assert said in diagnosis.text and "pool of 7 is too big" in diagnosis.text
        assert "rollback" not in diagnosis.action_ids
        assert said in status.text and "failing" not in status.text and "No run of v1" not in status.text
