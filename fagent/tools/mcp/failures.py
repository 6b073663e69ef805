"""What went wrong with a request to a server, and whether the server may have acted on it."""

from dataclasses import KW_ONLY, dataclass

from fagent.core.errors import OutcomeUnknown, ToolError


@dataclass(eq=False)
class Failure(Exception):
    """A request failed. `text` completes the sentence "The MCP server ...".

    >>> Failure("stopped", in_doubt=True).of_call("shop")
    OutcomeUnknown("The MCP server 'shop' stopped. The call may or may not have taken effect.")
    """

    text: str
    _: KW_ONLY
    in_doubt: bool = False  # the server may have acted on it
    answered: bool = False  # the server took it, and answered with an error
    lost: bool = False  # the connection or the session is gone
    status: int | None = None  # over HTTP
    stderr: str = ""

    def sentence(self, server: str) -> str:
        """What happened, in words that are fit for a model."""
        return f"The MCP server {server!r} {self.text.rstrip('.')}."

    def report(self, server: str) -> str:
        """What happened, with the last lines that the server wrote, for a person."""
        if not self.stderr:
            return self.sentence(server)
        return f"{self.sentence(server)} Its stderr ends:\n{self.stderr}"

    def of_call(self, server: str) -> ToolError:
        """The error for a call that met this failure."""
        told = self.sentence(server)
        if self.in_doubt:
            return OutcomeUnknown(f"{told} The call may or may not have taken effect.")
        return ToolError(told if self.answered else f"{told} The call did not run.")
