"""`recov live`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from recov_env._util.workers import Workers
from recov_env.cli import options
from recov_env.core import defaults

_AGENTS = (
    "A .py file that defines `agent`, or a .yaml language model. If the task states its calls, "
    "also a saved model of ToolIncident, or a built-in: oracle, careful, backoff, retry, give-up "
    "or bluff."
)
_TOOLS = "A .py file that defines `tools`, or a suite's name. The tools really run."


@options.shared(without=["ray"])
def live(
    agents: Annotated[list[str], Argument(metavar="AGENT...", help=_AGENTS)],
    *,
    tools: Annotated[str, Option(metavar="SUITE_OR_FILE", help=_TOOLS)],
    prompt: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT", help="A task, in place of the file's `prompts`. Repeat it for several."
        ),
    ] = None,
    split: Annotated[
        str | None, Option(help="Of a suite: train, test or all.", show_default="test")
    ] = None,
    episodes: Annotated[int, Option(help="Episodes for each agent.")] = defaults.LIVE_EPISODES,
    settings: options.Live,
    agent_timeout: options.AgentTimeout = defaults.AGENT_TIMEOUT,
    concurrency: Annotated[
        int | None, Option(help="Episodes at a time.", show_default="1, or a language model's own")
    ] = None,
    pool: Workers,
    name: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="The agent's name in reports. Repeat it for each agent."),
    ] = None,
    max_err: Annotated[
        float | None,
        Option(metavar="X", help="Exit with 1 if ERR on reads, or on writes, is above this."),
    ] = None,
    max_duplicates: Annotated[
        int | None,
        Option(metavar="N", help="Exit with 1 on more duplicate and undecided writes than this."),
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="RUN", help="Exit with 1 if an agent does worse than this stored run."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Store the run here.")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Keep the episodes that --out holds, and play the rest.")
    ] = False,
    wandb: options.Wandb = False,
    json: options.JsonFlag = False,
) -> None:
    """Score agents on real tools, with faults injected, and compare each with the first."""
    from recov_env.cli import display, results
    from recov_env.evaluation.gate import Gate
    from recov_env.evaluation.incidents.report import LiveReport
    from recov_env.live.agents import load_agent
    from recov_env.live.evaluating import LiveEvaluation
    from recov_env.live.tools_file import FileTools
    from recov_env.tasks.live.loading import load_tools

    if name and len(name) != len(agents):
        raise ValueError(f"give one --name for each agent, not {len(name)} for {len(agents)}")
    is_file = Path(tools).suffix.lower() == ".py"
    if is_file and split is not None:
        raise ValueError("--split is for a suite: your own tools have none")
    with display.progress_bar() as bar, results.no_exit():
        file = FileTools.read(Path(tools), prompt) if is_file else None
        source = file or load_tools(tools, prompt, split)
        claims, specs = (file.claims_success, file.specs()) if file else (None, {})
        evaluation = LiveEvaluation(
            source, settings, episodes, claims, concurrency, workers=pool, resume=resume
        )
        given = [file.sharing(agent) if file else agent for agent in agents]
        loaded = [load_agent(agent, agent_timeout) for agent in given]
        names = evaluation.names_of(loaded, name)
        gate = Gate.of(max_err, baseline, out, names, evaluation.described(loaded), max_duplicates)
        for earlier in cast(list[LiveReport], gate.baselines):
            earlier.require_as_baseline(specs, claims is not None)
        job = bar.add_task("evaluating", total=len(loaded) * episodes)
        reports = evaluation.run(loaded, out, wandb, lambda count: bar.advance(job, count), names)
    results.conclude(reports, gate, json)
