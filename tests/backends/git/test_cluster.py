"""Helm values and plain manifests on the real cluster. The contract suite covers kustomize."""

import json

import pytest

from backends.contract import Deploy, Restore
from backends.testing import apply, carry_out, follow
from tests.backends.contract.worlds import GitWorld

pytestmark = pytest.mark.cluster


class HelmWorld(GitWorld):
    path = "values.yaml"

    def files(self):
        template = json.dumps(self.cluster.manifest("shop", "{{ .Values.image.tag }}"))
        chart = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"
        return {
            "Chart.yaml": chart,
            "templates/shop.yaml": template,
            self.path: "image:\n  tag: v1 # by CI\n",
        }


class ManifestWorld(GitWorld):
    path = "shop.yaml"

    def files(self, tag="v1", **options):
        return {self.path: json.dumps(self.cluster.manifest("shop", tag, **options), indent=2)}


async def live(world):
    await world.cluster.ready("shop")
    return (await world.binding.observer.observe()).live.version


async def test_a_rollback_through_helm_values_waits_for_the_sync_and_restores_the_file(tmp_path):
    async with HelmWorld(tmp_path) as world:
        old, digest = await live(world), await world.cluster.digest("v2")
        await carry_out(world.binding, Deploy(revision="v2"))
        assert await world.remote.read(world.path) == f"image:\n  tag: v2@{digest} # by CI\n"

        world.sync.paused = True
        plan = await world.binding.prepare(Restore(version=old))
        receipts = await apply(world.binding, plan)
        waiting, _ = await follow(world.binding, plan, receipts, lambda *_: True)
        assert waiting.detail.endswith("but nothing synced it.") and await world.truth() == ("v2", 1)
        world.sync.paused = False
        await follow(world.binding, plan, receipts, lambda now, seen: now.state == "live" and seen.settled)
        assert await world.cluster.image_of("shop") == world.cluster.image("v1")
        assert await world.remote.read(world.path) == world.files()[world.path]


async def test_a_rollback_pins_a_moved_tag_and_says_what_it_leaves(tmp_path):
    async with ManifestWorld(tmp_path) as world:
        cluster, binding = world.cluster, world.binding

        async def release(image, **options):
            await world.remote.commit(world.files(image, **options))
            await world.sync.now()
            return await live(world)

        first = await release(await cluster.publish("stable", like="v2"))
        edited = await release(first.artifact, env={"POOL": "5"})
        undo = await binding.prepare(Restore(version=first))
        assert [each.field for each in undo.differences] == ["env POOL"] and "Commits" in undo.notes[0]

        await release(await cluster.publish("next", like="v3"), env={"POOL": "5"})
        await cluster.publish("stable", like="crash")
        assert not (await binding.prepare(Restore(version=edited))).warnings
        await cluster.kubectl("set", "env", "deployment/shop", "BY_HAND=1", "base_image=a")
        plan, seen = await carry_out(binding, Restore(version=first))
        assert plan.warnings == (
            "Only the image goes back. These stay as they are now: env POOL, env BY_HAND, env base_image.",
        )
        assert await cluster.image_of("shop") == f"{first.artifact}@{first.release}" and seen.live.ready
