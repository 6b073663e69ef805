"""The transitions that change who speaks, and which tools are on offer."""

from collections.abc import Iterator

from fagent.core.calls import in_stages
from fagent.core.decisions import Configure, Decision, Handoff, Listed, Offer
from fagent.core.messages import ToolSpec
from fagent.core.state import Setup, State
from fagent.core.step import halted_if_out_of_steps, step, why_out_of_steps
from fagent.core.transitions import refuse
from fagent.core.values import evolve


@step.register
def _configure(state: State, config: Configure) -> State:
    if state.status == "halted" and state.reason == why_out_of_steps(state):
        state = evolve(state, status="thinking", reason=None)  # the new limit may be higher

    # A teammate that has taken over goes on speaking, as it is now configured.
    setup = evolve(state.setup, agent=config, speaker=config, via=())
    if state.setup.speaker.name != state.setup.agent.name:
        for mate in config.team:
            if mate.name == state.setup.speaker.name:
                setup = evolve(setup, speaker=mate, via=state.setup.via)

    sources = setup.speaker.sources
    still_listed = tuple(listed for listed in setup.listed if listed.source in sources)
    setup = evolve(setup, listed=still_listed, stale=sources)
    return halted_if_out_of_steps(_with_setup(state, config, setup))


@step.register
def _handoff(state: State, handoff: Handoff) -> State:
    first = state.setup.agent
    team = {config.name: config for config in (first, *first.team)}
    if handoff.to not in team:
        refuse(state, handoff, f"the team is {sorted(team)}")
    # A handoff back to an agent that is already on the way cuts the way short there.
    way = (first.name, *state.setup.via, handoff.to)
    via = way[1 : way.index(handoff.to) + 1]
    speaker = team[handoff.to]
    return _with_setup(state, handoff, Setup(first, speaker, stale=speaker.sources, via=via))


@step.register
def _listed(state: State, listed: Listed) -> State:
    setup = state.setup
    sources = setup.speaker.sources
    if listed.source not in sources:
        refuse(state, listed, f"the sources of tools are {list(sources)}")
    setup = evolve(setup, stale=tuple(name for name in setup.stale if name != listed.source))
    if listed.tools is None:
        return evolve(state, setup=setup)
    by_source = {known.source: known for known in (*setup.listed, listed)}
    in_order = tuple(by_source[name] for name in sources if name in by_source)
    return _with_setup(state, listed, evolve(setup, listed=in_order))


@step.register
def _offer(state: State, offer: Offer) -> State:
    setup = state.setup
    added = set(offer.add)
    removed = set(offer.remove)
    unknown = (added | removed) - {spec.name for spec in _all_tools(setup)}
    if unknown:
        refuse(state, offer, f"the agent has no tools named {sorted(unknown)}")
    shown = (set(setup.shown) | added) - removed
    withheld = (set(setup.withheld) - added) | removed
    setup = evolve(setup, shown=tuple(sorted(shown)), withheld=tuple(sorted(withheld)))
    return _with_setup(state, offer, setup)


def _all_tools(setup: Setup) -> Iterator[ToolSpec]:
    yield from setup.speaker.tools
    for listed in setup.listed:
        yield from listed.tools or ()


def _with_setup(state: State, decision: Decision, setup: Setup) -> State:
    """The state with this setup, whose tools on offer are worked out afresh."""
    tools: dict[str, ToolSpec] = {}
    for spec in _all_tools(setup):
        if spec.name in tools:
            refuse(state, decision, f"two tools would be named {spec.name!r}; rename or prefix one")
        tools[spec.name] = spec
    hidden = (set(setup.speaker.hidden) - set(setup.shown)) | set(setup.withheld)
    setup = evolve(setup, tools=tuple(spec for spec in tools.values() if spec.name not in hidden))
    return evolve(state, setup=setup, open_calls=in_stages(state.open_calls, setup))
