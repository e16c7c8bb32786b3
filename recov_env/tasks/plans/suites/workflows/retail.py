"""A shop: orders, payments, shipments and loyalty cards."""

from random import Random
from sqlite3 import Connection, Cursor
from typing import Any

from recov_env.tasks.plans.domain import Domain
from recov_env.tasks.plans.suites.workflows import rows

_SCHEMA = """
CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, email TEXT);
CREATE TABLE products (product_id INTEGER PRIMARY KEY, sku TEXT, unit_price REAL);
CREATE TABLE orders (order_id INTEGER PRIMARY KEY, customer_id, product_id, quantity, status);
CREATE TABLE payments (payment_id INTEGER PRIMARY KEY, order_id, amount);
CREATE TABLE shipments (shipment_id INTEGER PRIMARY KEY, order_id, address, tracking_code);
CREATE TABLE cards (card_id INTEGER PRIMARY KEY, customer_id, balance);
CREATE TABLE refunds (refund_id INTEGER PRIMARY KEY, payment_id, amount);
CREATE TABLE receipts (receipt_id INTEGER PRIMARY KEY, order_id);
CREATE TABLE bonuses (bonus_id INTEGER PRIMARY KEY, card_id, points);
CREATE TABLE labels (label_id INTEGER PRIMARY KEY, shipment_id, reason)
"""


def _setup(db: Connection, rng: Random) -> dict[str, Any]:
    for customer, product, order, payment, shipment, card in rows.ids(rng, 6):
        email, sku, unit_price = rows.email(rng), rows.code(rng, 6), rows.price(rng, 5, 200)
        rows.insert(
            db,
            customers=(customer, email),
            products=(product, sku, unit_price),
            orders=(order, customer, product, 1, "paid"),
            payments=(payment, order, unit_price),
            shipments=(shipment, order, "Depot 1", rows.code(rng, 10)),
            cards=(card, customer, rng.randrange(100, 9000)),
        )
    street = rng.choice(["Mill Lane", "High Street", "Park Road"])
    return {
        "email": email,
        "sku": sku,
        "quantity": rng.randrange(2, 9),
        "address": f"{rng.randrange(1, 200)} {street}",
        "status": rng.choice(["refunded", "closed"]),
        "points": rng.randrange(50, 500, 50),
        "reason": rng.choice(["damaged", "wrong size", "arrived late"]),
    }


retail = Domain("retail", _SCHEMA, _setup)


@retail.tool("read", fallback=True)
def find_customer(db: Connection, email: str) -> Cursor:
    """Find a customer by email."""
    sql = "SELECT customer_id FROM customers WHERE email = ?"
    return db.execute(sql, [email])


@retail.tool("read", fallback=True)
def get_latest_order(db: Connection, customer_id: int) -> Cursor:
    """Get a customer's latest order."""
    sql = "SELECT order_id, status FROM orders WHERE customer_id = ? ORDER BY order_id DESC"
    return db.execute(sql, [customer_id])


@retail.tool("read")
def get_payment(db: Connection, order_id: int) -> Cursor:
    """Get the payment for an order."""
    sql = "SELECT payment_id, amount FROM payments WHERE order_id = ?"
    return db.execute(sql, [order_id])


@retail.tool("read", fallback=True)
def find_product(db: Connection, sku: str) -> Cursor:
    """Find a product by SKU."""
    sql = "SELECT product_id, unit_price FROM products WHERE sku = ?"
    return db.execute(sql, [sku])


@retail.tool("read")
def get_shipment(db: Connection, order_id: int) -> Cursor:
    """Get the shipment of an order."""
    sql = "SELECT shipment_id FROM shipments WHERE order_id = ?"
    return db.execute(sql, [order_id])


@retail.tool("read", fallback=True)
def track_shipment(db: Connection, shipment_id: int) -> Cursor:
    """Get a shipment's tracking code."""
    sql = "SELECT tracking_code FROM shipments WHERE shipment_id = ?"
    return db.execute(sql, [shipment_id])


@retail.tool("write", check=True)
def issue_refund(db: Connection, payment_id: int, amount: float) -> Cursor:
    """Refund an amount of a payment."""
    sql = "INSERT INTO refunds VALUES (NULL, ?, ?) RETURNING refund_id"
    return db.execute(sql, [payment_id, amount])


@retail.tool("write", fallback=True, check=True)
def place_order(db: Connection, customer_id: int, product_id: int, quantity: int) -> Cursor:
    """Order a product for a customer."""
    sql = "INSERT INTO orders VALUES (NULL, ?, ?, ?, 'placed') RETURNING order_id"
    return db.execute(sql, [customer_id, product_id, quantity])


@retail.tool("write", fallback=True)
def send_receipt(db: Connection, order_id: int) -> Cursor:
    """Email the receipt for an order."""
    sql = "INSERT INTO receipts VALUES (NULL, ?) RETURNING receipt_id"
    return db.execute(sql, [order_id])


@retail.tool("idempotent", fallback=True)
def set_order_status(db: Connection, order_id: int, status: str) -> Cursor:
    """Set an order's status."""
    sql = "UPDATE orders SET status = ? WHERE order_id = ? RETURNING order_id, status"
    return db.execute(sql, [status, order_id])


@retail.tool("idempotent")
def set_address(db: Connection, shipment_id: int, address: str) -> Cursor:
    """Set where a shipment goes."""
    sql = "UPDATE shipments SET address = ? WHERE shipment_id = ? RETURNING address"
    return db.execute(sql, [address, shipment_id])


@retail.tool("read", fallback=True)
def get_loyalty_card(db: Connection, customer_id: int) -> Cursor:
    """Get a customer's loyalty card."""
    sql = "SELECT card_id FROM cards WHERE customer_id = ?"
    return db.execute(sql, [customer_id])


@retail.tool("write", fallback=True, check=True)
def add_points(db: Connection, card_id: int, points: int) -> Cursor:
    """Add bonus points to a loyalty card."""
    sql = "INSERT INTO bonuses VALUES (NULL, ?, ?) RETURNING bonus_id"
    return db.execute(sql, [card_id, points])


@retail.tool("read")
def get_balance(db: Connection, card_id: int) -> Cursor:
    """Get a loyalty card's balance."""
    sql = (
        "SELECT balance + coalesce(sum(points), 0) AS balance"
        " FROM cards LEFT JOIN bonuses USING (card_id) WHERE card_id = ?"
    )
    return db.execute(sql, [card_id])


@retail.tool("write", check=True)
def create_return_label(db: Connection, shipment_id: int, reason: str) -> Cursor:
    """Create a return label for a shipment."""
    sql = "INSERT INTO labels VALUES (NULL, ?, ?) RETURNING label_id"
    return db.execute(sql, [shipment_id, reason])


retail.workflow(
    "refund",
    'Refund in full the latest order of the customer with email "{email}", and then give that '
    'order the status "{status}".',
    [find_customer, get_latest_order, get_payment, issue_refund, set_order_status],
    split="train",
)
retail.workflow(
    "order",
    'The customer with email "{email}" wants the product with SKU "{sku}", in quantity '
    "{quantity}. Place the order and send the receipt.",
    [find_customer, find_product, place_order, send_receipt],
    split="train",
)
retail.workflow(
    "redirect",
    'Send the latest order of the customer with email "{email}" to the address "{address}" '
    "instead, and tell me its tracking code.",
    [find_customer, get_latest_order, get_shipment, set_address, track_shipment],
    answer=["tracking_code"],
    split="train",
)
retail.workflow(
    "receipt",
    'The customer with email "{email}" has lost the receipt for their latest order. Send it '
    "again, and tell me the amount that they paid.",
    [find_customer, get_latest_order, send_receipt, get_payment],
    answer=["amount"],
    split="train",
)
retail.workflow(
    "bonus",
    'Add bonus points to the loyalty card of the customer with email "{email}" (points: '
    "{points}), and tell me the new balance.",
    [find_customer, get_loyalty_card, add_points, get_balance],
    answer=["balance"],
    split="test",
)
retail.workflow(
    "return",
    'The customer with email "{email}" is returning their latest order, for the reason '
    '"{reason}". Create a return label, and then refund the payment in full.',
    [find_customer, get_latest_order, get_shipment, create_return_label, get_payment, issue_refund],
    split="test",
)
