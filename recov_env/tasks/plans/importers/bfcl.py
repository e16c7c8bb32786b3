"""Importing the multi-turn tasks of the Berkeley Function Calling Leaderboard.

Each tool's effect is model-labelled from its description. A write creates, moves or sends
something. A tool that sets, removes, closes or signs in is idempotent. To record results, only the
documented methods of the classes below are called, and only with literal arguments.
"""

import ast
import copy
import importlib
import importlib.util
import inspect
import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from recov_env._util.errors import brief, unknown
from recov_env._util.files import matching, read_records
from recov_env.core.plans.task import Effect
from recov_env.core.tools.schemas import ToolSchema
from recov_env.tasks.plans.importers.plans import Import, RecordedCall, Recording, json_schema

_TOOLS: dict[str, dict[Effect, str]] = {
    "files": {
        "read": "cat diff du find grep ls pwd sort tail wc",
        "write": "cd cp mkdir mv touch",
        "idempotent": "echo rm rmdir",
    },
    "maths": {
        "read": """absolute_value add divide imperial_si_conversion logarithm max_value mean
            min_value multiply percentage power round_number si_unit_conversion square_root
            standard_deviation subtract sum_values""",
    },
    "messages": {
        "read": """get_message_stats get_user_id list_users message_get_login_status
            search_messages view_messages_sent""",
        "write": "add_contact delete_message send_message",  # deletes the latest, whichever that is
        "idempotent": "message_login",
    },
    "posts": {
        "read": """get_tweet get_tweet_comments get_user_stats get_user_tweets list_all_following
            posting_get_login_status search_tweets""",
        "write": "comment mention post_tweet retweet",
        "idempotent": "authenticate_twitter follow_user unfollow_user",
    },
    "tickets": {
        "read": "get_ticket get_user_tickets ticket_get_login_status",
        "write": "create_ticket",
        "idempotent": "close_ticket edit_ticket logout resolve_ticket ticket_login",
    },
    "trading": {
        "read": """filter_stocks_by_price get_account_info get_available_stocks get_current_time
            get_order_details get_order_history get_stock_info get_symbol_by_name
            get_transaction_history get_watchlist notify_price_change trading_get_login_status""",
        "write": "fund_account place_order withdraw_funds",
        "idempotent": """add_to_watchlist cancel_order remove_stock_from_watchlist trading_login
            trading_logout""",
    },
    "travel": {
        "read": """compute_exchange_rate get_all_credit_cards get_booking_history
            get_budget_fiscal_year get_credit_card_balance get_flight_cost
            get_nearest_airport_by_city list_all_airports retrieve_invoice travel_get_login_status
            verify_traveler_information""",
        "write": "book_flight contact_customer_support purchase_insurance register_credit_card",
        "idempotent": "authenticate_travel cancel_booking set_budget_limit",
    },
    "vehicle": {
        "read": """check_tire_pressure displayCarStatus display_log estimate_distance
            estimate_drive_feasibility_by_mileage find_nearest_tire_shop gallon_to_liter
            get_current_speed get_outside_temperature_from_google
            get_outside_temperature_from_weather_com get_zipcode_based_on_city liter_to_gallon""",
        "write": "fillFuelTank",
        "idempotent": """activateParkingBrake adjustClimateControl lockDoors pressBrakePedal
            releaseBrakePedal setCruiseControl setHeadlights set_navigation startEngine""",
    },
}

EFFECTS: dict[str, Effect] = {
    tool: effect
    for group in _TOOLS.values()
    for effect, tools in group.items()
    for tool in tools.split()
}

INSTALL = "pip install mpmath && pip install --no-deps bfcl-eval"

# Each class's module, which also names its file of tool descriptions.
_MODULES = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "TwitterAPI": "posting_api",
    "VehicleControlAPI": "vehicle_control",
}
_PACKAGE = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"

_ANSWERS, _DOCS = "possible_answer", "multi_turn_func_doc"
_VARIANT = re.compile(
    r"multi_turn_\w+_(\d+)$"
)  # such as miss_param, of the base task of that number

Docs = Mapping[str, Mapping[str, ToolSchema]]  # by file, and by name


def is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("bfcl_eval", "mpmath"))


def service_of(record: Mapping[str, Any], name: str) -> Any:
    """A fresh instance of one class, as the record's task finds it."""
    service = getattr(importlib.import_module(f"{_PACKAGE}.{_MODULES[name]}"), name)()
    if hasattr(service, "_load_scenario"):
        scenario = copy.deepcopy(record["initial_config"].get(name, {}))
        service._load_scenario(scenario, long_context="long_context" in record["id"])
    return service


def with_results(
    record: Mapping[str, Any],
    calls: Sequence[RecordedCall],
    documented: Mapping[str, Collection[str]],
) -> list[RecordedCall]:
    """Runs the calls on fresh services for their results. `documented` has each class's tools."""
    methods: dict[str, Any] = {}
    for name, tools in documented.items():
        service = service_of(record, name)
        methods |= {tool: getattr(service, tool, None) for tool in tools if tool[:1] != "_"}
    return [call._replace(result=_result(methods.get(call.tool), call)) for call in calls]


def _result(method: Any, call: RecordedCall) -> Any:
    if method is None:
        raise ValueError(f"none of its classes has the tool {call.tool!r}")
    try:
        bound = inspect.signature(method).bind(**call.arguments)
        bound.apply_defaults()  # to be copied too: a tweet keeps its default list, and changes it
        result = method(**copy.deepcopy(bound.arguments))
    except Exception as error:
        return {"error": repr(error)}
    return json.loads(json.dumps(result, default=str))  # also a snapshot, as later calls change it


def import_bfcl(path: Path, into: Import) -> None:
    """Imports BFCL's data folder, or one of the multi-turn question files in it."""
    files = matching(path, "*multi_turn*.json") if path.is_dir() else [path]
    if not files or not path.exists():
        raise ValueError(f"{path} must be BFCL's data folder, with its *multi_turn*.json files")
    docs = {file.stem: _tools(file) for file in matching(files[0].parent / _DOCS, "*.json")}
    if not (records_results := is_installed()):
        into.notes.append(
            "These tasks have no prompts, schemas or results, so chat gives them generated tools. "
            f"For the real ones, import again after: {INSTALL}"
        )
    for file in files:
        answers = {
            answer["id"]: answer.get("ground_truth")
            for _, answer in read_records(file.parent / _ANSWERS / file.name)
            if isinstance(answer, dict) and isinstance(answer.get("id"), str)
        }
        for where, record in read_records(file, on_broken_line=into.skipped.append):
            with into.record(where, "a multi-turn task, with an id, questions and reference calls"):
                run = _recording(record, answers, docs)
                into.add(_played(run, record, docs) if records_results else run, EFFECTS)


def _tools(file: Path) -> dict[str, ToolSchema]:
    tools = {}
    for where, doc in read_records(file):
        try:
            tool = ToolSchema.from_openai(doc)
        except (AttributeError, KeyError, TypeError):
            raise ValueError(f"{where}: not a tool with a name and parameters") from None
        # Each description opens with the same paragraph about its whole API.
        description = tool.description.rpartition("Tool description: ")[2]
        tools[tool.name] = ToolSchema(tool.name, description, json_schema(dict(tool.schema)))
    return tools


def _recording(record: Mapping[str, Any], answers: Mapping[str, Any], docs: Docs) -> Recording:
    if record["id"] not in answers:
        raise ValueError(f"{_ANSWERS} has no reference calls for {brief(record['id'])}")
    parameters = {name: list(t.parameters) for tools in docs.values() for name, t in tools.items()}
    calls = [
        RecordedCall(*parse_call(text, parameters))
        for turn in answers[record["id"]]
        for text in turn
    ]
    turns = [message["content"] for turn in record["question"] for message in turn]
    base = _VARIANT.sub(r"multi_turn_base_\1", record["id"])
    return Recording(record["id"], turns, calls, tools=None, family=base)


def _played(run: Recording, record: Mapping[str, Any], docs: Docs) -> Recording:
    documented = {}
    for name in record["involved_classes"]:
        if name not in _MODULES:
            raise ValueError(unknown("class", name, _MODULES))
        if _MODULES[name] not in docs:
            raise ValueError(f"{_DOCS} does not describe {name}")
        documented[name] = docs[_MODULES[name]]
    excluded = set(record.get("excluded_function", ())) - {call.tool for call in run.calls}
    tools = [
        t for group in documented.values() for name, t in group.items() if name not in excluded
    ]
    return run._replace(calls=with_results(record, run.calls, documented), tools=tools)


def parse_call(text: str, parameters: Mapping[str, Sequence[str]]) -> tuple[str, dict[str, Any]]:
    """A Python call with literal arguments, as a tool's name and its arguments by name."""
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        positional = [ast.literal_eval(node) for node in call.args]
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        positional, named = json.loads(json.dumps([positional, named], allow_nan=False))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{brief(text)} is not a call with literal arguments") from None
    names = parameters.get(call.func.id, ())
    if len(positional) > len(names):
        raise ValueError(f"{_DOCS} does not name the positional arguments of {brief(text)}")
    return call.func.id, dict(zip(names, positional, strict=False)) | named
