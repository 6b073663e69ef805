"""Documents in questions and results, and a user's words straight after results."""

import pytest

from fagent import Agent, Ask, Call, File, Image, Message, Think, UsageError, run
from fagent.models import attach
from tests.models.providers.replies import HELLO, HISTORY, reply
from tests.models.providers.test_requests import PICTURE, assert_acceptable

PDF = File.from_bytes(b"%PDF-1.7 report", "application/pdf", "report.pdf")
ZIP = File.from_bytes(b"PK archive", "application/zip", "all.zip")


def with_result(*after, **attached):
    calls = (Call("read", id="a"), Call("read", id="b"))
    first = Message("tool", "", call_id="a", name="read", **attached)
    second = Message("tool", "2", call_id="b", name="read")
    return Think(
        messages=[*HELLO.messages, Message("assistant", calls=calls), first, second, *after]
    )


def sent(server, provider, think, name="test"):
    server.will(reply(provider, "Hi"))
    server.model(provider, name)(think)
    assert_acceptable(provider, server.body)
    return server.seen[-1].raw.decode()


@pytest.mark.parametrize(
    "attached", [{"files": (PDF,)}, {"images": (Image(PDF.data, PDF.media_type),)}]
)
def test_a_pdf_is_a_document_in_a_question_and_in_a_result(server, provider, attached):
    for think in (Think(messages=[Message("user", **attached)]), with_result(**attached)):
        raw = sent(server, provider, think)
        assert raw.count(PDF.data) == 1 and "image" not in raw


def test_a_picture_is_an_image_though_it_is_a_file(server, provider):
    as_file = Message("user", "?", files=(File(PICTURE.data, "image/png", "cat.png"),))
    as_image = Message("user", "?", images=(PICTURE,))
    raws = [sent(server, provider, Think(messages=[message])) for message in (as_file, as_image)]
    assert raws[0] == raws[1]


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "ollama", "anthropic", "gemini"])
def test_a_text_file_reaches_every_model(server, provider):
    table = File.from_bytes("city,rain\nOslo,9".encode("utf-8-sig"), "text/csv", "rain.csv")
    server.will(*[reply(provider, "Hi")] * 2)
    for think in (
        Think(messages=[Message("user", "?", files=(table,))]),
        with_result(files=(table,)),
    ):
        server.model(provider)(think)
        shown = str(server.body)
        assert r"city,rain\nOslo,9" in shown and "rain.csv" in shown and "ufeff" not in shown


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_pdf_may_be_fetched_by_the_provider(server, provider):
    question = Message("user", "?", files=(File.from_url("https://example.com/a.pdf"),))
    assert "https://example.com/a.pdf" in sent(server, provider, Think(messages=[question]))


@pytest.mark.parametrize(
    ("provider", "file", "cause"),
    [
        *((provider, ZIP, "all.zip.*Convert") for provider in HISTORY),
        ("ollama", PDF, "report.pdf.*only text and images"),
        ("openai-chat", File.from_url("https://example.com/a.pdf"), "Download it"),
        ("anthropic", File.from_bytes(b"caf\xe9", "text/plain"), "Save it as UTF-8"),
    ],
)
def test_a_question_with_a_file_that_cannot_be_sent_is_refused(server, provider, file, cause):
    with pytest.raises(UsageError, match=cause):
        run(Agent(server.model(provider)), Ask("?", files=[file]))
    assert not server.seen


def test_a_result_with_such_a_file_says_so_and_the_run_goes_on(server, provider):
    raw = sent(server, provider, with_result(files=(ZIP,)))
    assert "cannot be shown" in raw and "all.zip" in raw and ZIP.data not in raw


@pytest.mark.parametrize("name", ["test", "gemini-2.5-pro", "mistral-small"])
@pytest.mark.parametrize("attached", [{}, {"images": (PICTURE,), "files": (PDF,)}])
def test_the_users_words_may_follow_results(server, provider, name, attached):
    think = with_result(Message("user", "Use pnpm."), Message("user", "Hurry."), **attached)
    raw = sent(server, provider, think, name)
    assert raw.index('"2"') < raw.index("Use pnpm.") < raw.index("Hurry.")
    assert raw.count(PDF.data) == bool(attached)
    if provider == "openai-chat" and "mistral" in name:
        assert server.body["messages"][4]["role"] == "assistant"


@pytest.mark.parametrize(
    ("name", "content", "media_type"),
    [
        ("Report.PDF", b"%PDF-1.7", "application/pdf"),
        ("download", b"%PDF-1.7\xff", "application/pdf"),
        ("Makefile", b"all: test", "text/plain"),
        ("表.csv", "a,b\r\n".encode("utf-8-sig"), "text/csv"),
        ("cat.png", b"\x89PNG", "image/png"),
    ],
)
def test_attach_reads_a_file_and_finds_its_type(tmp_path, name, content, media_type):
    (tmp_path / name).write_bytes(content)
    assert attach(tmp_path / name) == File.from_bytes(content, media_type, name)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), ("é".encode("utf-16"), "UTF-8")]
)
def test_attach_names_what_is_wrong(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        attach(tmp_path / "a.csv")
