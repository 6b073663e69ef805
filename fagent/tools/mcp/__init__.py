"""MCP servers as sources of tools, on the official SDK."""

from fagent.tools.mcp.files import mcp_servers
from fagent.tools.mcp.source import MCP

__all__ = ["MCP", "mcp_servers"]
