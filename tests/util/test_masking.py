import string
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recov_env import live
from recov_env._util import masking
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


@pytest.mark.parametrize(
    "form",
    [
        *("curl -s -u ann:{} https://shop.test", "mysql -u root -p{}", "redis-cli -a {} ping"),
        *("deploy --password {}", "deploy --api-token '{}'", "DB_PASS={}", "STRIPE_KEY={}"),
        *("no login with password '{}'", "the password is {}.", "Cookie: sessionid={}; a=b"),
        "https://hooks.slack.com/services/T1/B2/{}",
    ],
)
def test_secrets_in_commands_and_sentences(form):
    assert "quince77" not in masking.without_secrets(form.format("quince77"))


@pytest.mark.parametrize(
    "text", ["mkdir -p build", "the password is wrong", "unexpected token 'else'", "sort -u a:b"]
)
def test_what_only_resembles_one_is_kept(text):
    assert masking.without_secrets(text) == text


def test_random_letters_are_ids_and_names_are_not():
    random = Random(0)
    tokens = ("".join(random.choices(string.ascii_letters, k=22)) for _ in range(2000))
    kept = [token for token in tokens if masking.route_of(f"/hooks/{token}") != "/hooks/{id}"]
    assert len(kept) <= 2  # a few in 100,000 pass for words
    for name in ("getUserById", "sendSMSMessage", "ListMcpToolsRequest", "batchUpdateValues"):
        assert masking.route_of(f"/api/{name}") == f"/api/{name}"


def test_a_listed_row_has_no_address_or_id():
    text = "declined for cus_Nf7rFeUfNV2Hib from 203.0.113.9 at 2026-03-02T09:00"
    assert masking.anonymous(text) == "declined for {id} from {address} at 2026-03-02T09:00"
