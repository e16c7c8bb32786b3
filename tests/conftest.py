import json
import os
import uuid

import pytest
from hypothesis import settings
from postgres import running

from recov_env.cli.app import main
from recov_env.core.plans.engine.compiled import NOTICE
from recov_env.tasks.plans.loading import read_tasks

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _no_wandb_login(tmp_path_factory):
    """Tests never see the developer's W&B account, and never reach its servers."""
    home = tmp_path_factory.mktemp("wandb-home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(autouse=True)
def journal(tmp_path_factory, monkeypatch):
    """Each test's guards have a journal of their own, and never touch the developer's."""
    path = tmp_path_factory.getbasetemp() / "journals" / f"{uuid.uuid4().hex}.sqlite"
    monkeypatch.setenv("RECOV_JOURNAL", str(path))
    return path


@pytest.fixture(scope="session")
def postgres_server():
    with running() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server.url.removesuffix('postgres')}{name}"


@pytest.fixture
def recov(capsys):
    """Runs the command line, and gives its exit status, standard output and standard error.

    `recov.ok` requires status 0, and gives standard output.
    """

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        printed, notes = capsys.readouterr()
        # Which test is the first to compile depends on their order.
        return stopped.value.code, printed, notes.replace(f"{NOTICE}\n", "")

    def ok(*arguments):
        status, printed, notes = run(*arguments)
        assert status == 0, notes
        return printed

    run.ok = ok
    return run


@pytest.fixture
def imported(recov, tmp_path_factory):
    """Runs `recov import`, and gives the tasks and the summary."""

    def run(name, source, *options):
        out = tmp_path_factory.mktemp("imported") / "tasks.jsonl"
        status, printed, notes = recov("import", name, source, "--out", out, "--json", *options)
        assert status == 0, notes
        return read_tasks(out), json.loads(printed) | {"notes": notes}

    return run


@pytest.fixture
def saved(tmp_path):
    """Writes a text as it is, and records as JSON Lines."""

    def save(content, name="export.jsonl"):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def fitted(recov):
    """Runs `recov fit`, and gives its result or its refusal."""

    def run(path, *options):
        status, printed, refusal = recov("fit", path, "--json", *options)
        return json.loads(printed) if status == 0 else refusal

    return run
