"""Ways to get one turn out of a model. Each yields requests, is sent replies, and returns one."""

from collections.abc import Callable, Generator

from recov_env.envs.chat import echo
from recov_env.envs.chat.reader import read_reply, split_thinking
from recov_env.envs.chat.transcript import Transcript, encodable
from recov_env.policies.llm import decision, strict
from recov_env.policies.llm.backend import Reply, Request
from recov_env.policies.llm.requests import Mode, Prompting

Exchange = Generator[Request, Reply, Reply]
Strategy = Callable[[Transcript, Prompting], Exchange]

_PROPOSAL = "Before it is carried out, here is your proposal:\n{draft}"
_DRAFT = "I propose this, and it has not been carried out:\n{draft}"
_CRITIQUE = (
    "Check it against what the tools have returned. What, if anything, is wrong with it? Be brief."
)
_FAILED = "That failed."
_REFLECT = "Why did it, and what should be done differently? Be brief."
_DECIDE = {"decision": "Now give your action.", "calls": "Now make your call."}


def plain(transcript: Transcript, prompting: Prompting) -> Exchange:
    return (yield prompting.request(transcript))


def critic(transcript: Transcript, prompting: Prompting) -> Exchange:
    """After CRITIC: draft, critique the draft against the tools' feedback, and revise."""
    request, mode = prompting.request(transcript), prompting.mode
    draft = yield request._replace(is_aside=True)
    if mode == "decision":
        asked = _continued(request, f"{_PROPOSAL.format(draft=_said(draft))}\n{_CRITIQUE}")
    else:
        calls = read_reply(draft.text, transcript.names).calls
        proposal = encodable("\n".join(call.to_json() for call in calls)) or _said(draft)
        asked = _exchanged(request, _DRAFT.format(draft=proposal), _CRITIQUE, draft)
    return (yield from _thinking_first(asked, mode))


def reflect(transcript: Transcript, prompting: Prompting) -> Exchange:
    """After ToolReflect: reflect on a call that has just failed, and then correct it."""
    request, mode = prompting.request(transcript), prompting.mode
    if not transcript.just_failed:
        return (yield request)
    if mode == "decision":
        asked = _continued(request, f"{_FAILED} {_REFLECT}")
    else:
        asked = _exchanged(request, _FAILED, _REFLECT)
    return (yield from _thinking_first(asked, mode))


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


def _thinking_first(asked: Request, mode: Mode) -> Exchange:
    thought = yield asked._replace(choices=(), is_aside=True)
    return (yield _after(asked, thought, mode))


def _after(request: Request, thought: Reply, mode: Mode) -> Request:
    question = _DECIDE["decision" if mode == "decision" else "calls"]
    return _exchanged(request, _said(thought), question, thought)


def _continued(request: Request, question: str) -> Request:
    """The question ends the user's last message, which in decision mode is the whole account."""
    messages = strict.merged([*request.messages, {"role": "user", "content": question}])
    return request._replace(messages=messages)


def _exchanged(request: Request, said: str, question: str, source: Reply | None = None) -> Request:
    """The question is a turn of its own, after the assistant's: no user may follow a tool."""
    echoed = echo.fields_of(source.message or {}) if source else {}
    more = [{"role": "assistant", "content": said, **echoed}, {"role": "user", "content": question}]
    return request._replace(messages=[*request.messages, *more])


def _said(reply: Reply) -> str:
    """Never empty, since servers refuse a message that is."""
    return encodable(split_thinking(reply.text)[0].strip()) or strict.NOTHING
