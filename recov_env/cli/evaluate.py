"""`recov eval`."""

from typing import Annotated

from typer import Argument, Option

from recov_env._util.workers import Workers
from recov_env.cli import options
from recov_env.core import defaults

_POLICIES = (
    "A saved model, a .py file, a .yaml language model, or a built-in: "
    "oracle, noisy-oracle, playbook, backoff, retry, give-up, bluff, random or exemplar. "
    "On an incident env: oracle, careful, backoff, retry, give-up or bluff."
)


@options.shared(split="test")
def evaluate(
    policies: Annotated[list[str], Argument(metavar="POLICY...", help=_POLICIES)],
    *,
    env_id: options.EnvId = defaults.ENV_ID,
    tasks: options.EnvTasks = None,
    observation: options.ObservationOption = None,
    noise: options.EnvNoise = None,
    harm: options.EnvHarm = None,
    arguments: options.Env,
    tool: options.ToolOption = None,
    deadline: options.Deadline = None,
    episodes: Annotated[int, Option(help="Episodes for each policy.")] = defaults.EPISODES,
    seed: options.Seed = 0,
    exact: Annotated[bool, Option("--exact", help="Compute expectations; no sampling.")] = False,
    chat: Annotated[bool, Option("--chat", help="Play numeric policies in chat too.")] = False,
    guided: options.Guided = True,
    wait_seconds: options.WaitSeconds = None,
    aggregate: Annotated[
        bool, Option("--aggregate", help="Add the policies' mean, as over training seeds.")
    ] = False,
    max_err: options.MaxErr = None,
    baseline: options.Baseline = None,
    out: options.Out = None,
    resume: options.Resume = False,
    wandb: options.Wandb = False,
    pool: Workers,
    json: options.JsonFlag = False,
) -> None:
    """Measure policies on the same episodes, and compare each with the first."""
    from recov_env.cli import display, results
    from recov_env.evaluation import comparing
    from recov_env.evaluation.evaluating import evaluation_of
    from recov_env.evaluation.gate import Gate

    if aggregate and len(policies) < 2:
        raise ValueError("--aggregate needs at least 2 policies, one for each training seed")
    split = None if arguments["split"] == "test" else arguments["split"]
    own = {"tasks": tasks, "observation": observation, "harm": harm, "deadline": deadline}
    with display.progress_bar() as bar, results.no_exit():
        evaluation, loaded = evaluation_of(
            policies,
            env_id,
            options.for_either_env(arguments, noise, tool, split=split, **own),
            episodes,
            seed,
            exact=exact,
            chat=chat,
            guided=guided,
            wait_seconds=wait_seconds,
            workers=pool,
            resume=resume,
        )
        names = [policy.name for policy in loaded]
        gate = Gate.of(max_err, baseline, out, names, evaluation.described(loaded))
        job = bar.add_task("evaluating", total=len(loaded) * (1 if exact else episodes))
        reports = evaluation.run(loaded, out, wandb, lambda count: bar.advance(job, count))
    results.conclude(reports, gate, json, [comparing.aggregate(reports)] if aggregate else [])
