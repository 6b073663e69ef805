"""How decisions change who speaks and which tools are on offer."""

from collections.abc import Iterator

from fagent.core.decisions import Configure, Decision, Handoff, Listed, Offer
from fagent.core.messages import ToolSpec
from fagent.core.state import Setup, State
from fagent.core.step import refuse
from fagent.core.values import evolve


def configured(state: State, config: Configure) -> Setup:
    """A teammate that has taken over goes on speaking, as it is now configured."""
    setup: Setup = state["setup"]
    handed = setup.speaker.name != setup.agent.name
    teammates = (mate for mate in config.team if handed and mate.name == setup.speaker.name)
    speaker = next(teammates, config)
    setup = evolve(setup, agent=config, via=() if speaker is config else setup.via)
    return _spoken_by(state, config, setup, speaker)


def handed_off(state: State, handoff: Handoff) -> Setup:
    setup: Setup = state["setup"]
    team = {config.name: config for config in (setup.agent, *setup.agent.team)}
    if handoff.to not in team:
        refuse(state, handoff, f"the team is {sorted(team)}")
    way = (setup.agent.name, *setup.via, handoff.to)
    fresh = evolve(setup, shown=(), withheld=(), listed=(), via=way[1 : way.index(handoff.to) + 1])
    return _spoken_by(state, handoff, fresh, team[handoff.to])


def to_relist(setup: Setup) -> Setup:
    return evolve(setup, stale=setup.speaker.sources) if setup.speaker.sources else setup


def relisted(state: State, listed: Listed) -> Setup:
    setup: Setup = state["setup"]
    sources = setup.speaker.sources
    if listed.source not in sources:
        refuse(state, listed, f"the sources of tools are {list(sources)}")
    setup = evolve(setup, stale=tuple(name for name in setup.stale if name != listed.source))
    if listed.tools is None:
        return setup
    lists = {known.source: known for known in (*setup.listed, listed)}
    in_order = tuple(lists[name] for name in sources if name in lists)
    return _with_tools(state, listed, evolve(setup, listed=in_order))


def offered(state: State, offer: Offer) -> Setup:
    setup: Setup = state["setup"]
    known = {spec.name for spec in _all_tools(setup)}
    if unknown := sorted({*offer.add, *offer.remove} - known):
        refuse(state, offer, f"the agent has no tools named {unknown}")
    shown = tuple(sorted({*setup.shown, *offer.add} - {*offer.remove}))
    withheld = tuple(sorted({*setup.withheld} - {*offer.add} | {*offer.remove}))
    return _with_tools(state, offer, evolve(setup, shown=shown, withheld=withheld))


def _spoken_by(state: State, decision: Decision, setup: Setup, speaker: Configure) -> Setup:
    listed = tuple(known for known in setup.listed if known.source in speaker.sources)
    changed = evolve(setup, speaker=speaker, listed=listed, stale=speaker.sources)
    return _with_tools(state, decision, changed)


def _all_tools(setup: Setup) -> Iterator[ToolSpec]:
    yield from setup.speaker.tools
    for listed in setup.listed:
        yield from listed.tools or ()


def _with_tools(state: State, decision: Decision, setup: Setup) -> Setup:
    tools: dict[str, ToolSpec] = {}
    for spec in _all_tools(setup):
        if tools.setdefault(spec.name, spec) is not spec:
            refuse(state, decision, f"two tools would be named {spec.name!r}; rename or prefix one")
    hidden = {*setup.speaker.hidden} - {*setup.shown} | {*setup.withheld}
    return evolve(setup, tools=tuple(spec for spec in tools.values() if spec.name not in hidden))
