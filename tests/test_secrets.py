"""The one masker."""

import json
from urllib.parse import quote, quote_plus

import pytest

from fagent.secrets import environment_secrets, is_secret, masked, passwords_in


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "Tr0ub4dor&3"),
        ("PGPASSWORD", "x7!q"),
        ("MYSQL_PWD", "sesame"),
        ("MAPS_API_KEY", "plain-words-here"),
        ("STRIPE_KEY", "zq81-0123456789abcdef"),
        ("GITHUB_TOKEN", 'with"quote/and\\slash'),
        ("SECRET_KEY_BASE", "0f0f0f0f0f0f"),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/T0/B0/abc"),
    ],
)
def test_a_secret_from_the_environment_is_hidden_however_it_is_escaped(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    for written in (value, json.dumps(value)[1:-1], quote(value, safe=""), repr(value)[1:-1]):
        assert masked(f"refused ({written}), sorry") == "refused ([hidden]), sorry"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SORT_KEY", "created_at_descending"),
        ("PARTITION_KEY", "tenant#8f3a91c2"),
        ("REPORT_KEY", "quarterly_revenue_2024"),
        ("MAX_TOKENS", "100000000"),
        ("TOKENIZER", "cl100k_base"),
        ("PASSWORD_MIN_LENGTH", "1234"),
        ("TOKEN_URL", "https://example.com/token"),
        ("SSH_AUTH_SOCK", "/run/agent.1234"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("KEYBOARD", "us-intl-mac9x"),
        ("USE_PASSWORD", "true"),
        ("OPENAI_API_KEY", "test"),
    ],
)
def test_a_setting_is_no_secret(name, value):
    assert not is_secret(name, value)


def test_the_password_of_a_url_in_the_environment_is_hidden_by_itself(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://app:Xk%2F29@127.0.0.1/db")
    assert environment_secrets()["DATABASE_URL.password"] == "Xk%2F29"
    assert masked("login with Xk/29 failed") == "login with [hidden] failed"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("postgresql://app:{}@db:5432/shop", "p@ss:word"),
        ("postgresql://app:{}@db:5432/shop", "pa/ss?w#rd"),
        ("redis://:{}@cache", "abc"),
        ("postgresql://db/shop?password={}&sslmode=require", "abc"),
        ("host=db password={} user=app", "s3cr3t"),
        ("host=db password = '{}' user=app", r"two \' words"),
        ("Server=db;Pwd={};Uid=app", "s3cr3t"),
        ("for url 'https://maps.example/geo?q=Oslo&key={}'", "0123456789abcdef"),
        ("Authorization: Bearer {}", "abcDEF0123456789"),
        ("bad key {}.", "sk-proj-" + "a1" * 12),
        ("bad key {}.", "ghp_" + "a1" * 18),
        ("bad key {}.", "AKIA" + "A1" * 8),
        ("read {} there", "-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_secret_is_known_by_its_place_or_shape(template, secret):
    assert masked(template.format(secret)) == template.format("[hidden]")


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:8000/users/ada@example.com",
        "https://example.com/?key=name&sort=up",
        "the task-0123456789abcdefghijklmn failed",
        "Bearer authentication is required",
        "password authentication failed for user ada",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text) == text and not passwords_in(text)


def test_a_short_known_secret_is_hidden_only_as_a_whole_word():
    assert masked("key x, next", known=["x", ""]) == "key [hidden], next"


@pytest.mark.parametrize("spell", [quote, quote_plus, lambda text: repr(text.encode())[2:-1]])
def test_a_password_is_hidden_in_a_path_a_form_and_bytes(monkeypatch, spell):
    monkeypatch.setenv("DB_PASSWORD", "pa ss/é&w")
    assert masked(f"sent {spell('pa ss/é&w')}") == "sent [hidden]"


@pytest.mark.parametrize(
    ("name", "value", "part"),
    [
        (
            "STORAGE",
            "AccountName=shop;AccountKey=Zm9vYmFyMTIzNDU2==;Suffix=x",
            "Zm9vYmFyMTIzNDU2==",
        ),
        ("OAUTH_APP", '{"name": "shop", "client_secret": "zq81-0123456789"}', "zq81-0123456789"),
        ("FEED", "https://example.com/shop?api_key=zq81-0123456789&v=2", "zq81-0123456789"),
        ("CHAT_WEBHOOK_URL", "https://example.com/hooks/T0/zq81012345", "/hooks/T0/zq81012345"),
    ],
)
def test_a_secret_inside_a_variable_is_hidden_when_it_stands_alone(monkeypatch, name, value, part):
    monkeypatch.setenv(name, value)
    assert masked(f"shop refused {part}") == "shop refused [hidden]"
