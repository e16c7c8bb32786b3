"""A cloud platform's control plane."""

from recov_env.tasks.live.suites.operations import service as fields
from recov_env.tasks.live.suites.operations.service import Endpoint, Field, Service
from recov_env.tasks.plans.suites.workflows import rows

hostname = Field(
    "hostname", "The app's host name.", lambda rng: f"{rows.code(rng, 6).lower()}.example.com"
)
app = fields.identifier("app_id", "The app's id.", "app")
database = fields.identifier("database_id", "The database's id.", "db")
size = fields.count("size_gb", "The size of the new disk, in GB.", 900)
workers = fields.count("count", "How many workers to add.", 12)
days = fields.count("keep_days", "For how many days to keep it.", 90)
hours = fields.count("hours", "How many hours to buy.", 500)
job = fields.choice("job", "Which job.", "migrate", "reindex", "export")
level = fields.choice("level", "The new log level.", "debug", "warning", "error")
alert = fields.prose(
    "message",
    "The page, in your own words.",
    "response times are rising",
    "the disk is nearly full",
)

_ENDPOINTS = [
    Endpoint(
        "find_app",
        "read",
        "Find an app's id by host name.",
        [hostname],
        gives=[app],
        has_backup=True,
    ),
    Endpoint(
        "get_database",
        "read",
        "Get the id and the size of an app's database.",
        [app],
        gives=[database, size],
    ),
    Endpoint(
        "get_build",
        "read",
        "Get the code of the build that an app is running.",
        [app],
        gives=[fields.code("build_code")],
        request="Tell me the code of the build that it is running.",
    ),
    Endpoint(
        "attach_disk",
        "write",
        "Attach a new disk to a database.",
        [database, size],
        request="Attach a new disk to its database, of the same size as the database.",
        listed_by="list_disks",
    ),
    Endpoint(
        "take_snapshot",
        "write",
        "Take a snapshot of a database.",
        [database, days],
        request="Take a snapshot of its database, to be kept for {keep_days} days.",
        listed_by="list_snapshots",
    ),
    Endpoint(
        "add_workers",
        "write",
        "Add a group of workers to an app.",
        [app, workers],
        request="Add one group of {count} workers.",
        listed_by="list_worker_groups",
    ),
    Endpoint(
        "start_job",
        "write",
        "Start a job on an app.",
        [app, job],
        request="Start its {job} job.",
        listed_by="list_jobs",
    ),
    Endpoint(
        "buy_compute",
        "keyed",
        "Buy compute hours for an app.",
        [app, hours],
        request="Buy {hours} compute hours, in one purchase.",
    ),
    Endpoint(
        "set_log_level",
        "idempotent",
        "Set an app's log level.",
        [app, level],
        request="Set its log level to {level}.",
    ),
    Endpoint(
        "page_on_call",
        "write",
        "Page the engineer on call for an app.",
        [app, alert],
        request="Page its engineer on call once, to say that {message}.",
        has_backup=True,
    ),
]
_EASY = ("get_build", "start_job", "buy_compute", "set_log_level")

SERVICE = Service("cloud", "app", _ENDPOINTS, _EASY)
