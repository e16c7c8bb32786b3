import pytest
from hypothesis import given
from hypothesis import strategies as st

from recov_env import live
from recov_env._util.masking import tool_name, without_secrets


@pytest.mark.parametrize(
    ("given", "route"),
    [
        ("GET /v1/charges/ch_3Pq7Lm2Xy9Zt/refunds?limit=3", "GET /v1/charges/{id}/refunds"),
        ("https://me:p@ss@example.com:8443/a#frag", "https://example.com/a"),
        ("http://192.0.2.7:80/orders/12", "http://{address}/orders/{id}"),
        (
            "https://x7qe9zk.hooks.example.com/T01/xQeZkPmLrVwYtNc",
            "https://{id}.hooks.example.com/{id}/{id}",
        ),
        ("/bot123456:AAbb-cc/sendMessage", "/{id}/sendMessage"),
        ("/files/0b9e6f3c-52aa-4b1e-9d0c-6f1b2a3c4d5e", "/files/{id}"),
        ("/users/ana/repos", "/users/{id}/repos"),
        ("/mail/ana%40example.com", "/mail/{id}"),
        ("notify ana@example.com", "notify {id}"),
    ],
)
def test_a_url_becomes_its_route(given, route):
    assert tool_name(given) == route


@pytest.mark.parametrize(
    "name",
    [
        *("get_order", "mcp__tracker__get_ticket", "github/create_issue", "s3.PutObject"),
        *("POST /oauth2/token", "/2/tweets", "/v1beta2/models:generateContent", "/users/me"),
        *("/orders/{order_id}/items", "/orders/:id", "shop.v1.Orders/GetOrderById", "/index.html"),
        "https://s3.us-east-1.amazonaws.com/",
    ],
)
def test_a_plain_name_stays(name):
    assert tool_name(name) == name


@pytest.mark.parametrize(
    "form",
    [
        "Incorrect API key provided: {}",
        "cannot reach postgresql://app:{}@db/shop",
        "401 for url: https://example.com/a?api_key={}&page=2",
        "headers={{'Authorization': 'Bearer {}'}}",
        "login(user='ana', password='{}')",
        '{{"client_secret": "{}"}}',
        "the key sk-proj-{} was revoked",
    ],
)
def test_a_secret_is_hidden(form):
    assert "Zq81" not in without_secrets(form.format("Zq81hunter2Zq81"))


@pytest.mark.parametrize(
    "text", ["the token has expired", "invalid token: expired", "max_tokens=1024", "page_token=abc"]
)
def test_other_words_stay(text):
    assert without_secrets(text) == text


@given(st.text("ab1/:@.?{}%- ", max_size=40))
def test_a_route_is_its_own_route(name):
    assert tool_name(tool_name(name)) == tool_name(name)


def test_a_crashs_message_is_masked(caplog):
    def agent(episode):
        raise RuntimeError("401 for https://example.com/v1?key=Zq81hunter2")

    with pytest.warns(UserWarning):  # noqa: PT030
        live.evaluate(agent, [live.Tool(abs, "read")], episodes=1)
    assert "401 for https://example.com/v1?key=***" in caplog.text
