"""Ways to get one turn out of a model. Each yields requests, is sent replies, and returns one."""

from collections.abc import Callable, Generator

from recov_env.envs.chat import echo
from recov_env.envs.chat.reader import read_reply, split_thinking
from recov_env.envs.chat.transcript import Transcript
from recov_env.policies.llm import decision, strict
from recov_env.policies.llm.backend import Reply, Request
from recov_env.policies.llm.requests import Mode, Prompting

Exchange = Generator[Request, Reply, Reply]
Strategy = Callable[[Transcript, Prompting], Exchange]

_CRITIQUE = (
    "Before it is carried out, here is your proposal:\n{draft}\n"
    "Check it against what the tools have returned. What, if anything, is wrong with it? Be brief."
)
_REFLECT = "That failed. Why did it, and what should be done differently? Be brief."
_DECIDE = {"decision": "Now give your action.", "calls": "Now make your call."}


def plain(transcript: Transcript, prompting: Prompting) -> Exchange:
    return (yield prompting.request(transcript))


def critic(transcript: Transcript, prompting: Prompting) -> Exchange:
    """After CRITIC: draft, critique the draft against the tools' feedback, and revise."""
    request = prompting.request(transcript)
    draft = yield request._replace(is_aside=True)
    question = _CRITIQUE.format(draft=_said(draft))
    return (yield from _thinking_first(request, question, prompting.mode))


def reflect(transcript: Transcript, prompting: Prompting) -> Exchange:
    """After ToolReflect: reflect on a call that has just failed, and then correct it."""
    request = prompting.request(transcript)
    if transcript.just_failed:
        return (yield from _thinking_first(request, _REFLECT, prompting.mode))
    return (yield request)


def paladin(transcript: Transcript, prompting: Prompting) -> Exchange:
    """Diagnose a failure in a Recovery: line, and act. If no action follows, it is asked for."""
    request, mode = prompting.request(transcript, diagnose=True), prompting.mode
    reply = yield request._replace(is_aside=True)
    if mode == "decision" and (reply.is_cut or decision.read_choice(reply.text) is None):
        return (yield _after(request, reply, mode)._replace(choices=decision.CHOICES))
    if mode != "decision" and (reply.is_cut or not read_reply(reply.text, transcript.names).calls):
        return (yield _after(request, reply, mode))
    return reply


STRATEGIES: dict[str, Strategy] = {
    agent.__name__: agent for agent in (plain, critic, reflect, paladin)
}


def _thinking_first(request: Request, question: str, mode: Mode) -> Exchange:
    messages = strict.merged([*request.messages, {"role": "user", "content": question}])
    asked = request._replace(messages=messages)
    thought = yield asked._replace(choices=(), is_aside=True)
    return (yield _after(asked, thought, mode))


def _after(request: Request, thought: Reply, mode: Mode) -> Request:
    more = [
        {"role": "assistant", "content": _said(thought), **echo.fields_of(thought.message or {})},
        {"role": "user", "content": _DECIDE["decision" if mode == "decision" else "calls"]},
    ]
    return request._replace(messages=[*request.messages, *more])


def _said(reply: Reply) -> str:
    """Never empty and always encodable, since servers refuse a message that is not."""
    said = split_thinking(reply.text)[0].strip()
    return said.encode(errors="replace").decode() or strict.NOTHING
