"""Models: callables from `Think` to a decision."""

from fagent.models.base import Model, name_of, scripted
from fagent.models.connect import connect

__all__ = ["Model", "connect", "name_of", "scripted"]
