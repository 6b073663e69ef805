"""Ollama drops the start of a prompt that does not fit its context, and reports no error.

Its count of the prompt's tokens is then lower than the prompt could be.
"""

import re

from fagent.core.effects import Think
from fagent.core.errors import ContextFull
from fagent.models.providers.replies import Reading
from fagent.models.providers.requests import Target

# Pieces that no tokenizer fits two of into a token: a word, three digits, three CJK characters.
_AT_LEAST_A_TOKEN = r"[\u3040-\ud7a3]{1,3}|[^\W\d_\u3040-\ud7a3]{1,24}|\d{1,3}"
_MARGIN = 0.9  # for the exceptions, such as "don't"
_SMALLEST_CONTEXT = 1024


def require_whole_prompt(think: Think, reading: Reading, target: Target) -> None:
    """Raise `ContextFull` if Ollama read only a part of the prompt."""
    if not target.is_ollama:
        return
    read = reading.bills[0].usage.input
    texts = [think.system, *(spec.description for spec in think.tools)]
    for message in think.messages:
        texts += [message.content, *(call.arguments for call in message.calls)]
    prompt = " ".join(texts)
    fewest = int(len(re.findall(_AT_LEAST_A_TOKEN, prompt)) * _MARGIN)
    too_few = fewest >= _SMALLEST_CONTEXT and 0 < read < fewest
    # A prompt that is cut to fit has just the context's size, which is a power of two.
    cut_to_fit = read > _SMALLEST_CONTEXT and read.bit_count() == 1 and len(prompt) > 4 * read
    if too_few or cut_to_fit:
        raise ContextFull(
            f"{target.model_name} read only {read} tokens of a longer prompt, as Ollama drops what "
            "does not fit. The context is full: start Ollama with a larger OLLAMA_CONTEXT_LENGTH, "
            "or send less, with rules.window or rules.compact."
        )
