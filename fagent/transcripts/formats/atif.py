"""The Agent Trajectory Interchange Format: rfcs/0001 of harbor-framework/harbor."""

from collections.abc import Iterator
from functools import partial

from fagent.core.messages import Call, File, Image
from fagent.transcripts.entries import Entry, Format, Note, Run, Said, Setup, SubAgent, Summary
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    dig,
    elapsed,
    first,
    inner,
    located,
    number,
    objects_in,
    only,
    parts,
    record,
    records,
    role_of,
    sequence,
    text,
    without,
)
from fagent.transcripts.files import values_beside
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import (
    NO_OWN_RESULT,
    Piece,
    Reasoning,
    attachment,
    call_of,
    placeholder,
    said,
    tools_of,
    unknown_message,
    unknown_part,
    usage_of,
)
from fagent.transcripts.salvage import salvaged


def recognises(trajectory: Record) -> bool:
    """Whether it names this format, or has its steps."""
    if as_text(trajectory.get("schema_version")).startswith("ATIF"):
        return True
    return any({"step_id", "source"} <= step.keys() for step in objects_in(trajectory.get("steps")))


def runs(trajectory: Record, neighbours: Neighbours) -> Iterator[Run]:
    """A trajectory, with its continuations and sub-agents, is one run."""
    meta = without(trajectory, "steps", "subagent_trajectories")
    meta["agent"] = without(inner(trajectory, "agent"), "tool_definitions")
    yield Run(_Reader(neighbours).entries(trajectory), meta)


class _Reader:
    """Reads one agent's trajectory, through all the files that continue it."""

    def __init__(self, neighbours: Neighbours, folder: str = "") -> None:
        self.neighbours = neighbours
        self.folder = folder  # of the file being read, from the first file's, ending in a slash
        self.embedded: dict[str, Record] = {}
        self.earlier: set[str] = set()  # the steps of the files before this one
        self.has_begun = False

    def entries(self, trajectory: Record) -> list[Entry]:
        entries = self._one_file(trajectory)
        while reference := text(trajectory, "continued_trajectory_ref", ""):
            trajectory, self.folder = self._beside(reference)
            if not trajectory:
                entries.append(Note("a continuation that could not be opened", reference))
                break
            with located(reference[:200]):
                entries += self._one_file(trajectory)
        return entries

    def _beside(self, reference: str) -> tuple[Record, str]:
        """The trajectory in another file, which is empty if there is none, and its folder."""
        relative = reference if reference.startswith("/") else self.folder + reference
        path = self.neighbours.claim(relative)
        lines = values_beside(path)[0] if path else []
        if not (lines and isinstance(lines[0].value, dict) and recognises(lines[0].value)):
            return {}, self.folder
        return record(lines[0].value, "a trajectory"), relative[: relative.rfind("/") + 1]

    def _one_file(self, trajectory: Record) -> list[Entry]:
        agent = inner(trajectory, "agent")
        setup = Setup(
            model=text(agent, "model_name", "") or None,
            tools=tools_of(agent.get("tool_definitions")) or None,
            name=text(agent, "name", ""),
        )
        entries: list[Entry] = [setup]
        for at, sub_agent in enumerate(records(trajectory, "subagent_trajectories")):
            self.embedded[as_text(sub_agent.get("trajectory_id", at))] = sub_agent
        steps = trajectory.get("steps", [])
        for at, step in enumerate(sequence(steps, "'steps'")):
            if not (dig(step, "is_copied_context") and _identity(step) in self.earlier):
                entries += salvaged(f"steps[{at}]", "a step", step, self._step)
        if "continued_trajectory_ref" in trajectory:
            self.earlier.update(map(_identity, objects_in(steps)))
        for id in list(self.embedded):
            entries += self._sub_agent({"trajectory_id": id}, "")
        return entries

    def _step(self, step: Record) -> Iterator[Entry]:
        source = role_of(step, "source")
        pieces = self._pieces(step, "message")
        results = records(inner(step, "observation"), "results")
        calls = [_call(call) for call in records(step, "tool_calls")]
        if source == "agent":
            yield _reply(step, [*pieces, *calls])
        elif source == "user":
            yield said("user", pieces)
        elif source != "system":
            yield unknown_message(source, step)
        elif dig(step, "extra", "context_management", "boundary") == "replace":
            # The observation of a compaction holds the context that replaces the history.
            summary = [piece for result in results for piece in self._pieces(result, "content")]
            yield Summary(said("system", summary or pieces).content)
            results = [without(result, "content") for result in results]
        elif dig(step, "extra", "is_system_prompt") is True or not self.has_begun:
            yield said("system", pieces)
        else:
            yield said("notice", pieces)
        self.has_begun = self.has_begun or source != "system"
        yield from self._results(results, calls)

    def _results(self, results: list[Record], calls: list[Call]) -> Iterator[Entry]:
        named = {as_text(result.get("source_call_id")) for result in results}
        unanswered = [call.id for call in calls if call.id not in named]
        unnamed = sum("source_call_id" not in result for result in results)
        # A terminal gives one observation for several commands. It goes to the last of them.
        while unnamed and len(unanswered) > unnamed:
            yield Said("tool", NO_OWN_RESULT, call_id=unanswered.pop(0), error=False)
        for at, result in enumerate(results):
            call_id = as_text(result.get("source_call_id"))
            if not call_id and unanswered:
                call_id = unanswered.pop(0)
            read = partial(self._result, call_id=call_id)
            yield from salvaged(f"results[{at}]", "a result", result, read)

    def _result(self, result: Record, call_id: str) -> Iterator[Entry]:
        pieces = self._pieces(result, "content")
        extra = inner(result, "extra")
        for reference in records(result, "subagent_trajectory_ref"):
            yield from self._sub_agent(reference, call_id)
        failed = first(extra, "is_error", "tool_result_is_error")
        if extra.get("is_unfinished") is True:
            return
        if call_id:
            error = failed if isinstance(failed, bool) else None
            yield said("tool", pieces, call_id=call_id, error=error, seconds=_seconds(extra))
        elif pieces:
            yield said("notice", pieces)

    def _sub_agent(self, reference: Record, call_id: str) -> list[SubAgent | Note]:
        trajectory = self.embedded.pop(as_text(reference.get("trajectory_id")), {})
        folder = self.folder
        if not trajectory and "trajectory_path" in reference:
            trajectory, folder = self._beside(text(reference, "trajectory_path"))
        if not trajectory:
            return [Note("a sub-agent whose trajectory could not be opened", reference)]

        def read(trajectory: Record) -> Iterator[SubAgent]:
            yield SubAgent(call_id, _Reader(self.neighbours, folder).entries(trajectory))

        return salvaged("", "a sub-agent", trajectory, read)

    def _pieces(self, holder: Record, key: str) -> list[Piece]:
        content = holder.get(key)
        is_parts = isinstance(content, list) and all(dig(part, "type") for part in content)
        if content is not None and not is_parts:
            content = as_text(content)
        kept = objects_in(dig(holder, "extra", "attachments"))  # see `to_atif`
        return [*map(self._piece, parts(content)), *map(_attachment, kept)]

    def _piece(self, part: Record) -> Piece:
        if part.get("type") == "text":
            return text(part, "text", "")
        if part.get("type") != "image":
            return unknown_part(part)
        address = text(inner(part, "source"), "path", "")
        is_relative = ":" not in address and not address.startswith("/")
        image = self.neighbours.image(self.folder + address if is_relative else address)
        return image or placeholder("an image that is not in the log's folder:", address)


def _attachment(kept: Record) -> Image | File | str:
    return attachment(kept.get("media_type"), url=kept.get("url"), name=kept.get("name"))


def _identity(step: Record) -> str:
    return as_text(only(step, "source", "message", "tool_calls"))


def _call(call: Record) -> Call:
    written = dig(call, "extra", "unreadable_arguments")
    arguments = written if isinstance(written, str) else call.get("arguments")
    return call_of(call.get("function_name"), arguments, call.get("tool_call_id"))


def _reply(step: Record, pieces: list[Piece]) -> Said:
    metrics = inner(step, "metrics")
    usage = usage_of(
        metrics.get("prompt_tokens"),
        metrics.get("completion_tokens"),
        metrics.get("cached_tokens"),
        dig(metrics, "extra", "reasoning_tokens"),
        metrics.get("cost_usd"),
    )
    return said(
        "assistant",
        [*pieces, Reasoning(as_text(step.get("reasoning_content")))],
        usage=usage,
        model=text(step, "model_name", ""),
        seconds=_seconds(step.get("extra")),
    )


def _seconds(extra: Untrusted) -> float:
    """ATIF has no durations. fagent and NeMo each keep them in `extra`."""
    start = number(dig(extra, "invocation", "start_timestamp"))
    end = number(dig(extra, "invocation", "end_timestamp"))
    return number(dig(extra, "seconds")) or elapsed(start, end)


FORMAT = Format("ATIF", recognises, runs)
