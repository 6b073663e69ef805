"""Tools: plain functions, other kinds, and the built-in ones."""

from typing import TYPE_CHECKING

from fagent.lazy import lazy_imports
from fagent.tools.kinds import (
    Context,
    Result,
    SubAgent,
    Tool,
    Validated,
    describe,
    invoke,
    list_tools,
    tool,
    validate,
)
from fagent.tools.results import to_text
from fagent.tools.table import names_of

if TYPE_CHECKING:
    from fagent.tools.arithmetic import calculator
    from fagent.tools.clock import get_current_time
    from fagent.tools.hosted import code_execution, hosted_tool, web_fetch, web_search
    from fagent.tools.json_schema import schema_tool
    from fagent.tools.mcp import MCP, mcp_servers
    from fagent.tools.reading import file_reader
else:
    __getattr__ = lazy_imports(
        __name__,
        {
            "arithmetic": "calculator",
            "clock": "get_current_time",
            "hosted": "code_execution hosted_tool web_fetch web_search",
            "json_schema": "schema_tool",
            "mcp": "MCP mcp_servers",
            "reading": "file_reader",
        },
    )

__all__ = [
    "MCP",
    "Context",
    "Result",
    "SubAgent",
    "Tool",
    "Validated",
    "calculator",
    "code_execution",
    "describe",
    "file_reader",
    "get_current_time",
    "hosted_tool",
    "invoke",
    "list_tools",
    "mcp_servers",
    "names_of",
    "schema_tool",
    "to_text",
    "tool",
    "validate",
    "web_fetch",
    "web_search",
]
