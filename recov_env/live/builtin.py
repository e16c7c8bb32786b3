"""Agents that make a task's stated calls, and differ only in how they recover from a fault."""

import functools
from contextlib import suppress

from recov_env.core import defaults
from recov_env.core.actions import Action
from recov_env.core.incidents.recoveries import Recovery
from recov_env.core.outcomes import EpisodeEnded
from recov_env.envs.live.episode import LiveEpisode
from recov_env.envs.live.player import Player
from recov_env.policies.callables import CallablePolicy
from recov_env.policies.own_loop import OwnLoopPolicy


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
