"""This reaches a package index: a clean environment is its point."""

import re
import sys
from pathlib import Path

import pytest

from tests.cli.program import page_of, run, running

ROOT = Path(__file__).parents[2]


@pytest.mark.server
@pytest.mark.parametrize("form", ["wheel", "git"])
async def test_an_install_runs_the_demo_outside_the_checkout(tmp_path, form):
    async def uv(*arguments):
        ended = await run(tmp_path, "-m", "uv", *arguments, program=sys.executable)
        assert ended.code == 0, ended.err

    source = f"git+{ROOT.as_uri()}"  # what is committed
    if form == "wheel":
        await uv("build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
        [source] = tmp_path.glob("*.whl")
    await uv("venv", "--python", sys.executable, "clean")
    await uv("pip", "install", "--python", "clean", "--constraint", ROOT / "constraints.txt", source)

    installed = {"program": tmp_path / "clean/bin/handrail", "PYTHONPATH": ""}
    async with running(tmp_path, "demo", "--no-browser", **installed) as output, page_of(output) as page:
        for asset in re.findall(r'(?:src|href)="(/static/[^"]+)"', (await page.http.get("/")).text):
            assert (await page.http.get(asset)).is_success
        await page.say("@Handrail rollback checkout")
        await page.press(await page.sees("v1.4.2 → v1.4.1", '"approve"'), "approve")
        await page.sees("succeeded after")
