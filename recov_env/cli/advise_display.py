"""What `recov advise` prints."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from recov_env._util.errors import printable
from recov_env.core.incidents.costs import HELPER_ROLES

if TYPE_CHECKING:
    from recov_env.evaluation.plans.report import Report

_LEAST_GAIN = 0.001  # per incident, for it to be printed
_HOW_TO_READ = """\
Times are from the first error, with a deadline of {deadline:g} s. Stop once a call works or a check
finds the write. On a different error, start its rule. After the last step, give up."""
_HOW_TO_USE = """\
Each tenacity line makes a decorator, with the code below. It only calls again, uses no helper, and
never resends a write that could be duplicated."""
_ERR = """\
ERR is exact, and per incident: the payoff lost against the best recovery, where a delivery earns 1
and a duplicate write costs {harm:g}. The guard, recov_env.live.guard, never risks one."""


def print_playbook(rules: Sequence[str], reports: Sequence["Report"], notes: Sequence[str]) -> None:
    from recov_env.advice.plans.wording import SPARE

    print(f"Follow the first rule that applies. {SPARE}\n")
    print("\n".join(f"{number:2}. {rule}" for number, rule in enumerate(rules, 1)), end="\n\n")
    for each in reports:
        how = "exact" if each.exact else "sampled, {:.4f} to {:.4f}".format(*each.err_ci)
        print(printable(f"ERR {each.err:.4f} ({how}), success {each.tsr:.1%}: {each.policy}"))
    print("", *notes, sep="\n")


def print_tools(advice: Mapping[str, Any]) -> None:
    from recov_env.advice.incidents.tenacity_setting import PRELUDE

    if advice["tools"]:
        print(_HOW_TO_READ.format(**advice["terms"]), end="\n\n")
        for entry in advice["tools"]:
            _print_tool(entry)
        print(_HOW_TO_USE, PRELUDE, sep="\n\n")
        print(_ERR.format(**advice["terms"]))
        _print_table("ERR", advice["tools"], "err", "{:.3f}")
        key = "duplicates_per_1000_calls"
        if at_risk := [entry for entry in advice["tools"] if any(entry[key].values())]:
            _print_table("Duplicates per 1,000 calls", at_risk, key, "{:.3g}")
        print(f"Your present setting is taken to be: {advice['present']}. See --retry-waits.")
    for note in advice["tool_notes"]:
        print(printable(note))


def _name(entry: Mapping[str, Any]) -> str:
    effect = entry["effect"] if entry["effect_given"] else f"if a {entry['effect']}"
    return printable(f"{entry['tool'] or 'any tool'} ({effect})")


def _print_tool(entry: Mapping[str, Any]) -> None:
    helpers = ", ".join(role for role in HELPER_ROLES if entry[role]) or "none"
    incidents, within = entry["incidents_per_1000_calls"], entry["settles_within"]
    settles = "" if within is None else f" Settles within {within:g} s."
    print(
        f"{_name(entry)}: {incidents:.1f} incidents per 1,000 calls. Helpers: {helpers}.{settles}"
    )
    for rule in entry["schedule"]:
        print(f"  {rule['text']}")
    if entry["duplicates_per_1000_calls"]["schedule"]:
        print(f"  To remove the risk, {_remedy(entry)}.")
    print(f"  In tenacity: {entry['tenacity']['line']}")
    gains = [
        f"{gain['per_1000_calls']:.3g} with "
        + (f"{name}={gain['seconds']:g}" if "seconds" in gain else f"a {name}")
        for name, gain in entry["worth"].items()
        if gain["per_incident"] >= _LEAST_GAIN
    ]
    if gains:
        print(f"  Gain per 1,000 calls: {', '.join(gains)}.")
    declarations = [
        f"{gain['per_1000_calls']:.3g} with {name}"
        for name, gain in entry["worth_to_guard"].items()
        if gain["per_incident"] >= _LEAST_GAIN
    ]
    if declarations:
        print(f"  A guard would gain, per 1,000 calls: {', '.join(declarations)}.")
    print()


def _remedy(entry: Mapping[str, Any]) -> str:
    parts = [] if entry["check"] else ["add a check"]
    if entry["settles_within"] is None:
        parts.append("declare settles_within (the longest that a write takes to land)")
    other = "use a key" if entry["effect"] == "write" else "skip the fallback"
    return ", or ".join(filter(None, (" and ".join(parts), other)))


def _print_table(title: str, entries: Sequence[Mapping[str, Any]], key: str, form: str) -> None:
    from recov_env.cli import display

    table = display.plain_table(title, *entries[0][key])
    for entry in entries:
        table.add_row(_name(entry), *map(form.format, entry[key].values()))
    display.open_console().print(table)
