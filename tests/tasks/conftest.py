import json

import pytest

from recov_env.tasks.plans.loading import read_tasks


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
