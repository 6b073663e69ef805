"""The pure core: no I/O, no clock, no randomness.

Read `messages`, `decisions` and `effects` for the vocabulary, then `transitions` for the model.
"""

from fagent.core import transitions as transitions  # registers the built-in decisions with `step`
