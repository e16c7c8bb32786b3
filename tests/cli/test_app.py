import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest
from support import SET, one_task
from typer.main import get_command

from recov_env import evaluate
from recov_env.cli.app import app, main


def test_eval_prints_one_object_per_policy_and_nothing_else(recov, tmp_path):
    (tmp_path / "loud.py").write_text(
        "print('loading')\ndef policy(obs):\n    print('x')\n    return 7"
    )
    status, printed, _ = recov(
        "eval", "retry", tmp_path / "loud.py", "--noise", '{"gone": 0.1}', "--json"
    )
    first, second = json.loads(printed)
    assert status == 0
    assert first == evaluate("retry", noise={"gone": 0.1}).to_dict()
    assert second["versus_first"]["err"] == pytest.approx(second["err"] - first["err"])


def test_eval_prints_a_table_in_which_names_stay_text(recov, tmp_path):
    path = tmp_path / "[bold]x.py"
    path.write_text("def policy(obs): return 0")
    status, printed, _ = recov("eval", "retry", path, "--aggregate")
    assert status == 0
    for text in (
        "64 held-out tasks",
        f"{evaluate('retry').err:.4f}",
        "[bold]x.py",
        "mean of 2",
        "when it should have",
    ):
        assert text in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval"], "Missing argument"),
        (["evl"], "No such command"),
        (["eval", "oracle", "--episode", "5"], "--episodes"),
        (["eval", "oracle", "--episodes", "0"], "episodes must be a whole number of at least 1"),
        (["eval", "oracle", "--noise", "nan"], "not nan"),
        (["eval", "oracle", "--noise", "{gone"], "not valid JSON"),
        (["eval", "oracle", "--tasks", "."], "cannot read"),
        (["eval", "oracle", "--aggregate"], "at least 2 policies"),
        (["import", "bfc", ".", "--out", "x"], "FORMAT must be one of"),
        (["import", "bfcl", ".", "--out", "x"], "must be BFCL's data folder"),
        pytest.param(
            ["train", "--steps", "0"],
            "steps: must be greater than or equal to 1",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_mistake_is_one_line_and_status_2(recov, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, printed, error = recov(*arguments)
    assert (status, printed, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (
            "wait\nnonsense\n0\nfin\n",
            ["regret 0.100", "best move was CALL", "Type 0 to 7", "Outcome: success"],
        ),
        ("0\n", ["Left the episode unfinished"]),
    ],
)
def test_play(recov, tmp_path, monkeypatch, typed, shown):
    (tmp_path / "tasks.json").write_text(json.dumps(one_task(SET)))
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    status, printed, _ = recov("play", "--tasks", tmp_path / "tasks.json", "--noise", 0)
    assert status == 0
    assert [text for text in shown if text not in printed] == []


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_the_core_loads_no_heavy_library():
    done = run_python(
        "import sys, gymnasium; gymnasium.make('recov_env:ToolRecovery-v0').reset()\n"
        "sys.modules['recov_env'].evaluate('playbook')\n"
        "print({'torch', 'wandb', 'matplotlib', 'stable_baselines3'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n"


def test_a_missing_extra_is_one_line_with_the_install_command():
    done = run_python(
        "import sys; sys.modules['stable_baselines3'] = None\n"
        "from recov_env.cli.app import main; main(['train'])"
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'pip install ".[train]"' in done.stderr


@pytest.mark.parametrize(
    ("policies", "heading"),
    [
        (["retry", "playbook"], "Where retry lost the most"),
        (["retry", "playbook", "backoff", "bluff"], "The costliest mistake of each policy"),
    ],
)
def test_eval_ends_on_the_table(recov, policies, heading):
    lines = recov.ok("eval", *policies, "--episodes", 200).strip().splitlines()
    assert lines[0] == heading
    assert [line.split()[0] for line in lines[-len(policies) :]] == policies


def commands(command, *names):
    yield names
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, *names, name)


@pytest.fixture(params=["cp1252", "cp437"])
def on_narrow_console(request):
    """Runs the command line on streams that, like a pipe on Windows, lack most of Unicode."""

    def run(*arguments):
        streams = [io.TextIOWrapper(io.BytesIO(), request.param) for _ in range(2)]
        out, err = streams
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        for stream in streams:
            stream.seek(0)
        return stopped.value.code, out.read(), err.read()

    return run


def test_all_help_survives_a_narrow_console(on_narrow_console):
    pages = {names: on_narrow_console(*names, "--help") for names in commands(get_command(app))}
    assert {(status, error) for status, _, error in pages.values()} == {(0, "")}
    assert [names for names, (_, page, _) in pages.items() if "\\u" in page] == []
    assert "Usage: recov paladin train" in pages["paladin", "train"][1]


def test_results_survive_a_narrow_console(on_narrow_console, tmp_path):
    (path := tmp_path / "名.py").write_text("def policy(obs): return 0")
    status, printed, _ = on_narrow_console("eval", path)
    assert status == 0
    assert "\\u540d.py" in printed

    (report,) = json.loads(on_narrow_console("eval", path, "--json")[1])
    assert report["policy"].endswith("名.py")

    status, _, error = on_narrow_console("eval", "oracle", "--split", "名")
    assert (status, "\\u540d" in error) == (2, True)

    tasks = "--tasks", "controlled", "--split", "test", "--noise", 0.3, "--episodes", 200
    status, printed, _ = on_narrow_console("law", "playbook", *tasks)
    assert status == 0
    assert "|observed - (ES of the oracle - ES)| " in printed  # spelt out, as "−" cannot be shown
