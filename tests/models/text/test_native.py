"""Reading a model's own tool calls, and guiding the default model. No weights are needed."""

import pytest

from fagent import Act, Call, Finish, Message, Reject, Think, ToolSpec, Usage
from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.models.local import guidance, native
from fagent.models.local.server import Chunk


def read(*chunks):
    *events, decision = native.read((chunk for chunk in chunks), Think())
    return "".join(event for event in events if isinstance(event, str)), decision


def letters(text):
    return [Chunk(letter) for letter in text]


def test_reasoning_that_llama_cpp_sets_apart_is_kept_apart():
    chunks = [Chunk(reasoning="Two "), Chunk(reasoning="and two."), Chunk("Four.")]
    *events, finish = native.read((chunk for chunk in chunks), Think())
    assert events == [ReasoningDelta("Two "), ReasoningDelta("and two."), "Four."]
    assert (finish, finish.reasoning) == (Finish("Four."), "Two and two.")


@pytest.mark.parametrize(
    "block", ["<think>Hm.</think>", "\n<think>\nHm.\n</think>\n\n", "[THINK]Hm.[/THINK]"]
)
def test_reasoning_in_the_text_is_neither_shown_nor_answered(block):
    shown, finish = read(*letters(f"{block}Four."))
    assert (shown, finish.text, finish.reasoning) == ("Four.", "Four.", "Hm.")


def test_reasoning_that_the_template_opened_is_no_part_of_the_answer():
    _, finish = read(*letters("Hm.\n</think>\n\nFour."))
    assert (finish.text, finish.reasoning) == ("Four.", "Hm.")


def test_a_reply_of_reasoning_alone_is_no_answer():
    shown, reject = read(*letters("<think>Hm."))
    assert isinstance(reject, Reject) and (shown, reject.text, reject.reasoning) == ("", "", "Hm.")


@pytest.mark.parametrize("text", ["<b>4</b>", "[4]", "<a", "Write <think> first."])
def test_other_text_is_shown_whole(text):
    assert read(*letters(text)) == (text, Finish(text))


def test_the_model_is_stopped_at_its_second_call():
    def chunks():
        yield Chunk(calls=(ArgumentsDelta(0, "clock", "{"),))
        yield Chunk(calls=(ArgumentsDelta(0, "", "}"),))
        yield Chunk(calls=(ArgumentsDelta(1, "calculator", "{"),), usage=Usage(9, 3))
        raise AssertionError("it was left to go on")

    *_, act = native.read(chunks(), Think())
    assert act == Act([Call("clock")], usage=Usage(9, 3))


def test_a_call_that_is_cut_off_does_not_run():
    _, reject = read(Chunk(calls=(ArgumentsDelta(0, "wipe", ""),)), Chunk(cut_off=True))
    assert isinstance(reject, Reject) and "cut off" in reject.reason


class Server:
    """Says `reply`, or answers in Chinese when it is held to that."""

    def __init__(self, reply):
        self.reply = reply

    def chunks(self, request):
        yield from letters("答：四" if "grammar" in request else self.reply)


@pytest.mark.parametrize(
    ("system", "question", "reply", "kept"),
    [
        ("", "二加二是多少？", "It is four, as two and two make four.", False),
        ("", "ZMX 的股价是多少？", "It is 4.", False),
        ("", "二加二是多少？", "2 + 2 等于 4。", True),
        ("", "二加二是多少？只写数字。", "4", True),
        ("", "写一个函数。", "```python\ndef f(x): return x + 1\n```", True),
        ("", "把“早上好”翻译一下。", "Good morning.", True),
        ("Always answer in English.", "二加二是多少？", "It is four.", True),
        ("", "What is the weather in 北京?", "It is fine.", True),
        ("", "今日は何曜日ですか？", "It is Monday.", True),
    ],
)
def test_only_an_answer_that_should_be_chinese_is_written_again(system, question, reply, kept):
    think = Think(system, [Message("user", question)])
    said = "".join(chunk.text for chunk in guidance.chunks(Server(reply), think, {}))
    assert said == (reply if kept else "答：四")


@pytest.mark.parametrize("field", [True, {"anyOf": [{"type": "string"}, {"type": "null"}]}])
def test_a_null_that_differs_from_no_argument_is_still_offered(field):
    spec = ToolSpec("odd", "", {"properties": {"x": field}})
    assert guidance.guided(Think(tools=[spec])).tools == [spec]
