"""Models: callables from `Think` to a decision."""

from typing import TYPE_CHECKING

from fagent.lazy import lazy_imports
from fagent.models.base import Model, name_of, scripted
from fagent.models.connect import connect

if TYPE_CHECKING:
    from fagent.models.files import attach
    from fagent.models.text import text_protocol
else:
    __getattr__ = lazy_imports(__name__, {"files": "attach", "text": "text_protocol"})

__all__ = ["Model", "attach", "connect", "name_of", "scripted", "text_protocol"]
