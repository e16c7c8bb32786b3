"""`recov eval`."""

from typing import Annotated, Any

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
    observation: options.Observation = None,
    noise: options.EnvNoise = None,
    harm: options.EnvHarm = None,
    arguments: options.Env,
    tool: options.Tool = None,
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
    json: options.Json = False,
) -> None:
    """Measure policies on the same episodes, and compare each with the first."""
    from recov_env.cli import display, live_display, report_display, results
    from recov_env.envs.incident_settings import incident_env_of
    from recov_env.evaluation import comparing
    from recov_env.evaluation.evaluating import Evaluation, refuse_plan_options
    from recov_env.evaluation.gate import Gate
    from recov_env.evaluation.incidents import IncidentEvaluation
    from recov_env.policies.incidents import env_trained_on, read_any
    from recov_env.policies.loading import load_policy

    if aggregate and len(policies) < 2:
        raise ValueError("--aggregate needs at least 2 policies, one for each training seed")
    split = arguments["split"]
    given = options.for_either_env(
        arguments, noise, tool, tasks=tasks, observation=observation, harm=harm, deadline=deadline
    )
    with display.progress_bar() as bar, results.no_exit():
        read = list(map(read_any, policies))
        evaluation: Any
        if incident_id := incident_env_of(env_id, given, map(env_trained_on, read)):
            refuse_plan_options(
                exact=exact, chat=chat, wait_seconds=wait_seconds, split=split != "test"
            )
            evaluation = IncidentEvaluation.of(incident_id, given, episodes, seed, pool, resume)
            loaded = list(map(evaluation.load, read))
        else:
            evaluation = Evaluation.of(
                given | {"split": split},
                episodes,
                seed,
                exact,
                env_id,
                guided=guided,
                wait_seconds=wait_seconds,
                workers=pool,
                resume=resume,
            )
            loaded = [load_policy(policy, chat) for policy in read]
            evaluation = evaluation.suited_to(loaded)
        names = [policy.name for policy in loaded]
        gate = Gate.of(max_err, baseline, out, names, evaluation.described(names))
        job = bar.add_task("evaluating", total=len(loaded) * (evaluation.episodes or 1))
        reports = evaluation.run(loaded, out, wandb, lambda count: bar.advance(job, count))
    means = [comparing.aggregate(reports)] if aggregate else []
    printing = live_display if incident_id else report_display
    results.conclude(reports, gate, json, printing.print_reports, means)
