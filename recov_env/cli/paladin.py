"""`recov paladin`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from recov_env._util import tracking
from recov_env._util.errors import require
from recov_env._util.workers import Workers
from recov_env.cli import options
from recov_env.cli.options import RECIPE
from recov_env.core import defaults

if TYPE_CHECKING:
    from recov_env.envs.live.settings import LiveSettings
    from recov_env.studies.paladin.data import Trajectories

paladin = typer.Typer(rich_markup_mode=None)

_Out = Annotated[
    Path, Option(metavar="FILE", help="The JSON Lines file, written whole or not at all.")
]
_Count = Annotated[int, Option(help="Trajectories.")]
_Hints = Annotated[float, Option(help="The share that shows retrieved advice.")]
_Retrieval = Annotated[str, Option(help="For that advice: lexical, embeddings or hybrid.")]
_Bank = Annotated[Path | None, Option(metavar="FILE", help="More exemplars.")]
_CallsAsText = Annotated[
    bool, Option("--calls-as-text", help="In native mode, for a template that drops calls.")
]
_Diagnoses = Annotated[bool, Option(help="Whether a Recovery: line comes before each remedy.")]


@paladin.callback(invoke_without_command=True)
def _root(context: typer.Context) -> None:
    """Teach a language model to recover: make data, fine-tune, and compare."""
    if context.invoked_subcommand is None:
        print(context.get_help())


@paladin.command()
@options.shared(without=["split", "gamma"])
def data(
    out: _Out,
    count: _Count = 50_000,
    mode: Annotated[str, Option(help="decision, prompted or native.")] = "decision",
    tasks: Annotated[
        str, Option(help="A suite or task file. Its train split is used.")
    ] = defaults.CHAT_TASKS,
    *,
    arguments: options.Env,
    faults: Annotated[float, Option(help="The share that meets a fault.")] = 0.8,
    flawed: Annotated[float, Option(help="The share of those in which the agent errs.")] = 0.25,
    hints: _Hints = 0.5,
    retrieval: _Retrieval = "lexical",
    bank: _Bank = None,
    teacher: Annotated[
        Path | None, Option(metavar="FILE", help="A .yaml language model to reword diagnoses.")
    ] = None,
    calls_as_text: _CallsAsText = False,
    prompt: Annotated[str, Option(help="In decision mode: full or brief.")] = "full",
    diagnoses: _Diagnoses = True,
    player: Annotated[
        str | None, Option(metavar="POLICY", help="Let this play, and the oracle label its turns.")
    ] = None,
    seed: options.Seed = 0,
    pool: Workers,
    json: options.JsonFlag = False,
) -> None:
    """Write trajectories in which the oracle recovers from injected faults."""
    from recov_env.envs.settings import Settings
    from recov_env.policies.exemplars.retrieval import Retriever, load_bank
    from recov_env.studies.paladin.data import Corpus

    options.refuse_overwriting(out, tasks, arguments["noise"], bank, teacher, player)
    arguments["tasks"] = tasks
    settings, retriever = Settings.of(**arguments), Retriever(load_bank(bank), retrieval)
    corpus = Corpus(
        *(settings, mode, seed, faults, flawed, hints, retriever, teacher, calls_as_text),
        *(prompt, diagnoses, player),
    )
    _write(corpus.trajectories, count, out, pool, json)


@paladin.command()
@options.shared(without=["clock", "turn_seconds", "guarded"])
def live_data(
    out: _Out,
    count: _Count = 2000,
    mode: Annotated[str, Option(help="native or prompted.")] = "native",
    tools: Annotated[str, Option(help="A live suite. Its train split is used.")] = "workflows",
    *,
    settings: "LiveSettings",
    hints: _Hints = 0.5,
    retrieval: _Retrieval = "lexical",
    bank: _Bank = None,
    calls_as_text: _CallsAsText = False,
    diagnoses: _Diagnoses = True,
    player: Annotated[
        str | None, Option(metavar="POLICY", help="Let this play, until the oracle must take over.")
    ] = None,
    pool: Workers,
    json: options.JsonFlag = False,
) -> None:
    """Write trajectories in which the oracle recovers on real tools, as in recov live."""
    from recov_env.policies.exemplars.retrieval import Retriever, load_bank
    from recov_env.studies.paladin.live_data import LiveCorpus
    from recov_env.tasks.live.suites.source import load_suite

    options.refuse_overwriting(out, bank, player)
    suite, retriever = load_suite(tools, "train"), Retriever(load_bank(bank), retrieval)
    corpus = LiveCorpus(suite, settings, mode, hints, retriever, diagnoses, calls_as_text, player)
    _write(corpus.trajectories, count, out, pool, json)


def _write(trajectories: "Trajectories", count: int, out: Path, pool: Workers, json: bool) -> None:
    from recov_env.cli import display
    from recov_env.studies.paladin.data import write_corpus

    with display.progress_bar() as bar:
        job = bar.add_task("trajectories", total=count)
        counts = write_corpus(trajectories, count, out, pool, lambda done: bar.advance(job, done))
    if json:
        display.print_json({"out": str(out), **counts})
    else:
        print(f"Wrote {out}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}.")


@paladin.command()
def train(
    data: Annotated[Path, Argument(metavar="DATA", help="A file from recov paladin data.")],
    recipe: Annotated[
        Path | None, Option(metavar="FILE", help="As baselines/paladin.yaml.")
    ] = None,
    model: Annotated[str | None, Option(help="A causal model.", show_default=RECIPE)] = None,
    steps: Annotated[int | None, Option(help="Updates.", show_default=RECIPE)] = None,
    batch_size: Annotated[int | None, Option(help="Sequences.", show_default=RECIPE)] = None,
    recovery_weight: Annotated[float | None, Option(help="λ.", show_default=RECIPE)] = None,
    regret_weight: Annotated[
        float | None, Option(help="Of the loss on regret.", show_default=RECIPE)
    ] = None,
    start: Annotated[
        Path | None, Option(metavar="DIR", help="Carry on from this fine-tune's adapter.")
    ] = None,
    device: Annotated[str | None, Option(help="For torch.", show_default="a GPU if any")] = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path, Option(metavar="DIR", help="Store the run here. The same command resumes it.")
    ] = Path("runs", "paladin"),
    wandb: options.Wandb = False,
    json: options.JsonFlag = False,
) -> None:
    """Fine-tune a LoRA adapter, with extra weight on Recovery: turns."""
    require("llm", "torch", "transformers", "peft")
    tracking.check_wandb(wandb)
    from recov_env.cli import display
    from recov_env.training.lora.training import fine_tune
    from recov_env.training.recipes import LoraRecipe

    base = LoraRecipe.read(recipe) if recipe else LoraRecipe()
    chosen = base.changed(
        model=model,
        steps=steps,
        batch_size=batch_size,
        recovery_weight=recovery_weight,
        regret_weight=regret_weight,
    )
    with display.progress_bar() as bar:
        job = bar.add_task("fine-tuning", total=chosen.steps)

        def progress(step: int, loss: float) -> None:
            bar.update(job, description=f"loss {loss:.3f}", completed=step)
            if bar.disable and step % chosen.checkpoint_steps == 0:
                print(f"step {step:,} of {chosen.steps:,}: loss {loss:.3f}", file=sys.stderr)

        summary = fine_tune(data, chosen, out, seed, device, wandb, progress, start)
    if json:
        display.print_json(summary)
    else:
        print(f"Final loss {summary['loss']:.3f}. The policy is {summary['policy']}")


@paladin.command()
@options.shared(without=["gamma"], tasks=defaults.CHAT_TASKS, split="test")
def compare(
    policies: Annotated[
        list[str],
        Argument(
            metavar="POLICY...",
            help="Policies as for eval. The folder of a fine-tune stands for its model untuned, "
            "as CRITIC, as ToolReflect, and tuned with and without retrieval.",
        ),
    ],
    *,
    arguments: options.Env,
    episodes: Annotated[int, Option(help="Episodes for each policy.")] = 200,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Store a run for each policy here, and reuse it.")
    ] = None,
    pool: Workers,
    json: options.JsonFlag = False,
) -> None:
    """Compare agents on the same episodes by PALADIN's metrics, each paired with the first."""
    from recov_env.cli import display, paladin_display
    from recov_env.evaluation.plans.evaluation import PlanEvaluation
    from recov_env.studies.paladin import comparison

    evaluation = PlanEvaluation.of(arguments, episodes, seed, workers=pool)
    with display.progress_bar() as bar:
        agents = comparison.contestants(policies)
        job = bar.add_task("evaluating", total=len(agents) * episodes)
        rows = comparison.measure(evaluation, agents, out, lambda count: bar.advance(job, count))
    if json:
        display.print_json(rows)
    else:
        paladin_display.print_comparison(rows)
