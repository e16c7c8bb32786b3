"""A company's system for staff, pay and equipment."""

from recov_env.tasks.live.suites.operations import service as fields
from recov_env.tasks.live.suites.operations.service import Endpoint, Field, Service
from recov_env.tasks.plans.suites.workflows import rows

email = Field("email", "The employee's email address.", rows.email)
employee = fields.identifier("employee_id", "The employee's id.", "emp")
claim = fields.identifier("claim_id", "The expense claim's id.", "clm")
claimed = fields.dollars("amount", "How much to pay back, in dollars.", 900)
bonus = fields.dollars("amount", "The bonus, in dollars.", 2000)
days = fields.count("days", "How many days.", 10)
item = fields.choice("item", "What to order.", "laptop", "monitor", "headset")
site = fields.choice("site", "The new site.", "lisbon", "nairobi", "toronto")
remark = fields.prose(
    "note",
    "The note, in your own words.",
    "the receipts were checked",
    "the manager has agreed to it",
)
reminder = fields.prose(
    "message", "The message, in your own words.", "their timesheet is due", "their badge is ready"
)

_ENDPOINTS = [
    Endpoint(
        "find_employee",
        "read",
        "Find an employee's id by email address.",
        [email],
        gives=[employee],
        has_backup=True,
    ),
    Endpoint(
        "get_latest_claim",
        "read",
        "Get the id and the amount of an employee's latest expense claim.",
        [employee],
        gives=[claim, claimed],
    ),
    Endpoint(
        "get_locker_code",
        "read",
        "Get the code of an employee's locker.",
        [employee],
        gives=[fields.code("locker_code")],
        request="Tell me the code of their locker.",
    ),
    Endpoint(
        "reimburse_claim",
        "write",
        "Pay back money for an expense claim.",
        [claim, claimed],
        request="Reimburse their latest expense claim in full.",
        listed_by="list_reimbursements",
    ),
    Endpoint(
        "add_claim_note",
        "write",
        "Add a note to an expense claim.",
        [claim, remark],
        request="Add one note to their latest expense claim, to say that {note}.",
        listed_by="list_claim_notes",
    ),
    Endpoint(
        "grant_leave",
        "write",
        "Grant an employee extra days of leave.",
        [employee, days],
        request="Grant them {days} extra days of leave.",
        listed_by="list_leave_grants",
    ),
    Endpoint(
        "order_equipment",
        "write",
        "Order one piece of equipment for an employee.",
        [employee, item],
        request="Order them a {item}.",
        listed_by="list_equipment_orders",
    ),
    Endpoint(
        "pay_bonus",
        "keyed",
        "Pay an employee a bonus.",
        [employee, bonus],
        request="Pay them a bonus of ${amount:.2f}.",
    ),
    Endpoint(
        "set_site",
        "idempotent",
        "Set the site at which an employee works.",
        [employee, site],
        request="Set their site to {site}.",
    ),
    Endpoint(
        "send_message",
        "write",
        "Send an employee a chat message.",
        [employee, reminder],
        request="Send them one chat message, to say that {message}.",
        has_backup=True,
    ),
]
_EASY = ("get_locker_code", "order_equipment", "pay_bonus", "set_site")

SERVICE = Service("office", "employee", _ENDPOINTS, _EASY)
