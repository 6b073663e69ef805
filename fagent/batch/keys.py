"""Which run in a journal each run of a batch is.

A run's id is `NAME/CONTENT-N`. The content is a digest of its prompt and of its agent's
configuration, so prompts can be added, removed and reordered between tries. N counts repeats.

Two agents can have one configuration and still differ, as when their tools read two users'
folders. A batch's `id=` is the user's word that they do not. A batch with no `id=` has the name
"batch", and each of its ids ends with the agent's fingerprint.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from fagent.batch.fingerprints import fingerprint
from fagent.core.errors import UsageError
from fagent.driving import Run
from fagent.loop.agent import Agent
from fagent.store.codec import to_bytes, to_json
from fagent.tools.kinds import SubAgent, Tool
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal

_UNNAMED = "batch"

# Tools may change their own state as they run, as a cache or a counter does. That must not make a
# stranger of the agent, so this maps each fingerprint after a batch to the one before it.
_began_as: dict[str, str] = {}


class Key(NamedTuple):
    """What one run of a batch is known by."""

    content: str
    doer: object  # the agent or the function that does it
    fingerprint: str  # of the doer; empty if the batch has an id


def run_keys(runs: Sequence[Run[Any]], name: str | None) -> list[Key]:
    """The keys of some runs, whose prompts are decisions and whose `after`s are traces.

    >>> from fagent import Ask
    >>> [key.content[-2:] for key in run_keys([Run(Agent(print), Ask("Hi"))] * 2, "night")]
    ['-1', '-2']
    """
    agents = {id(run.agent): run.agent for run in runs}
    setups = {key: _setup_digest(agent, name) for key, agent in agents.items()}
    contents = []
    for run in runs:
        digest = setups[id(run.agent)].copy()
        if run.prompt is not None:
            digest.update(to_bytes(to_json(run.prompt)))  # type: ignore[arg-type]
        if isinstance(run.after, Trace):
            digest.update(_past_digest(run.after.whole))
        contents.append(digest.hexdigest()[:20])
    return keys_of(contents, [run.agent for run in runs], name)


def _setup_digest(agent: Agent[Any], name: str | None) -> Any:
    members = list(agent.members())
    if name is None and any(member.deps is not None for member in members):
        raise UsageError("deps are not stored, so they cannot tell batches apart. Give an id=.")
    return sha256(to_bytes([to_json(member.config.without_marks()) for member in members]))


def _past_digest(trace: Trace[Any]) -> bytes:
    first = trace.states[0]
    parts = [first.data, *first.messages, *trace]
    return "".join(fingerprint(part).digest for part in parts).encode()


def keys_of(contents: Iterable[str], doers: Sequence[object], name: str | None) -> list[Key]:
    """Keys for these digests, each with its count of repeats and its doer's fingerprint.

    >>> [key.content for key in keys_of(["a", "b", "a"], [print] * 3, "night")]
    ['a-1', 'b-1', 'a-2']
    """
    prints: dict[int, str] = {}
    seen: Counter[str] = Counter()
    keys = []
    for content, doer in zip(contents, doers, strict=True):
        if id(doer) not in prints:
            now = "" if name is not None else fingerprint(doer).digest
            prints[id(doer)] = _began_as.get(now, now)
        seen[content] += 1
        keys.append(Key(f"{content}-{seen[content]}", doer, prints[id(doer)]))
    return keys


def note_changes(keys: Iterable[Key]) -> None:
    """After a batch, note what it did to its agents, so that the same call again still resumes.

    >>> note_changes([])
    """
    for key in {id(key.doer): key for key in keys if key.fingerprint}.values():
        now = fingerprint(key.doer).digest
        if now != key.fingerprint:
            _began_as[now] = key.fingerprint


def stored_ids(journal: "Journal", name: str | None, keys: Sequence[Key]) -> list[str]:
    """Each run's id. If another agent may have stored one of these runs, it raises `UsageError`.

    To use that run could give one user another's answer. To run it again could repeat its writes.

    >>> from fagent import Journal
    >>> stored_ids(Journal(":memory:"), "night", [Key("a-1", print, "")])
    ['night/a-1']
    """
    if name not in (None, _UNNAMED):
        return [f"{name}/{key.content}" for key in keys]
    stored = {run.id for run in journal.runs(f"{_UNNAMED}/")}
    by_short_id = {id.partition(".")[0]: id for id in sorted(stored)}
    ids = []
    for key in keys:
        short = f"{_UNNAMED}/{key.content}"
        own = short if name is not None else f"{short}.{key.fingerprint}"
        found = own if own in stored else by_short_id.get(short, own)
        if name is None and found != own and not (found == short and _binds_nothing(key.doer)):
            raise UsageError(
                "The journal has runs of these prompts, and the tools or rules that made them may "
                "differ from today's, in their code or in a value that is bound to them. To run "
                "them anew, give this batch an id= of its own, such as the user's name. To resume "
                f'the stored runs, give id="{_UNNAMED}".'
            )
        ids.append(found)
    return ids


def _binds_nothing(doer: object) -> bool:
    """A run that was stored with no fingerprint is safe to use if its agent can have no twin."""
    if not isinstance(doer, Agent):
        return False
    for member in doer.members():
        functions = [tool.kind if isinstance(tool, Tool) else tool for tool in member.tools]
        for function in functions:
            is_plain = isinstance(function, FunctionType) and function.__closure__ is None
            if not (is_plain or isinstance(function, SubAgent)):
                return False
        if member.rules:
            return False
    return True
