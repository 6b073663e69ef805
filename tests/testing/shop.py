"""A retail agent with 16 tools, and 13 recorded tests of it, as the files of a team's project."""

import json
import random

from tests.models.providers.server import Server

TOPICS = ["orders", "returns", "refunds", "exchanges", "addresses", "payments", "gift cards"] * 4
POLICY = "".join(
    f"- Rule {number}, on {topic}: first, find out who the customer is. Then say what you are "
    f"about to do about their {topic}, and wait for a plain yes. Never make up a fact about "
    f"{topic} that no tool has given you.\n"
    for number, topic in enumerate(TOPICS)
)

AGENT = '''
import os
from pathlib import Path

from fagent import Agent, tool
from fagent.models import connect


def look_up(number):
    def find(order: int) -> str:
        """Give one fact about an order, such as where it is, what it cost, or who placed it.

        Args:
            order: The order's number.
        """
        return f"Fact {number} of order {order}: " + "all is well. " * 30

    return tool(find, name=f"find_{number}", read_only=True)


def gift_wrap(order: int) -> str:
    """Wrap an order as a gift."""


def agent():
    refunded = set()

    @tool(read_only=True)
    def status(order: int) -> str:
        """Where an order stands."""
        return "refunded" if order in refunded else "paid"

    def refund(order: int) -> str:
        """Send the money back."""
        with open(os.environ["REFUNDS"], "a") as log:
            log.write(f"{order}\\n")
        refunded.add(order)
        return "done"

    model = connect("openai-chat:shop", base_url=os.environ["SHOP_URL"], api_key="none")
    tools = [*map(look_up, range(13)), gift_wrap, status, refund]
    return Agent(model, tools, Path(__file__).with_name("policy.md").read_text())
'''

TESTS = """
import pytest
from shop import agent

from fagent import Chat
from fagent.testing import results, writes


@pytest.mark.recorded
@pytest.mark.parametrize("order", range(13))
def test_refund(order):
    chat = Chat(agent())
    for question in ("Where is order", "What is in order", "Refund order"):
        trace = chat.ask(f"{question} {order}")
    assert writes(trace) == [("refund", {"order": order})]
    assert results(trace, "status")[0].content == "refunded"
"""


class Model(Server):
    """It makes the same calls each time, under new ids. Its wording varies if `varies` is set."""

    def __init__(self):
        super().__init__()
        self.varies = True
        self._random = random.Random(0)
        self.will(*[self._reply] * 10_000)

    def _reply(self, seen):
        messages = seen.body["messages"]
        asked = max(index for index, message in enumerate(messages) if message["role"] == "user")
        *words, order = messages[asked]["content"].split()
        plans = {
            "Where": ["find_0", "find_1", "find_2", "find_3"],
            "What": ["find_4", "find_5", "find_6", *(["find_7"] if int(order) < 2 else [])],
            "Refund": ["find_8", "refund", "status"],
        }
        left = plans[words[0]][(len(messages) - 1 - asked) // 2 :]
        if left:
            function = {"name": left[0], "arguments": json.dumps({"order": int(order)})}
            call = {"id": f"call_{self._random.getrandbits(64):x}", "type": "function"}
            message = {"content": None, "tool_calls": [call | {"function": function}]}
        else:
            ending = self._random.choice(["Anything else?", "Thank you.", "Have a good day."])
            message = {"content": f"That is order {order}. {ending if self.varies else 'Bye.'}"}
        reason = "tool_calls" if left else "stop"
        tokens = {
            "prompt_tokens": len(seen.raw) // 4,
            "completion_tokens": self._random.randint(9, 30),
        }
        choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", **message}}
        return {
            "id": "r",
            "object": "chat.completion",
            "model": "shop",
            "choices": [choice],
            "usage": tokens,
        }
