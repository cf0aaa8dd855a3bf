"""Handrail's side of every drill. `python -m benchmarks.drills` plays the runbooks too."""

import asyncio
import traceback

import pytest

from benchmarks.diagnosis import playing
from benchmarks.drills import argocd, deploys, releases, rollbacks, workloads
from benchmarks.drills.players import complaints, play

AT_ONCE = 6  # drills mostly wait


@pytest.mark.cluster
@pytest.mark.timeout(600)
@pytest.mark.parametrize("group", [deploys, rollbacks, workloads], ids=["deploys", "rollbacks", "workloads"])
async def test_every_drill_ends_in_the_right_state_with_a_true_verdict(group, tmp_path):
    turn = asyncio.Semaphore(AT_ONCE)
    results = await asyncio.gather(
        *(play(drill, tmp_path / str(n), chat=True, turn=turn) for n, drill in enumerate(group.DRILLS)),
        return_exceptions=True,
    )
    wrong = [
        f"== {drill.name}\n{said}"
        for drill, result in zip(group.DRILLS, results, strict=True)
        if (said := complaints(drill, result))
    ]
    assert not wrong, "\n\n".join(wrong)


@pytest.mark.cluster
@pytest.mark.timeout(600)
async def test_every_drill_of_a_whole_release_ends_right(tmp_path):
    wrong = filter(None, await releases.play_all(releases.DRILLS, tmp_path))
    assert not (said := ["".join(traceback.format_exception(each)) for each in wrong]), "\n".join(said)


@pytest.mark.gitops_lab
@pytest.mark.timeout(600)
@pytest.mark.parametrize("half", [0, 1])
async def test_every_drill_on_real_argo_cd_has_a_true_verdict(half, tmp_path):
    played = await argocd.play_all(argocd.DRILLS[half::2], tmp_path, at_once=3)
    wrong = [f"== {each.name}\n{each.complaint}" for each in played if each.complaint]
    assert not wrong, "\n\n".join(wrong)


@pytest.mark.cluster
@pytest.mark.timeout(600)
async def test_a_sample_of_the_generated_drills_is_diagnosed_and_healed(tmp_path):
    played = await playing.play_all(range(6), tmp_path, at_once=6)
    assert not (wrong := [str(each) for each in played if not each.passed]), "\n\n".join(wrong)
