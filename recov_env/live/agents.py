"""The agents that play live: a user's own loop, a model that replies in turn, or a built-in."""

import functools
from contextlib import suppress

from recov_env._util.errors import real_number, suggestion
from recov_env.core import defaults
from recov_env.core.actions import Action
from recov_env.core.incidents.recoveries import RECOVERIES, Recovery
from recov_env.core.incidents.rules import VERSION
from recov_env.core.outcomes import EpisodeEnded
from recov_env.envs.live.episode import LiveEpisode
from recov_env.envs.live.player import Player
from recov_env.policies.builtin import BUILT_IN
from recov_env.policies.callables import CallablePolicy
from recov_env.policies.chat import TurnPolicy
from recov_env.policies.incidents import ObservingPolicy, env_trained_on, load_incident_policy
from recov_env.policies.loading import PolicyArgument, read_policy
from recov_env.policies.python_file import FilePolicy


class OwnLoopPolicy:
    """A function of an episode, and the seconds with no call after which it has hung."""

    width = 1  # episodes at a time, unless more are asked for

    def __init__(self, policy: CallablePolicy, timeout: float) -> None:
        self.name, self.policy = policy.name, policy
        self.timeout = real_number("agent_timeout", timeout, 0.001, 1e6)

    def identity(self) -> str:
        return self.policy.identity()


class RecoveryAgent(OwnLoopPolicy):
    """A built-in rule or a trained model, which chooses among the incident model's actions."""

    def __init__(
        self,
        name: str,
        recovery: Recovery,
        identity: str,
        timeout: float = defaults.AGENT_TIMEOUT,
    ) -> None:
        super().__init__(CallablePolicy(functools.partial(_play, recovery), name), timeout)
        self._identity = identity

    def identity(self) -> str:
        return self._identity


def _play(recovery: Recovery, episode: LiveEpisode) -> None:
    tracker = episode.tracker
    player = Player(tracker, recovery)
    while not tracker.ended:
        choice, result = player.choose(), None
        if choice.action is Action.WAIT:
            episode.sleep(choice.arguments["seconds"])
        elif choice.action is Action.FINISH:
            episode.finish(**choice.arguments)
        elif choice.action is Action.GIVE_UP:
            episode.give_up()
        elif choice.name is None:
            assert choice.incident
            tracker.idle(choice.incident, choice.action)
        else:
            with suppress(Exception, EpisodeEnded):  # the tracker has noted what came of it
                result = episode.call(choice.name, (), choice.arguments, tracker.next_turn())
        player.made(choice, result)


Agent = OwnLoopPolicy | TurnPolicy


def needs_stated_calls(name: str) -> str:
    return (
        f"{name!r} must know which calls to make: give a built-in suite, or a "
        "live.Task with calls. Or give a function of `episode` that calls your tools"
    )


def load_agent(agent: PolicyArgument, timeout: float) -> Agent:
    if isinstance(agent, str) and agent in RECOVERIES:
        return RecoveryAgent(agent, RECOVERIES[agent], agent, timeout)
    if isinstance(agent, str) and agent in BUILT_IN:
        raise ValueError(f"{agent!r} does not play live; {suggestion(agent, RECOVERIES)}")
    loaded = read_policy(agent, built_ins=list(RECOVERIES))
    if env_trained_on(loaded):
        model = load_incident_policy(loaded, VERSION)
        assert isinstance(model, ObservingPolicy)
        return RecoveryAgent(model.name, model.as_recovery(), model.identity(), timeout)
    if isinstance(loaded, CallablePolicy) and loaded.runs_own_loop:
        return OwnLoopPolicy(loaded, timeout)
    if isinstance(loaded, TurnPolicy) and not loaded.needs_plan:
        return loaded
    is_function = isinstance(loaded, CallablePolicy) and not isinstance(loaded, FilePolicy)
    if is_function and isinstance(loaded, CallablePolicy) and loaded.takes_one_argument:
        return OwnLoopPolicy(loaded, timeout)
    raise ValueError(
        f"{loaded.name} cannot play live, where there is no plan and no observation. Give a "
        "function of `episode`, a function of `(messages, tools)`, a language model in native or "
        f"prompted mode, or a model that was trained on {defaults.INCIDENT_ENV_ID}"
    )
