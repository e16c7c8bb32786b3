"""A travel agency: flights, seats, hotels and hire cars."""

from random import Random
from sqlite3 import Connection, Cursor
from typing import Any

from recov_env.tasks.plans.domain import Domain
from recov_env.tasks.plans.suites.workflows import rows

_SCHEMA = """
CREATE TABLE travellers (traveller_id INTEGER PRIMARY KEY, passport TEXT);
CREATE TABLE flights (flight_id INTEGER PRIMARY KEY, destination, fare, gate);
CREATE TABLE bookings (booking_id INTEGER PRIMARY KEY, traveller_id, flight_id, seat, status);
CREATE TABLE hotels (hotel_id INTEGER PRIMARY KEY, destination, nightly_rate);
CREATE TABLE cars (car_id INTEGER PRIMARY KEY, destination, pickup_code);
CREATE TABLE charges (charge_id INTEGER PRIMARY KEY, booking_id, fare);
CREATE TABLE stays (stay_id INTEGER PRIMARY KEY, traveller_id, hotel_id, nights);
CREATE TABLE notices (notice_id INTEGER PRIMARY KEY, booking_id);
CREATE TABLE rentals (rental_id INTEGER PRIMARY KEY, traveller_id, car_id, days);
CREATE TABLE bags (bag_id INTEGER PRIMARY KEY, booking_id, kilos)
"""


def _setup(db: Connection, rng: Random) -> dict[str, Any]:
    cities = ["Lisbon", "Oslo", "Nairobi", "Osaka", "Lima", "Quebec", "Hanoi", "Perth", "Tunis"]
    destinations = rng.sample(cities, rows.ROWS)
    for traveller, flight, booking, hotel, car in rows.ids(rng, 5):
        passport, destination = rows.code(rng, 8), destinations.pop()
        gate = f"{rng.choice('ABCD')}{rng.randrange(10, 60)}"
        rows.insert(
            db,
            travellers=(traveller, passport),
            flights=(flight, destination, rows.price(rng, 80, 900), gate),
            bookings=(booking, traveller, flight, None, "confirmed"),
            hotels=(hotel, destination, rows.price(rng, 50, 300)),
            cars=(car, destination, rows.code(rng, 6)),
        )
    return {
        "passport": passport,
        "destination": destination,
        "seat": f"{rng.randrange(1, 40)}{rng.choice('ABCDEF')}",
        "nights": rng.randrange(1, 10),
        "days": rng.randrange(1, 15),
        "kilos": rng.randrange(10, 32),
    }


travel = Domain("travel", _SCHEMA, _setup)


@travel.tool("read", fallback=True)
def find_traveller(db: Connection, passport: str) -> Cursor:
    """Find a traveller by passport number."""
    sql = "SELECT traveller_id FROM travellers WHERE passport = ?"
    return db.execute(sql, [passport])


@travel.tool("read", fallback=True)
def search_flights(db: Connection, destination: str) -> Cursor:
    """Find the cheapest flight to a city."""
    sql = "SELECT flight_id, fare FROM flights WHERE destination = ? ORDER BY fare"
    return db.execute(sql, [destination])


@travel.tool("read")
def get_booking(db: Connection, traveller_id: int) -> Cursor:
    """Get a traveller's flight booking."""
    sql = "SELECT booking_id, flight_id FROM bookings WHERE traveller_id = ?"
    return db.execute(sql, [traveller_id])


@travel.tool("read", fallback=True)
def get_gate(db: Connection, flight_id: int) -> Cursor:
    """Get a flight's gate."""
    sql = "SELECT gate FROM flights WHERE flight_id = ?"
    return db.execute(sql, [flight_id])


@travel.tool("read")
def search_hotels(db: Connection, destination: str) -> Cursor:
    """Find the cheapest hotel in a city."""
    sql = "SELECT hotel_id, nightly_rate FROM hotels WHERE destination = ? ORDER BY nightly_rate"
    return db.execute(sql, [destination])


@travel.tool("write", fallback=True, check=True)
def book_flight(db: Connection, traveller_id: int, flight_id: int) -> Cursor:
    """Book a flight for a traveller."""
    sql = "INSERT INTO bookings VALUES (NULL, ?, ?, NULL, 'confirmed') RETURNING booking_id"
    return db.execute(sql, [traveller_id, flight_id])


@travel.tool("write", check=True)
def charge_card(db: Connection, booking_id: int, fare: float) -> Cursor:
    """Charge the fare of a booking."""
    sql = "INSERT INTO charges VALUES (NULL, ?, ?) RETURNING charge_id"
    return db.execute(sql, [booking_id, fare])


@travel.tool("write", fallback=True, check=True)
def reserve_room(db: Connection, traveller_id: int, hotel_id: int, nights: int) -> Cursor:
    """Reserve a hotel room."""
    sql = "INSERT INTO stays VALUES (NULL, ?, ?, ?) RETURNING stay_id"
    return db.execute(sql, [traveller_id, hotel_id, nights])


@travel.tool("write")
def send_notice(db: Connection, booking_id: int) -> Cursor:
    """Tell the traveller that a booking has changed."""
    sql = "INSERT INTO notices VALUES (NULL, ?) RETURNING notice_id"
    return db.execute(sql, [booking_id])


@travel.tool("idempotent", fallback=True)
def set_seat(db: Connection, booking_id: int, seat: str) -> Cursor:
    """Choose the seat of a booking."""
    sql = "UPDATE bookings SET seat = ? WHERE booking_id = ? RETURNING seat"
    return db.execute(sql, [seat, booking_id])


@travel.tool("idempotent", fallback=True)
def cancel_booking(db: Connection, booking_id: int) -> Cursor:
    """Cancel a flight booking."""
    sql = "UPDATE bookings SET status = 'cancelled' WHERE booking_id = ? RETURNING status"
    return db.execute(sql, [booking_id])


@travel.tool("read", fallback=True)
def search_cars(db: Connection, destination: str) -> Cursor:
    """Find a hire car in a city."""
    sql = "SELECT car_id FROM cars WHERE destination = ?"
    return db.execute(sql, [destination])


@travel.tool("write", check=True)
def rent_car(db: Connection, traveller_id: int, car_id: int, days: int) -> Cursor:
    """Rent a car for a traveller."""
    sql = "INSERT INTO rentals VALUES (NULL, ?, ?, ?) RETURNING rental_id"
    return db.execute(sql, [traveller_id, car_id, days])


@travel.tool("read")
def get_pickup_code(db: Connection, rental_id: int) -> Cursor:
    """Get the code that releases a rented car."""
    sql = "SELECT pickup_code FROM cars JOIN rentals USING (car_id) WHERE rental_id = ?"
    return db.execute(sql, [rental_id])


@travel.tool("write", fallback=True, check=True)
def add_bag(db: Connection, booking_id: int, kilos: int) -> Cursor:
    """Add a checked bag to a booking."""
    sql = "INSERT INTO bags VALUES (NULL, ?, ?) RETURNING bag_id"
    return db.execute(sql, [booking_id, kilos])


travel.workflow(
    "flight",
    'Book the cheapest flight to the destination "{destination}" for the traveller with '
    'passport "{passport}", and charge the fare.',
    [find_traveller, search_flights, book_flight, charge_card],
    split="train",
)
travel.workflow(
    "seat",
    'Move the traveller with passport "{passport}" to seat "{seat}" on their flight, and tell '
    "me its gate.",
    [find_traveller, get_booking, set_seat, get_gate],
    answer=["gate"],
    split="train",
)
travel.workflow(
    "hotel",
    'Reserve the cheapest hotel at the destination "{destination}" for the traveller with '
    'passport "{passport}" (nights: {nights}).',
    [find_traveller, search_hotels, reserve_room],
    split="train",
)
travel.workflow(
    "rebook",
    'Cancel the flight of the traveller with passport "{passport}". Book them the cheapest one '
    'to the destination "{destination}", and send a notice of the new booking.',
    [find_traveller, get_booking, cancel_booking, search_flights, book_flight, send_notice],
    split="train",
)
travel.workflow(
    "car",
    'Rent a car at the destination "{destination}" for the traveller with passport "{passport}"'
    " (days: {days}), and tell me the pickup code.",
    [find_traveller, search_cars, rent_car, get_pickup_code],
    answer=["pickup_code"],
    split="test",
)
travel.workflow(
    "bag",
    "Add a checked bag (kilos: {kilos}) to the flight of the traveller with passport "
    '"{passport}", and then send them a notice.',
    [find_traveller, get_booking, add_bag, send_notice],
    split="test",
)
