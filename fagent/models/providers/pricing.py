"""What a reply cost: by the host's own account, or else by the list prices in genai-prices."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field

from fagent.core.messages import Usage
from fagent.core.values import evolve
from fagent.models.providers.requests import Record, Target

_VENDORS = {"openai": "openai", "openai-chat": "openai", "gemini": "google"}
_PER_DOLLAR = 10**9


@dataclass(frozen=True)
class Bill:
    """What one run of a model is charged for. A reply may have several."""

    usage: Usage
    model: str | None = None
    counts: Record = field(default_factory=dict)  # such as searches, by the price library's names
    context: Record = field(default_factory=dict)  # what selects a rate, such as a tier or a speed
    reported: float | None = None  # dollars, where the host says what it charged


def reported_dollars(usage: Record) -> float | None:
    """The cost that OpenRouter, Perplexity, xAI or DeepInfra puts among the counts of tokens.

    >>> reported_dollars({"cost": 0.25}), reported_dollars({"cost_in_usd_ticks": 10**10})
    (0.25, 1.0)
    """
    cost = usage.get("cost", usage.get("estimated_cost"))
    if isinstance(cost, dict):
        return _amount(cost.get("total_cost"))
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / 10**10
    dollars = _amount(cost)
    if dollars is not None and usage.get("is_byok"):  # the vendor bills the user's own key as well
        dollars += _amount((usage.get("cost_details") or {}).get("upstream_inference_cost")) or 0
    return dollars


def _amount(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < math.inf else None


def priced(bill: Bill, target: Target) -> Usage:
    """The bill's usage, with its cost where that is known.

    >>> priced(Bill(Usage(10, 2), reported=0.001), Target("openai", "m", "")).dollars
    0.001
    """
    if bill.reported is not None:
        return evolve(bill.usage, cost=round(bill.reported * _PER_DOLLAR))
    return evolve(bill.usage, cost=_list_price(bill, target)) if bill.usage else bill.usage


def _list_price(bill: Bill, target: Target) -> int | None:
    """By the host's price list. An unknown host is taken for a proxy, unless weights are open."""
    price_lists = [{"provider_api_url": target.url}]
    if not re.search("oss|gemma", target.name):
        price_lists.append({"provider_id": _VENDORS.get(target.api, target.api)})
    counts = {
        "input_tokens": bill.usage.input,
        "output_tokens": bill.usage.output,
        "cache_read_tokens": bill.usage.cached,
        **bill.counts,
    }
    context = {name: value for name, value in bill.context.items() if value} or None
    for price_list in price_lists:
        for name in dict.fromkeys((bill.model or target.name, target.name)):
            with suppress(ImportError, LookupError, ValueError):
                from genai_prices import Usage, calc_price

                price = calc_price(Usage(**counts), name, price_context=context, **price_list)  # type: ignore[call-overload]
                return round(price.total_price * _PER_DOLLAR) or None
    return None
