"""The formats that can be imported, and the way from any of them to a task file."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from recov_env._util.errors import commonest, one_of, suggestion
from recov_env._util.files import files_in, read_values
from recov_env.tasks.plans.importers import api_bank, bfcl, transcripts
from recov_env.tasks.plans.importers.plans import Import
from recov_env.tasks.plans.importers.transcripts import import_toolbench
from recov_env.tasks.plans.loading import write_tasks

IMPORTERS = {
    "bfcl": bfcl.import_bfcl,
    "api-bank": api_bank.import_api_bank,
    "toolbench": import_toolbench,
    "openai": transcripts.import_transcripts,
}
_SNIFFED = 20  # files of a folder


def _format_of(path: Path) -> str:
    """The format that the files' fields show. Any transcript or trace counts as "openai"."""
    for file in files_in(path, *transcripts.FILES)[:_SNIFFED]:
        with suppress(ValueError):
            match next(read_values(file), None):
                case _, {"answer_generation": _}:
                    return "toolbench"
                case _, {"question": _, "involved_classes": _}:
                    return "bfcl"
                case _, {"role": "User" | "AI", "text": _}:
                    return "api-bank"
    return "openai"


def import_to_file(source: str, path: Path, out: Path, result: Import) -> dict[str, Any]:
    """Gather the tasks of `path` in `result`, write them to `out`, and give a summary."""
    one_of("FORMAT", source, ("auto", *IMPORTERS))
    IMPORTERS[_format_of(path) if source == "auto" else source](path, result)
    if not (tasks := list(result.tasks.values())):
        cause = commonest(result.skipped) if result.skipped else "it has no records"
        raise ValueError(f"no task could be imported from {path}: {cause}")
    write_tasks(out, tasks)
    tools = sorted({step.tool for task in tasks for step in task.steps})
    for tool in sorted(result.effects.keys() - tools):
        warnings.warn(f"--effect: no task calls {tool!r}; {suggestion(tool, tools)}", stacklevel=1)
    steps, test = sum(len(t.steps) for t in tasks), sum(t.split == "test" for t in tasks)
    counts = {"tasks": len(tasks), "test_tasks": test, "steps": steps}
    losses = {"dropped_calls": result.dropped_calls, "skipped": result.skipped}
    return {"out": str(out), **counts, **losses, "guessed": result.guessed}
