"""An agent's `extra` adds to its model's, and a model's own never reaches another model."""

from fagent import Agent, Finish, rules, run
from fagent.core.values import plain


class Echo:
    def __init__(self, **settings):
        self.settings = settings

    def __call__(self, think):
        self.sent = plain(think.settings)
        return Finish("Hi")


def test_an_agents_extra_adds_to_its_models():
    model = Echo(temperature=1, extra={"config": {"seed": 7, "top": 1}, "stop": ["a"]})
    settings = {"temperature": 0, "extra": {"config": {"top": None}, "stop": ["b"]}}
    run(Agent(model, settings=settings), "Hi")
    extra = {"config": {"seed": 7, "top": None}, "stop": ["a", "b"]}
    assert model.sent == {"temperature": 0, "extra": extra}


def test_another_model_gets_its_own_extra_and_the_agents():
    first = Echo(max_tokens=5, extra={"first": 1, "stop": ["a"]})
    second = Echo(extra={"second": 2})
    switch = rules.choose(model=lambda state: second)
    run(Agent(first, rules=[switch], settings={"extra": {"stop": ["b"]}}), "Hi")
    assert second.sent == {"extra": {"second": 2, "stop": ["b"]}}


def test_a_rules_extra_adds_to_the_agents():
    model = Echo(extra={"a": 1})
    more = rules.choose(settings=lambda state: {"extra": {"c": 3}})
    run(Agent(model, rules=[more], settings={"extra": {"b": 2}}), "Hi")
    assert model.sent == {"extra": {"a": 1, "b": 2, "c": 3}}
