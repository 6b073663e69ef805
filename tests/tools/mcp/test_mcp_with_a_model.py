"""A real MCP server, driven by a real model on llama.cpp."""

import pytest

from fagent import Agent, run
from fagent.models import connect
from tests.models.providers.conftest import llama_url  # noqa: F401 (a fixture)
from tests.tools.mcp.helpers import results

pytestmark = pytest.mark.llama_server


@pytest.mark.parametrize("hosted", ["stdio", "http"], indirect=True)
def test_a_model_answers_from_a_servers_tool(hosted, llama_url):  # noqa: F811
    model = connect("openai-chat:local", base_url=f"{llama_url}/v1", temperature=0, max_tokens=80)
    with hosted.client(only=["add", "cities", "text.repeat"]) as server:
        trace = run(Agent(model, [server], max_steps=3), "Add 48213 and 19377.")
    assert [(result.content, result.error) for result in results(trace)] == [("67590", False)]
    assert "67590" in trace.answer.replace(",", "")
