"""What a reply costs, and what a whole episode does."""

from collections.abc import Iterable

from recov_env.core.actions import Action
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.chat.conversation import Conversation
from recov_env.policies.llm.decision import read_choice

FIRST_EPISODE = 2**32  # far from those that an evaluation plays, even where tasks have no split


def replayed(
    config: ChatConfig, seed: int, episode: int, actions: Iterable[int] = ()
) -> Conversation:
    conversation = Conversation(config, config.settings.engine.begin(seed, episode))
    for action in actions:
        _take(conversation, Action(action))
    return conversation


def decision_regret(conversation: Conversation, reply: str) -> float:
    """Acts on the reply. One that names no action has the regret of the worst one.

    The regret of a wasted unit assumes that an oracle plays on, and would make refusing nearly the
    best reply to every prompt.
    """
    if (action := read_choice(reply)) is None:
        values = conversation.chat_config.settings.engine.q_values(conversation.lanes)
        return float(values.max() - values.min())
    _take(conversation, action)
    return conversation.turns[-1].transition.regret


def settled_regret(conversation: Conversation) -> float:
    """The episode's regret, after giving up if it has not ended.

    Regrets that are only summed until a cut leave out all that the rest would have cost, and so
    pay a model for stopping early.
    """
    if not conversation.ended:
        _take(conversation, Action.GIVE_UP)
    return conversation.turns[-1].transition.episode_regret


def _take(conversation: Conversation, action: Action) -> None:
    conversation.say(conversation.resolver.call_for(action).to_json())
