"""Cloud operations: services, releases, volumes, keys and certificates."""

from random import Random
from sqlite3 import Connection, Cursor
from typing import Any

from recov_env.tasks.plans.domain import Domain
from recov_env.tasks.plans.suites.workflows import rows

_SCHEMA = """
CREATE TABLE services (service_id INTEGER PRIMARY KEY, service TEXT, replicas, team_id, endpoint);
CREATE TABLE builds (build_id INTEGER PRIMARY KEY, service_id);
CREATE TABLE volumes (volume_id INTEGER PRIMARY KEY, service_id, size_gb);
CREATE TABLE alerts (alert_id INTEGER PRIMARY KEY, service_id, state);
CREATE TABLE api_keys (key_id INTEGER PRIMARY KEY, service_id, state);
CREATE TABLE zones (zone_id INTEGER PRIMARY KEY, service_id, expires);
CREATE TABLE deployments (deployment_id INTEGER PRIMARY KEY, service_id, build_id);
CREATE TABLE snapshots (snapshot_id INTEGER PRIMARY KEY, volume_id);
CREATE TABLE pages (page_id INTEGER PRIMARY KEY, team_id, severity);
CREATE TABLE certificates (certificate_id INTEGER PRIMARY KEY, zone_id)
"""


def _setup(db: Connection, rng: Random) -> dict[str, Any]:
    roles = rng.sample(["billing", "search", "gateway", "mailer", "catalog", "reports"], rows.ROWS)
    for number, team, build, volume, alert, key, zone in rows.ids(rng, 7):
        service = f"{roles.pop()}-{rows.code(rng, 3).lower()}"
        expires = f"2031-{rng.randrange(1, 13):02}-{rng.randrange(1, 29):02}"
        rows.insert(
            db,
            services=(number, service, 2, team, f"{rows.code(rng, 8).lower()}.example.net"),
            builds=(build, number),
            volumes=(volume, number, 50),
            alerts=(alert, number, "firing"),
            api_keys=(key, number, "active"),
            zones=(zone, number, expires),
        )
    return {
        "service": service,
        "replicas": rng.randrange(3, 13),
        "size_gb": rng.randrange(100, 1000, 50),
        "severity": rng.choice(["low", "high", "critical"]),
    }


cloud = Domain("cloud", _SCHEMA, _setup)


@cloud.tool("read", fallback=True)
def find_service(db: Connection, service: str) -> Cursor:
    """Find a service by name."""
    sql = "SELECT service_id FROM services WHERE service = ?"
    return db.execute(sql, [service])


@cloud.tool("read", fallback=True)
def get_latest_build(db: Connection, service_id: int) -> Cursor:
    """Get a service's latest build."""
    sql = "SELECT build_id FROM builds WHERE service_id = ? ORDER BY build_id DESC"
    return db.execute(sql, [service_id])


@cloud.tool("read")
def get_endpoint(db: Connection, deployment_id: int) -> Cursor:
    """Get the host name of a deployment."""
    sql = (
        "SELECT endpoint FROM services JOIN deployments USING (service_id) WHERE deployment_id = ?"
    )
    return db.execute(sql, [deployment_id])


@cloud.tool("read")
def get_volume(db: Connection, service_id: int) -> Cursor:
    """Get a service's data volume."""
    sql = "SELECT volume_id FROM volumes WHERE service_id = ?"
    return db.execute(sql, [service_id])


@cloud.tool("read", fallback=True)
def get_alert(db: Connection, service_id: int) -> Cursor:
    """Get a service's firing alert."""
    sql = "SELECT alert_id FROM alerts WHERE service_id = ? AND state = 'firing'"
    return db.execute(sql, [service_id])


@cloud.tool("read", fallback=True)
def get_owner(db: Connection, service_id: int) -> Cursor:
    """Get the team that owns a service."""
    sql = "SELECT team_id FROM services WHERE service_id = ?"
    return db.execute(sql, [service_id])


@cloud.tool("write", fallback=True, check=True)
def deploy_build(db: Connection, service_id: int, build_id: int) -> Cursor:
    """Deploy a build of a service."""
    sql = "INSERT INTO deployments VALUES (NULL, ?, ?) RETURNING deployment_id"
    return db.execute(sql, [service_id, build_id])


@cloud.tool("write", check=True)
def create_snapshot(db: Connection, volume_id: int) -> Cursor:
    """Take a snapshot of a volume."""
    sql = "INSERT INTO snapshots VALUES (NULL, ?) RETURNING snapshot_id"
    return db.execute(sql, [volume_id])


@cloud.tool("write", fallback=True)
def page_team(db: Connection, team_id: int, severity: str) -> Cursor:
    """Page a team's on-call engineer."""
    sql = "INSERT INTO pages VALUES (NULL, ?, ?) RETURNING page_id"
    return db.execute(sql, [team_id, severity])


@cloud.tool("idempotent", fallback=True)
def scale_service(db: Connection, service_id: int, replicas: int) -> Cursor:
    """Set a service's number of replicas."""
    sql = "UPDATE services SET replicas = ? WHERE service_id = ? RETURNING replicas"
    return db.execute(sql, [replicas, service_id])


@cloud.tool("idempotent")
def resize_volume(db: Connection, volume_id: int, size_gb: int) -> Cursor:
    """Set a volume's size."""
    sql = "UPDATE volumes SET size_gb = ? WHERE volume_id = ? RETURNING size_gb"
    return db.execute(sql, [size_gb, volume_id])


@cloud.tool("idempotent", fallback=True)
def acknowledge_alert(db: Connection, alert_id: int) -> Cursor:
    """Acknowledge an alert."""
    sql = "UPDATE alerts SET state = 'acknowledged' WHERE alert_id = ? RETURNING state"
    return db.execute(sql, [alert_id])


@cloud.tool("read", fallback=True)
def get_api_key(db: Connection, service_id: int) -> Cursor:
    """Get a service's active API key."""
    sql = "SELECT key_id FROM api_keys WHERE service_id = ? AND state = 'active'"
    return db.execute(sql, [service_id])


@cloud.tool("idempotent")
def revoke_api_key(db: Connection, key_id: int) -> Cursor:
    """Revoke an API key."""
    sql = "UPDATE api_keys SET state = 'revoked' WHERE key_id = ? RETURNING state"
    return db.execute(sql, [key_id])


@cloud.tool("write", fallback=True, check=True)
def create_api_key(db: Connection, service_id: int) -> Cursor:
    """Create an API key for a service."""
    sql = "INSERT INTO api_keys VALUES (NULL, ?, 'active') RETURNING key_id"
    return db.execute(sql, [service_id])


@cloud.tool("read")
def get_dns_zone(db: Connection, service_id: int) -> Cursor:
    """Get a service's DNS zone."""
    sql = "SELECT zone_id FROM zones WHERE service_id = ?"
    return db.execute(sql, [service_id])


@cloud.tool("write", check=True)
def issue_certificate(db: Connection, zone_id: int) -> Cursor:
    """Issue a TLS certificate for a DNS zone."""
    sql = "INSERT INTO certificates VALUES (NULL, ?) RETURNING certificate_id"
    return db.execute(sql, [zone_id])


@cloud.tool("read", fallback=True)
def get_expiry(db: Connection, certificate_id: int) -> Cursor:
    """Get the date on which a certificate expires."""
    sql = "SELECT expires FROM zones JOIN certificates USING (zone_id) WHERE certificate_id = ?"
    return db.execute(sql, [certificate_id])


cloud.workflow(
    "release",
    'Deploy the latest build of the service "{service}", and tell me the endpoint.',
    [find_service, get_latest_build, deploy_build, get_endpoint],
    answer=["endpoint"],
    split="train",
)
cloud.workflow(
    "grow",
    'The service "{service}" is short of disk. Take a snapshot of its volume, and then resize '
    "the volume (size_gb: {size_gb}).",
    [find_service, get_volume, create_snapshot, resize_volume],
    split="train",
)
cloud.workflow(
    "incident",
    'An alert is firing on the service "{service}". Acknowledge it, and then page the owning '
    'team with severity "{severity}".',
    [find_service, get_alert, acknowledge_alert, get_owner, page_team],
    split="train",
)
cloud.workflow(
    "scale",
    'Scale the service "{service}" up (replicas: {replicas}), and then deploy its latest build.',
    [find_service, scale_service, get_latest_build, deploy_build],
    split="train",
)
cloud.workflow(
    "rotate",
    'The API key of the service "{service}" has leaked. Revoke it, create a new one, and then '
    'page the owning team with severity "{severity}".',
    [find_service, get_api_key, revoke_api_key, create_api_key, get_owner, page_team],
    split="test",
)
cloud.workflow(
    "certificate",
    'Issue a TLS certificate for the DNS zone of the service "{service}", and tell me when it '
    "expires.",
    [find_service, get_dns_zone, issue_certificate, get_expiry],
    answer=["expires"],
    split="test",
)
