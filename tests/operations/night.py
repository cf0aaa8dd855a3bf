"""What the tests of mixed changes do to the `orders` fixture, and read from it."""

import asyncio


def value(world, field, service="web"):
    workload = world.platform.workload(service)
    template = workload.live.template
    fields = {"revision": template.revision, "replicas": workload.replicas, **template.sizes, **template.env}
    fields |= {"suspended": workload.schedule and workload.schedule.suspended, "range": workload.autoscaler}
    return (fields | {key: x for each in workload.reads.values() for key, x in each.values.items()}).get(
        field
    )


async def do(world, *requests):
    for words in requests:
        verdict = await world.change(words)
        assert "succeeded" in verdict.text, verdict.text
        await asyncio.sleep(12)
    return verdict


async def later(world, **duration):
    world.skip(**duration)
    await asyncio.sleep(20)


async def helm(world, revision=None, *, services=("web", "worker"), **config):
    if config:
        world.platform.edit_config("orders", values=config, tool="helm")
    for name in services if revision else ():
        world.platform.deploy(name, revision=revision, tool="helm")
    await asyncio.sleep(12)


async def in_force(world):
    listed, handover = (await world.ask("scheduled")).text, (await world.ask("handover")).text
    assert listed.count("Put back") == handover.count("Put back")
    return listed.count("Put back")
