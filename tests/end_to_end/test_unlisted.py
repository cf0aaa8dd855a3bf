"""A service that is in the cluster, but not in the config."""

import yaml

from tests.end_to_end.rig import on_cluster


async def test_it_is_answered_with_lines_that_work(cluster, tmp_path):
    ledger = f"ledger-{cluster.namespace[-4:]}"  # the whole cluster is searched
    await cluster.apply(
        *(cluster.manifest(name, replicas=0) for name in ("checkout", f"statefulset/{ledger}"))
    )
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(production={"readers": ["S0ENGINEER"]}, models={"embedded": {"enabled": True}})
        for words in (f"restart {ledger}", f"how is {ledger} doing?", f"status {ledger}"):
            answer = await world.ask(words)
            assert f"{ledger} is in the cluster, but not in my config" in answer.text, words
        assert "in the cluster" not in (await world.ask("status nowhere-at-all")).text
        assert "statefulset" not in (await world.ask(f"status {ledger}", user="dave")).text

        lines = answer.text.partition("--add:\n")[2].partition("\nPress")[0]
        await world.reconfigure(services=yaml.safe_load(lines))
        assert "in production is stopped" in (await world.ask(f"status {ledger}")).text
