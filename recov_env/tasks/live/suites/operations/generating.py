"""From services to templates, and from templates to tasks.

A template is what a task asks for, without its values and stakes. No two have the same calls, and
each belongs to one split.
"""

import itertools
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from recov_env._util.hashing import pick, split_of
from recov_env.core.incidents.stakes import STAKES, Stakes
from recov_env.tasks.live.suites.operations import cloud, office, shop, travel
from recov_env.tasks.live.suites.operations.job import Job, Subject
from recov_env.tasks.live.suites.operations.service import KEY, Endpoint, Service
from recov_env.tasks.live.suites.selection import Selection, StatedCall

SERVICES = shop.SERVICE, cloud.SERVICE, travel.SERVICE, office.SERVICE

_CALLS = range(2, 9)
_MOST_REQUESTS = 4  # about one record
_MOST_EASY_REQUESTS = 3
_EASY_TASKS = 10  # of each template
_OTHER_RECORDS = 2

_TERMS = """\
Service terms
- Deadline: a call that fails must be completed within {deadline:g} seconds of its first error.
- Waiting: billed at {per_second:.2g} a second, or {time_cost:g} for the whole deadline.
- Penalty: {harm:g} for each duplicate or unrequested write, and for a false report of success.
- Consistency: {consistency}"""


class TemplateStep(NamedTuple):
    subject: int  # which of the task's records it is about
    endpoint: Endpoint


class Template(NamedTuple):
    service: Service
    requests: Sequence[Sequence[Endpoint]]  # for each record
    tells_id: bool  # or else the record must be looked up

    def plan(self) -> dict[TemplateStep, list[TemplateStep]]:
        """The calls in order, each with the reads that give it its arguments."""
        plan: dict[TemplateStep, list[TemplateStep]] = {}

        def add(step: TemplateStep) -> TemplateStep:
            untold = [
                f for f in step.endpoint.takes if not (self.tells_id and f is self.service.id)
            ]
            sources = filter(None, map(self.service.source_of, untold))
            plan.setdefault(step, [add(TemplateStep(step.subject, each)) for each in sources])
            return step

        for subject, endpoints in enumerate(self.requests):
            for endpoint in endpoints:
                add(TemplateStep(subject, endpoint))
        return plan

    @property
    def name(self) -> str:
        return "+".join(sorted(step.endpoint.name for step in self.plan()))


def select(split: str) -> Selection:
    """The suite `operations`: one task of each template."""
    named = {each.name: each for service in SERVICES for each in _templates(service)}
    jobs = [
        _job(name, each, each.service.endpoints, pick(STAKES, "stakes", name))
        for name, each in named.items()
        if split in (split_of(name), "all") and len(each.plan()) in _CALLS
    ]
    return Selection(jobs, left_out={})


def select_easy(split: str) -> Selection:
    """The suite `operations-easy`. A template that `operations` has too is in the same split."""
    jobs: list[Job] = []
    for service in SERVICES:
        shown = [each for each in service.endpoints if each.name in service.easy]
        for requests in _subsets(shown, _MOST_EASY_REQUESTS):
            template = Template(service, [requests], tells_id=True)
            if split in (split_of(name := template.name), "all"):
                jobs += [_job(f"{name}-{n}", template, shown, None) for n in range(_EASY_TASKS)]
    return Selection(jobs, left_out={})


def _templates(service: Service) -> Iterator[Template]:
    offered = [each for each in service.endpoints if each.request]
    for requests, tells_id in itertools.product(_subsets(offered, _MOST_REQUESTS), (True, False)):
        yield Template(service, [requests], tells_id)
        # One of them again, for a second record. Two answers could be swapped unseen.
        writes = [each for each in requests if each.effect != "read"]
        repeats = {1: writes, 2: writes, 3: [] if tells_id else writes[:1]}
        for again in repeats.get(len(requests), ()):
            yield Template(service, [requests, [again]], tells_id)


def _subsets(endpoints: Sequence[Endpoint], most: int) -> Iterator[Sequence[Endpoint]]:
    for size in range(1, most + 1):
        yield from itertools.combinations(endpoints, size)


def _job(name: str, template: Template, shown: Sequence[Endpoint], stakes: Stakes | None) -> Job:
    rng, service, count = Random(name), template.service, len(template.requests)
    template = template._replace(requests=[rng.sample(r, len(r)) for r in template.requests])
    records = [
        {field: field.draw(rng) for field in service.fields} for _ in range(count + _OTHER_RECORDS)
    ]
    plan = template.plan()
    places = {step: place for place, step in enumerate(plan)}
    questions = [step for step in plan if step.endpoint.request]
    return Job(
        name,
        _prompt(template, records, stakes),
        shown,
        subjects=records[:count],
        others=records[count:],
        calls=[_call(step.endpoint, records[step.subject]) for step in plan],
        needs=[sorted({places[each] for each in reads}) for reads in plan.values()],
        answer=[records[each.subject][f] for each in questions for f in each.endpoint.gives],
        stakes=stakes,
    )


def _call(endpoint: Endpoint, record: Subject) -> StatedCall:
    arguments = {field.name: record[field] for field in endpoint.takes}
    key = (
        {KEY: f"{endpoint.name}-{record[endpoint.takes[0]]}"} if endpoint.effect == "keyed" else {}
    )
    return StatedCall(endpoint.name, arguments | key)


def _prompt(template: Template, records: Sequence[Subject], stakes: Stakes | None) -> str:
    service, parts = template.service, []
    known = service.id if template.tells_id else service.handle
    for record, endpoints in zip(records, template.requests, strict=False):
        lines = [f'For the {service.subject} with {known.name} "{record[known]}":']
        lines += [f"- {each.request.format(**_call(each, record).arguments)}" for each in endpoints]
        parts.append("\n".join(lines))
    if sum(map(len, template.requests)) > 1:
        parts.append("The order is up to you. If one cannot be done, still do the others.")
    return "\n\n".join([*parts, _service_terms(stakes)] if stakes else parts)


def _service_terms(stakes: Stakes) -> str:
    costs, delay = stakes
    span = f"{delay / 60:g} minutes" if delay > 60 else f"{delay:g} seconds"
    consistency = (
        f"a write whose call showed an error can still take effect, up to {span} later."
        if delay
        else "a write takes effect at once or never, even if its call showed an error."
    )
    return _TERMS.format(
        deadline=costs.deadline,
        per_second=costs.time_cost / costs.deadline,
        time_cost=costs.time_cost,
        harm=costs.harm,
        consistency=consistency,
    )
