"""A travel agency's booking system."""

from recov_env.tasks.live.suites.operations import service as fields
from recov_env.tasks.live.suites.operations.service import Endpoint, Field, Service
from recov_env.tasks.plans.suites.workflows import rows

email = Field("email", "The traveller's email address.", rows.email)
traveller = fields.identifier("traveller_id", "The traveller's id.", "trv")
trip = fields.identifier("trip_id", "The trip's id.", "trip")
nights = fields.count("nights", "For how many nights.", 14)
weight = fields.count("weight_kg", "The bag's weight, in kg.", 32)
miles = fields.count("miles", "How many miles.", 9000)
voucher = fields.dollars("amount", "The voucher's value, in dollars.", 300)
fee = fields.dollars("amount", "How much to collect, in dollars.", 200)
meal = fields.choice("meal", "The new preference.", "vegan", "kosher", "halal")
notice = fields.prose(
    "message",
    "The email, in your own words.",
    "check-in is now open",
    "their passport expires soon",
)

_ENDPOINTS = [
    Endpoint(
        "find_traveller",
        "read",
        "Find a traveller's id by email address.",
        [email],
        gives=[traveller],
        has_backup=True,
    ),
    Endpoint(
        "get_next_trip",
        "read",
        "Get the id of a traveller's next trip, and how many nights it lasts.",
        [traveller],
        gives=[trip, nights],
    ),
    Endpoint(
        "get_lounge_pass",
        "read",
        "Get the code of a traveller's lounge pass.",
        [traveller],
        gives=[fields.code("pass_code")],
        request="Tell me the code of their lounge pass.",
    ),
    Endpoint(
        "book_hotel",
        "write",
        "Book a hotel room for a trip.",
        [trip, nights],
        request="Book a hotel room for all the nights of their next trip.",
        listed_by="list_hotel_bookings",
    ),
    Endpoint(
        "add_bag",
        "write",
        "Add a checked bag to a trip.",
        [trip, weight],
        request="Add one bag of {weight_kg} kg to their next trip.",
        listed_by="list_bags",
    ),
    Endpoint(
        "award_miles",
        "write",
        "Award bonus miles to a traveller.",
        [traveller, miles],
        request="Award them {miles} bonus miles.",
        listed_by="list_mile_awards",
    ),
    Endpoint(
        "issue_voucher",
        "write",
        "Issue a voucher to a traveller.",
        [traveller, voucher],
        request="Issue them one voucher for ${amount:.2f}.",
        listed_by="list_vouchers",
    ),
    Endpoint(
        "collect_fee",
        "keyed",
        "Collect a fee from a traveller's card.",
        [traveller, fee],
        request="Collect a fee of ${amount:.2f} from them.",
    ),
    Endpoint(
        "set_meal",
        "idempotent",
        "Set a traveller's meal preference.",
        [traveller, meal],
        request="Set their meal preference to {meal}.",
    ),
    Endpoint(
        "send_email",
        "write",
        "Send a traveller an email.",
        [traveller, notice],
        request="Send them one email, to say that {message}.",
        has_backup=True,
    ),
]
_EASY = ("get_lounge_pass", "award_miles", "collect_fee", "set_meal")

SERVICE = Service("travel", "traveller", _ENDPOINTS, _EASY)
