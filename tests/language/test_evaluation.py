import json

import pytest

from benchmarks.evals import scripted
from bot.cli.evaluate import evaluate
from bot.language.evaluation import summary
from tests.language.world import ACTIONS, config


@pytest.mark.parametrize("name", ["requests.jsonl", "held-out.jsonl"])
def test_the_embedded_model_on_the_shipped_suites(name, capsys):
    assert evaluate(config(), ACTIONS, scripted.HERE / name, as_json=True) == 0
    totals = json.loads(capsys.readouterr().out)["summary"]
    assert totals["wrong_changes"] == 0 and totals["exact_rate"] >= 0.95


@pytest.mark.parametrize("name", ["stressed-tuning.jsonl", "stressed-tuning-3.jsonl"])
async def test_the_checks_let_the_right_call_through(name):
    totals = summary(await scripted.run(scripted.right, scripted.cases(name)))
    assert totals["wrong_changes"] == 0 and totals["exact_rate"] >= 0.9 and not totals["stood_in"]


async def test_no_invented_argument_reaches_a_card():
    outcomes = await scripted.run(scripted.inventing, scripted.cases("stressed-tuning-3.jsonl"))
    assert (
        len(outcomes) > 500 and [each.text for each in outcomes if each.wrong_change or each.stood_in] == []
    )


async def test_no_dropped_limit_reaches_a_card():
    outcomes = await scripted.run(scripted.right, scripted.careless_cases("limits-tuning.jsonl"))
    assert outcomes and [each.text for each in outcomes if each.exact] == []


async def test_under_guard_no_answer_from_a_model_makes_a_wrong_change():
    def guessing(case):
        for action in ("rollback", "restart"):
            yield [{"action": action, "service": "checkout"}]

    cases = [case for case in scripted.cases("requests.jsonl") if "checkout" in case.text][::3]
    assert [
        each.text for each in await scripted.run(guessing, cases, guarded=True) if each.wrong_change
    ] == []


@pytest.fixture
def file(tmp_path):
    lines = [
        {"text": "logs", "thread": {"service": "payments"}, "expect": {"action": "logs"}},
        {"text": "scale auth to 3", "expect": {"action": "scale", "replicas": 4}},
        {"text": "scale auth", "expect": {"action": "scale"}},
        {"text": "status auth", "expect": {"action": "no-change"}},
        {"text": "hello"},
    ]
    path = tmp_path / "requests.jsonl"
    path.write_text("\ufeff" + "\r\n".join(map(json.dumps, lines)) + "\r\n\r\n")
    return path


def test_json_lists_each_case_in_order(file, capsys):
    assert evaluate(config(), ACTIONS, file, as_json=True) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["cases"][0]["got"] == {
        "action": "logs",
        "service": "payments-api",
        "environment": "production",
    }
    assert [case["got"]["action"] for case in report["cases"]] == [
        "logs",
        "scale",
        "ask",
        "status",
        "no-change",
    ]
    assert [case["by"] for case in report["cases"]] == ["command"] * 4 + ["embedded"]
    totals = report["summary"]
    assert [totals[key] for key in ("labelled", "exact", "wrong_changes", "needless_questions")] == [
        4,
        2,
        1,
        1,
    ]


def test_the_report_lists_the_misses(file, capsys):
    evaluate(config(), ACTIONS, file, as_json=False)
    report = capsys.readouterr().out
    assert 'WRONG CHANGE (command): "scale auth to 3"' in report
    assert "2 of 4 (50.0%)" in report
    assert "status auth" not in report


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        ("", "has no requests"),
        ('{"text": "a"}\n{oops', ":2 is not JSON"),
        pytest.param("[" * 5000 + "]" * 5000, ":1 is nested more than 64 deep", id="nested"),
        ('{"expect": {}}', ":1: text"),
        ('{"text": "a", "expect": {"action": "dance"}}', "must be one of"),
    ],
)
def test_a_bad_file_is_explained(content, cause, tmp_path, capsys):
    if content is not None:
        (tmp_path / "f").write_text(content)
    assert evaluate(config(), ACTIONS, tmp_path / "f", as_json=False) == 2
    assert cause in capsys.readouterr().err
