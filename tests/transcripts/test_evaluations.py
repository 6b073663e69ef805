"""Inspect, tau-bench and tau2-bench."""

import json
import zipfile

from fagent import Act, Observe
from fagent.transcripts import read
from tests.transcripts.logs import SCHEMA, assistant, kinds, notes, of_type, said, user

EVAL = {"eval": {"task": "weather", "model": "m", "model_args": {"token": "secret"}}}


def asks(id, function="look"):
    return assistant("", id=id, tool_calls=[{"id": id, "function": function, "arguments": {}}])


def model_event(reply, **more):
    usage = {"input_tokens": 3, "input_tokens_cache_read": 4, "output_tokens": 1, "total_tokens": 8}
    output = {"choices": [{"message": reply}], "usage": usage}
    tools = [{"name": "look", "parameters": SCHEMA}]
    return {"event": "model", "output": output, "tools": tools, **more}


def test_inspects_events_give_usage_tools_and_sub_agents(one_run):
    failed = {"role": "tool", "tool_call_id": "a", "content": "", "error": {"message": "no"}}
    summary = user("Earlier.", metadata={"summary": True})
    sample = {
        "id": 1,
        "scores": {"match": {"value": "C"}},
        "messages": [user("attachment://h"), asks("a"), failed, summary, assistant("42", id="new")],
        "attachments": {"h": "q"},
        "events_data": {"messages": [user("other"), user("inner")]},
        "events": [
            model_event(asks("a")),
            {"event": "span_begin", "id": "t", "type": "tool", "name": "look"},
            {"event": "tool", "id": "a", "function": "look", "working_time": 2},
            {"event": "span_begin", "id": "agent", "parent_id": "t"},
            model_event(assistant("seen", id="s"), span_id="agent", input_refs=[[1, 2]]),
            {"event": "compaction"},
            model_event(asks("b", "submit")),
            model_event(assistant("GRADE: C", id="g")),
        ],
    }
    trace = one_run(EVAL | {"samples": [sample]})
    assert kinds(trace) == "Configure Ask Act Child Child Child Observe Compact Finish"
    assert said(trace.child("a")) == [("user", "inner"), ("assistant", "seen")]
    assert (trace[0].tools[0].schema, trace[1].content, trace.usage.input) == (SCHEMA, "q", 21)
    assert (trace[6].content, trace[6].error, trace[6].seconds) == ("no", True, 2)
    assert trace.meta["scores"]["match"]["value"] == "C" and "secret" not in repr(trace.meta)


def test_an_eval_archive_is_read_in_order_in_both_shapes_of_sample(tmp_path):
    members = {
        "samples/2_epoch_2.json": {"input": "last", "error": {"message": "Boom."}},
        "samples/10_epoch_1/sample.json": {"message_refs": [[1, 2]]},
        "samples/10_epoch_1/messages/0.json": [user("unused")],
        "samples/10_epoch_1/messages/1.json": [user("attachment://0")],
        "samples/10_epoch_1/attachments/0.json": ["second"],
        "samples/2_epoch_1.json": {"messages": [user("first")]},
        "_journal/start.json": EVAL,
    }
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    traces = read(tmp_path / "log.eval")
    assert [said(trace)[0][1] for trace in traces] == ["first", "second", "last"]
    assert (traces[2].state["reason"], traces[2].meta["task"]) == ("Boom.", "weather")


def test_a_tau_bench_trial_that_raised_is_a_run(one_run):
    trace = one_run([{"task_id": 3, "reward": 0.0, "info": {"error": "Boom."}, "traj": []}])
    assert trace.meta["task_id"] == 3 and "Boom." in notes(trace)[0]


def test_the_calls_of_tau2_benchs_user_are_not_the_agents(one_run):
    def flat(id):
        return [{"id": id, "name": id, "arguments": {}}]

    messages = [
        assistant("Hi."),
        user(None, tool_calls=flat("theirs")),
        {"role": "tool", "id": "theirs", "content": "on", "requestor": "user", "error": True},
        user("q"),
        assistant(None, tool_calls=flat("ours"), usage={"prompt_tokens": 4}, cost=0.25),
        {"role": "tool", "tool_messages": [{"id": "ours", "content": "no", "error": True}]},
    ]
    environment = {"policy": "P", "tool_defs": {"ours": {"doc": "D", "params": SCHEMA}}}
    simulation = {"task_id": "1", "messages": messages, "reward_info": {"reward": 1.0}}
    trace = one_run({"info": {"environment_info": environment}, "simulations": [simulation]})
    assert [act.calls[0].name for act in of_type(Act, trace)] == ["ours"]
    assert [result.error for result in of_type(Observe, trace)] == [True]
    assert (trace[0].system, trace[0].tools[0].description, len(notes(trace))) == ("P", "D", 2)
    assert (trace.meta["reward"], trace.usage.dollars) == (1.0, 0.25)
