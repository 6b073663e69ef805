"""The runs in format-1-journals/, which fagent 0.1.0 wrote on each database. Never remake them."""

from contextlib import suppress

from fagent import Act, Agent, Call, Context, Finish, memory, run
from fagent.patterns import as_tool
from fagent.rules import approval

FACT = "The customer's orders ship to Zürich"


class Killed(BaseException):
    pass


def clerk(keys, dies=False):
    """It pays once for each question but "Stop.", always under the same call id."""

    def pay(context: Context) -> str:
        keys.append(context.key)
        if dies:
            raise Killed(context.key)
        return "paid"

    def model(think):
        last = think.messages[-1]
        if last.role == "tool" or last.content == "Stop.":
            return Finish(last.content)
        return Act([Call("pay", id="p")])

    return Agent(model, [pay], name="clerk")


def manager(clerk):
    def model(think):
        if think.turn:
            return Finish(think.messages[-1].content)
        return Act([Call("clerk", {"task": "Pay."}, "c")])

    return Agent(model, [as_tool(clerk)])


def write(journal):
    """Gives the `context.key` of each call that was cut short."""
    keys = []
    dying = clerk(keys, dies=True)
    for id, agent in [("crashed", dying), ("nested", manager(dying)), ("asked", dying)]:
        with suppress(Killed):
            run(agent, "Pay.", journal=journal, id=id)
    run(dying, "Stop.", journal=journal, id="asked")
    run(clerk([]), "Pay.", journal=journal, id="done")
    run(dying.replace(rules=[approval("pay")]), "Pay.", journal=journal, id="waiting")
    remember = Act([Call("remember", {"fact": FACT})])
    run(Agent(lambda think: Finish("ok") if think.turn else remember, memory(journal, "u")), "q")
    return dict(zip(["crashed", "nested", "asked"], keys, strict=True))
