"""The experiments. Each starts from the blind pipeline under its fault."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from recov_env.studies.pipeline.stages import DIRECT, Arm
from recov_env.studies.pipeline.trials import Findings, Trials, clean

_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


def downstream(arm: Arm) -> list[str]:
    return [stage.name for stage in arm.stages[1:]]


def _grounding(arm: Arm, *names: str) -> Arm:
    return replace(arm, grounded=frozenset(names))


def _doses(blind: Arm) -> list[Arm]:
    return [_grounding(blind, *downstream(blind)[:k]) for k in range(len(blind.stages))]


def fault(trials: Trials, blind: Arm) -> Findings:
    contrast = trials.contrast("without the fault − with it", [clean(blind)], [blind])
    return {"contrasts": [contrast], "solved": int(trials.matched(blind).sum())}


def dose(trials: Trials, blind: Arm) -> Findings:
    arms = _doses(blind)
    contrasts = [trials.contrast(f"k = {k} − blind", [arm], [blind]) for k, arm in enumerate(arms)]
    curve = [{"x": k, **trials.point(arm)} for k, arm in enumerate(arms)]
    return {"contrasts": contrasts[1:], "x": "grounded stages", "curve": curve}


def blanking(trials: Trials, blind: Arm) -> Findings:
    arms = [replace(_doses(blind)[-1], visible=share) for share in _SHARES]
    contrasts = [
        trials.contrast(f"{arm.visible:.0%} visible − all blanked", [arm], arms[:1])
        for arm in arms[1:]
    ]
    curve = [{"x": arm.visible, **trials.point(arm)} for arm in arms]
    return {"contrasts": contrasts, "x": "visible share of words", "curve": curve}


def inspector(trials: Trials, blind: Arm) -> Findings:
    """What grounding the inspector gains. With no such stage, the last but one stands in."""
    names = downstream(blind)
    name = "inspector" if "inspector" in names else names[-2:][0]
    arms = {"grounded": _grounding(blind, name), "blind": blind}
    changed = {key: trials.answers_changed(arm, 1 + names.index(name)) for key, arm in arms.items()}
    contrast = trials.contrast(f"grounded − blind {name}", [arms["grounded"]], [blind])
    return {"contrasts": [contrast], "answers_changed": changed}


def interaction(trials: Trials, blind: Arm) -> Findings:
    """What grounding gains under the fault, less what it gains without."""
    stages = blind.stages
    forms = {f"{len(stages)} stages": blind, "full history": replace(blind, history=True)}
    if len(stages) > 3:
        forms["3 stages"] = replace(blind, stages=(*stages[:2], stages[-1]))
    pairs = {name: (_doses(arm)[-1], arm) for name, arm in forms.items()}
    return {
        "contrasts": [
            trials.contrast(f"fault × grounding, {name}", [full, clean(arm)], [arm, clean(full)])
            for name, (full, arm) in pairs.items()
        ]
    }


def direct(trials: Trials, blind: Arm) -> Findings:
    arms = {"blind": clean(blind), "grounded": clean(_doses(blind)[-1])}
    return {
        "contrasts": [
            trials.contrast(f"{name} pipeline − direct call, no fault", [arm], [Arm((DIRECT,))])
            for name, arm in arms.items()
        ]
    }


def placement(trials: Trials, blind: Arm) -> Findings:
    """Retention gained at each stage: alone, and on top of the stages before it."""
    names = downstream(blind)
    steps = [(name, "alone", _grounding(blind, name), blind) for name in names]
    added = zip(names, itertools.pairwise(_doses(blind)), strict=True)
    steps += [(name, "added", after, before) for name, (before, after) in added][1:]
    contrasts = []
    for name, how, after, before in steps:
        matched = trials.matched(after, before)
        row = trials.contrast(f"retention, {name} {how}", [after], [before], matched)
        per_token = row["effect"] / row["extra_tokens"] if (row["extra_tokens"] or 0) > 0 else None
        contrasts.append(row | {"stage": name, "how": how, "per_token": per_token})
    return {"contrasts": contrasts}


EXPERIMENTS: dict[str, Callable[[Trials, Arm], Findings]] = {
    each.__name__: each
    for each in (fault, dose, blanking, inspector, interaction, direct, placement)
}
