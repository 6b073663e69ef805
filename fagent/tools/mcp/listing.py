"""A server's list of tools, as servers really write it."""

import logging
from collections.abc import Awaitable, Callable

from fagent.core.text import clip
from fagent.core.values import Json, json_text
from fagent.tools.json_schema import fault_in_listed

log = logging.getLogger("fagent.mcp")

MAX_PAGES = 10_000


def usable_tools(entries: list[Json]) -> list[dict[str, Json]]:
    """The entries that a model can be offered, each with only the keys that are used.

    A provider refuses a whole request for one faulty schema, so such a tool is left out.

    >>> usable_tools([{"name": "ping", "inputSchema": {}}])[0]["inputSchema"]
    {'type': 'object'}
    """
    tools = []
    for entry in entries:
        if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
            log.warning("An MCP server listed a tool with no name. It is left out.")
            continue
        if not _is_for_models(entry):
            continue
        schema = _as_object_schema(entry.get("inputSchema"))
        if fault := fault_in_listed(json_text(schema)):
            log.warning(
                "The MCP tool %r is left out for its schema: %s", clip(entry["name"]), fault
            )
            continue
        hints = {
            name: _at(entry, "annotations", name) is True
            for name in ("readOnlyHint", "idempotentHint")
        }
        description = str(entry.get("description") or entry.get("title") or "")
        tools.append(
            {
                "name": entry["name"],
                "description": description,
                "inputSchema": schema,
                "annotations": hints,
            }
        )
    return tools


def _at(data: Json, *keys: str) -> Json:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _is_for_models(entry: dict[str, Json]) -> bool:
    """A tool may be only for the buttons of its server's own app, such as "confirm purchase"."""
    visibility = _at(entry, "_meta", "ui", "visibility")
    return not isinstance(visibility, list) or "model" in visibility


def _as_object_schema(schema: Json) -> Json:
    """Servers leave out the type, and write null or [] for what is empty."""
    if not schema:
        return {"type": "object"}
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if value is not None}
    if schema.get("properties") == []:
        schema["properties"] = {}
    if "type" not in schema or (isinstance(schema["type"], list) and "object" in schema["type"]):
        schema["type"] = "object"
    return schema


async def every_page(
    page_at: Callable[[str | None], Awaitable[dict[str, Json]]],
) -> list[dict[str, Json]]:
    """The tools of all pages. A cursor is opaque, so only a missing one ends the list."""
    tools: dict[str, dict[str, Json]] = {}
    seen: set[str | None] = set()
    cursor = None
    while len(seen) < MAX_PAGES:
        seen.add(cursor)
        page = await page_at(cursor)
        tools.update({tool["name"]: tool for tool in page["tools"]})
        cursor = page.get("nextCursor")
        # Some servers do write "" for the end, and answer it with their first page.
        if cursor is None or (cursor in seen and "" in seen):
            return list(tools.values())
        if cursor in seen:
            raise ValueError("the pages of its list of tools go round in a circle")
    raise ValueError(f"its list of tools has over {MAX_PAGES:,} pages")
