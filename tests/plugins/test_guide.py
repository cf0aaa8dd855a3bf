"""The plug-in in the guide is run as it is printed."""

import re
import tomllib

from tests.test_docs import ROOT

GUIDE = (ROOT / "docs/plugins.md").read_text()


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", GUIDE, re.M | re.S)[1]


async def test_it_does_what_the_guide_says(install, world):
    points = tomllib.loads(block("toml"))["project"]["entry-points"]["handrail.actions"]
    install("acme-actions", actions=points, source=block("python"))
    await world.start(plugins=["acme-actions"])
    usage = "reassign checkout to (web | data)"
    assert usage in (await world.ask("help")).text and usage in GUIDE
    assert "Which team?" in (await world.ask("reassign checkout")).text
    assert "succeeded" in (await world.change("reassign checkout to data")).text
    assert world.platform.workload("checkout", "production").fields["metadata", "labels", "team"] == "data"
