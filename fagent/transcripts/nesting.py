"""Which spans of a trace are one agent's own steps, and which belong to its sub-agents."""

from dataclasses import dataclass, field, replace

from fagent.core.messages import Call
from fagent.transcripts.activities import Activity, AgentRun, ModelCall, ToolRun
from fagent.transcripts.entries import Said


@dataclass
class Node:
    """A span's place in its trace, and what it did, if that was anything that an agent does."""

    id: str
    parent: str
    start: float
    activity: Activity | None
    children: list["Node"] = field(default_factory=list)
    agent: str = ""  # the name of the agent that it belongs to, if the span gives one


def roots_of(nodes: list[Node]) -> list[Node]:
    """Give each node its children, and return those whose parent is not in the log."""
    by_id = {node.id: node for node in nodes}
    roots = []
    for node in sorted(nodes, key=lambda node: node.start):
        if node.parent and node.parent != node.id and node.parent in by_id:
            by_id[node.parent].children.append(node)
        else:
            roots.append(node)
    return roots


def is_call(node: Node) -> bool:
    """Whether the span ran one of the model's calls. What lies under it is a sub-agent's."""
    activity = node.activity
    return isinstance(activity, ToolRun) or (isinstance(activity, AgentRun) and activity.is_called)


def own_steps(roots: list[Node]) -> list[Node]:
    """One agent's steps, in the order in which they started."""
    steps = []
    waiting: list[tuple[Node, Node | None]] = [(node, None) for node in reversed(roots)]
    while waiting:
        node, model_above = waiting.pop()
        if isinstance(node.activity, ModelCall) and model_above is not None:
            _merge_into(model_above, node.activity)
        elif node.activity is not None:
            steps.append(node)
        if isinstance(node.activity, ModelCall):
            model_above = model_above or node
        if not is_call(node):
            _mark_called_agents(node.children)
            waiting += [(child, model_above) for child in reversed(node.children)]
    steps.sort(key=lambda node: node.start)
    return _with_asides_nested(_with_named_agents_nested(steps))


def _mark_called_agents(siblings: list[Node]) -> None:
    """An agent's span between two model calls of the agent above it is a sub-agent's."""
    models = [at for at, node in enumerate(siblings) if isinstance(node.activity, ModelCall)]
    for node in siblings[models[0] : models[-1]] if models else ():
        if isinstance(node.activity, AgentRun):
            node.activity = node.activity._replace(is_called=True)


def _merge_into(outer: Node, inner: ModelCall) -> None:
    """A framework and the SDK under it may both write a span for one model call."""
    assert isinstance(outer.activity, ModelCall)
    if not outer.activity.has_content:
        outer.activity = inner
    elif not outer.activity.reply.usage:
        reply = outer.activity.reply._replace(usage=inner.reply.usage)
        outer.activity = outer.activity._replace(reply=reply)


def _with_named_agents_nested(steps: list[Node]) -> list[Node]:
    """A sub-agent with no span of its own shows only as steps under another agent's name."""
    nested: list[Node] = []
    caller: Node | None = None  # the latest model call, if it may have called a sub-agent
    others: list[Node] = []
    for step in steps:
        if caller and step.agent not in ("", caller.agent):
            others.append(step)
        elif isinstance(step.activity, ModelCall):
            nested += _as_sub_agents(others, caller)
            nested.append(step)
            others = []
            may_call = step.activity.reply.calls or not step.activity.has_content
            caller = step if may_call else None
        else:
            nested.append(step)
    return sorted(nested + others, key=lambda node: node.start)


def _as_sub_agents(steps: list[Node], caller: Node | None) -> list[Node]:
    # A sub-agent ends with its answer. An agent that took over ends with a call that hands back.
    if not (steps and caller and isinstance(steps[-1].activity, ModelCall)):
        return steps
    assert isinstance(caller.activity, ModelCall)
    called = {call.name for call in caller.activity.reply.calls}
    groups: dict[str, Node] = {}
    name = steps[0].agent
    for step in steps:
        if step.agent in called or not called:
            name = step.agent
        group = groups.setdefault(name, Node("", "", step.start, AgentRun(name, True)))
        group.children.append(step if is_call(step) else replace(step, children=[]))
    return list(groups.values())


def _with_asides_nested(steps: list[Node]) -> list[Node]:
    """Where tools have no spans, the model calls that a tool makes stand among the agent's own.

    They lie between a reply with one call and the next request that starts with the same message.
    """
    if any(map(is_call, steps)):
        return steps
    resumed_at: dict[int, int] = {}
    latest: dict[Said, tuple[int, Call]] = {}  # by a conversation's first message
    for at, step in enumerate(steps):
        if isinstance(step.activity, ModelCall) and step.activity.inputs:
            inputs = step.activity.inputs
            earlier = latest.pop(inputs[0], None)
            if earlier and earlier[1].id and inputs[-1].call_id == earlier[1].id:
                resumed_at[earlier[0]] = at
            if len(step.activity.reply.calls) == 1:
                latest[inputs[0]] = (at, step.activity.reply.calls[0])
    nested = []
    at = 0
    while at < len(steps):
        step = steps[at]
        nested.append(step)
        end = resumed_at.get(at, at + 1)
        if end > at + 1 and isinstance(step.activity, ModelCall):
            [call] = step.activity.reply.calls
            aside = [replace(inside, children=[]) for inside in steps[at + 1 : end]]
            nested.append(Node("", "", step.start, AgentRun(call.name, True, call.id), aside))
        at = end
    return nested
