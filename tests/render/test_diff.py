"""Which words and values `diff` shows as changed."""

import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fagent import Act, Ask, Call, Configure, Finish, Observe, SetData, ToolSpec, Trace, Usage, diff
from fagent.render.align import _with_fewest_edits, aligned

PROSE = "".join(f"Rule {n} says that case {n * 7} goes to desk {n % 9}. " for n in range(40))
FILLERS = {
    "prose": PROSE,
    "lines": PROSE.replace(". ", ".\n"),
    "one word": "same " * 3000,
    "one line": "same\n" * 3000,
    "Chinese": "今天天气很好。" * 300,
}


def marked(changes):
    return re.findall(r"<(?:del|ins)>(.*?)</", changes._repr_html_())


@pytest.mark.parametrize("count", [2, 7, 40])
@pytest.mark.parametrize("filler", FILLERS)
def test_every_change_is_shown_however_far_from_the_last(filler, count):
    old, new = ([f"{word}{n}" for n in range(count)] for word in ("cat", "dog"))
    between = f" {FILLERS[filler][:1500]} "
    changes = diff(*(Trace([Configure(system=between.join(words))]) for words in (old, new)))
    assert marked(changes) == old + new
    assert re.findall(r"(?:cat|dog)\d+", repr(changes)) == old + new
    assert len(repr(changes)) < 300 * count


def test_hundreds_of_changes_to_one_long_line_are_each_shown():
    old = [f"w{n % 97}x{n % 89}" for n in range(9000)]
    new = [f"dog{n}" if n % 30 == 0 else word for n, word in enumerate(old)]
    changes = diff(Trace([Ask(" ".join(old))]), Trace([Ask(" ".join(new))]))
    assert marked(changes) == old[::30] + new[::30]


def test_a_text_that_was_rewritten_is_one_change_and_says_what_is_left_out():
    changes = diff(Trace([Ask(PROSE)]), Trace([Ask(FILLERS["Chinese"])]))
    assert len(marked(changes)) == 2 and "[1,500 more characters]" in repr(changes)


def test_cost_is_in_dollars():
    a, b = (Trace([Ask("?"), Finish("!", usage=Usage(9, cost=n))]) for n in (115_402_500, 10**10))
    for changes in (diff(a, b), diff(a.state, b.state)):
        assert (
            repr(changes) == "usage changed:\n  - input 9, cost $0.1154025\n  + input 9, cost $10"
        )


def test_ids_do_not_count_between_states():
    a, b = (Trace([Ask("?"), Act([Call("f", id=id)]), Observe(id, "ok")]) for id in "xy")
    assert not any(map(diff, a.states, b.states))


def test_an_empty_list_is_not_an_empty_dict():
    assert diff(Trace([SetData("cart", [])]), Trace([SetData("cart", {})]))


def test_tools_are_compared_by_name():
    same = ToolSpec("same")
    a = Trace([Configure(tools=[same, ToolSpec("old"), ToolSpec("kept", "Once.")])])
    b = Trace([Configure(tools=[same, ToolSpec("kept", "Twice.")])])
    assert [(change.kind, change.what) for change in diff(a, b)] == [
        ("removed", "Configure.tools[old]"),
        ("changed", "Configure.tools[kept].description"),
    ]


@given(st.integers(), st.sampled_from([0, 5, 400]), st.sampled_from([2, 8, 500]))
def test_an_alignment_covers_both_sequences_and_its_matches_are_true(seed, size, letters):
    random = Random(seed)
    a, b = ("".join(chr(65 + random.randrange(letters)) for _ in range(size + n)) for n in (0, 3))
    stretches = list(aligned(a, b))
    assert "".join(a[each.a] for each in stretches) == a
    assert "".join(b[each.b] for each in stretches) == b
    assert all(a[each.a] == b[each.b] for each in stretches if each.same)


@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_the_search_for_fewest_edits_finds_a_longest_common_subsequence(a, b):
    longest = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for x, left in enumerate(a):
        for y, right in enumerate(b):
            skipped = max(longest[x][y + 1], longest[x + 1][y])
            longest[x + 1][y + 1] = longest[x][y] + 1 if left == right else skipped
    matches = _with_fewest_edits(a, b)
    assert all(a[x : x + size] == b[y : y + size] for x, y, size in matches)
    assert sum(size for *_, size in matches) == longest[-1][-1]
