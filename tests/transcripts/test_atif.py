"""ATIF, in and out."""

import json

import pytest

from fagent import (
    Act,
    Ask,
    Call,
    Child,
    Compact,
    Configure,
    Deny,
    File,
    Finish,
    Hold,
    Image,
    Observe,
    Reject,
    ToolSpec,
    Trace,
    Usage,
)
from fagent.transcripts import read, to_atif
from tests.transcripts.logs import PNG, SCHEMA, notes, of_type, said


def trajectory(*steps, **more):
    numbered = [{"step_id": id, **step} for id, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {}, "steps": numbered, **more}


def step(source, message, *results, calls="", **more):
    made = [{"tool_call_id": id, "function_name": "f", "arguments": {}} for id in calls]
    observation = {"results": list(results)}
    return {
        "source": source,
        "message": message,
        "tool_calls": made,
        "observation": observation,
    } | more


def test_one_observation_for_several_commands_is_no_failure(one_run):
    trace = one_run(trajectory(step("user", "q"), step("agent", "", {"content": "$"}, calls="ab")))
    assert [(d.content[:8], d.error) for d in of_type(Observe, trace)] == [
        ("[The log", False),
        ("$", False),
    ]


def test_a_system_step_in_mid_run_does_not_replace_the_prompt(one_run):
    steps = [step("system", "S"), step("user", "q"), step("system", "Reset."), step("agent", "a")]
    trace = one_run(trajectory(*steps))
    assert (trace.state["setup"].speaker.system, said(trace)[1]) == ("S", ("user", "Reset."))


def test_continuations_and_sub_agents_are_followed_once(one_run, tmp_path):
    def reference(path):
        return {"source_call_id": "a", "subagent_trajectory_ref": [{"trajectory_path": path}]}

    (tmp_path / "sub").mkdir()
    files = {
        "sub/one.json": trajectory(step("agent", "", reference("two.json"), calls="a")),
        "sub/two.json": trajectory(step("agent", "deep", reference("one.json"))),
        "next.json": trajectory(
            step("user", "q", is_copied_context=True),
            step("agent", "a"),
            continued_trajectory_ref="log",
        ),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    steps = [step("user", "q"), step("agent", "", reference("sub/one.json"), calls="a")]
    trace = one_run(trajectory(*steps, continued_trajectory_ref="next.json"))
    assert [words for _, words in said(trace)] == ["q", "", "", "a"]
    assert said(trace.child("a/a"))[0] == ("assistant", "deep")
    assert len(read(tmp_path)) == 1


@pytest.mark.parametrize(
    "path",
    ["../out.png", "{root}/out.png", "link.png", "file://{root}/out.png", "keys", "\0", "a" * 5000],
    ids=lambda path: ascii(path[:20]),
)
def test_an_image_is_never_taken_from_outside_the_folder_nor_from_another_kind_of_file(
    tmp_path, path
):
    folder = tmp_path / "logs"
    folder.mkdir()
    (tmp_path / "out.png").write_bytes(PNG + b"outside")
    (folder / "in.png").write_bytes(PNG)
    (folder / "link.png").symlink_to(tmp_path / "out.png")
    (folder / "keys").write_text("secret")
    images = [
        {"type": "image", "source": {"path": p.format(root=tmp_path)}} for p in ("in.png", path)
    ]
    (folder / "log.json").write_text(json.dumps(trajectory(step("user", images))))
    [trace] = read(folder / "log.json")
    assert trace[0].images == (Image.from_bytes(PNG, "image/png"),)
    assert trace[0].content.startswith("[Not imported: an image")


def test_sub_agents_that_are_nested_without_end_become_a_note(one_run):
    nested = trajectory(step("agent", "bottom"), trajectory_id="t")
    result = {"source_call_id": "a", "subagent_trajectory_ref": [{"trajectory_id": "t"}]}
    for _ in range(20):
        above = step("agent", "", result, calls="a")
        nested = trajectory(above, subagent_trajectories=[nested], trajectory_id="t")
    assert "nested too deeply" in notes(one_run(nested).child("/".join("a" * 12)))[0]


RUN = Trace(
    [
        Configure("m", "S", (ToolSpec("f", "Does.", SCHEMA),)),
        Ask(
            "q",
            [Image.from_bytes(PNG, "image/png")],
            files=[File("aGk=", "application/pdf", "a.pdf")],
        ),
        Act(
            [Call("f", {"x": 1}, "a"), Call("f", "{cut", "b"), Call("f", "{}", "c")],
            reasoning="Hm.",
        ),
        Child("a", Ask("inner")),
        Child("a", Finish("seen", usage=Usage(3, 1, cost=0))),
        Observe("a", "seen", seconds=2.0),
        Observe("b", "no", error=True),
        Hold("c", "risky"),
        Deny("c"),
        Compact("Earlier.", 5),
        Reject("Again.", "bad"),
        Finish("a", usage=Usage(10, 2, 4, 1, 500)),
    ]
).with_meta(reward=1)


@pytest.mark.parametrize("beside", [False, True])
def test_a_run_comes_back_whole(one_run, tmp_path, beside):
    written = to_atif(RUN, tmp_path if beside else None)
    back = one_run(written)
    assert (tmp_path / "images").exists() == beside
    assert (said(back), back.usage, back.child("a").answer) == (said(RUN), RUN.usage, "seen")
    assert (back[0].system, back[0].tools, back[1], back[2]) == ("S", RUN[0].tools, RUN[1], RUN[2])
    assert [(d.error, d.seconds) for d in of_type(Observe, back)] == [
        (False, 2),
        (True, 0),
        (True, 0),
    ]
    assert (back[2].reasoning, back.meta["extra"]["reward"]) == ("Hm.", 1)


def test_a_run_cut_anywhere_is_valid_atif():
    atif = pytest.importorskip("atif")
    for length in range(len(RUN) + 1):
        for trace in (RUN[:length], Trace([], RUN.states[length])):
            assert atif.Trajectory.model_validate(to_atif(trace)).steps


def test_a_sub_agent_still_at_work_stays_open(one_run):
    back = one_run(to_atif(RUN[:4]))
    assert (back.status, said(back.child("a"))) == ("acting", [("user", "inner")])
