"""A shop's customer desk."""

from recov_env.tasks.live.suites.operations import service as fields
from recov_env.tasks.live.suites.operations.service import Endpoint, Field, Service
from recov_env.tasks.plans.suites.workflows import rows

email = Field("email", "The customer's email address.", rows.email)
customer = fields.identifier("customer_id", "The customer's id.", "cus")
order = fields.identifier("order_id", "The order's id.", "ord")
paid = fields.dollars("amount", "How much to refund, in dollars.", 400)
credit = fields.dollars("amount", "How much credit, in dollars.", 80)
fee = fields.dollars("amount", "How much to charge, in dollars.", 150)
items = fields.count("quantity", "How many items.", 6)
tier = fields.choice("tier", "The new tier.", "silver", "gold", "platinum")
problem = fields.prose(
    "summary", "The problem, in your own words.", "the parcel came damaged", "they cannot sign in"
)
news = fields.prose(
    "message",
    "The text, in your own words.",
    "we will call them tomorrow",
    "we are looking into their case",
)

_ENDPOINTS = [
    Endpoint(
        "find_customer",
        "read",
        "Find a customer's id by email address.",
        [email],
        gives=[customer],
        has_backup=True,
    ),
    Endpoint(
        "get_latest_order",
        "read",
        "Get the id of a customer's latest order, and the amount paid.",
        [customer],
        gives=[order, paid],
    ),
    Endpoint(
        "get_referral_code",
        "read",
        "Get a customer's referral code.",
        [customer],
        gives=[fields.code("referral_code")],
        request="Tell me their referral code.",
    ),
    Endpoint(
        "issue_refund",
        "write",
        "Refund money for an order.",
        [order, paid],
        request="Refund their latest order in full.",
        listed_by="list_refunds",
    ),
    Endpoint(
        "ship_replacement",
        "write",
        "Ship replacement items for an order.",
        [order, items],
        request="Ship {quantity} replacement items for their latest order.",
        listed_by="list_replacements",
    ),
    Endpoint(
        "add_store_credit",
        "write",
        "Add store credit to a customer's account.",
        [customer, credit],
        request="Give them ${amount:.2f} of store credit.",
        listed_by="list_store_credits",
    ),
    Endpoint(
        "open_ticket",
        "write",
        "Open a support ticket for a customer.",
        [customer, problem],
        request="Open one support ticket, which says that {summary}.",
        listed_by="list_tickets",
    ),
    Endpoint(
        "charge_card",
        "keyed",
        "Charge a customer's card.",
        [customer, fee],
        request="Charge ${amount:.2f} to their card.",
    ),
    Endpoint(
        "set_tier",
        "idempotent",
        "Set a customer's loyalty tier.",
        [customer, tier],
        request="Set their loyalty tier to {tier}.",
    ),
    Endpoint(
        "send_sms",
        "write",
        "Send a customer a text message.",
        [customer, news],
        request="Send them one text message, to say that {message}.",
        has_backup=True,
    ),
]
_EASY = ("get_referral_code", "add_store_credit", "charge_card", "set_tier")

SERVICE = Service("shop", "customer", _ENDPOINTS, _EASY)
