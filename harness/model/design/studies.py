"""Defines the measurements of a page or picture, and the record of one design."""

from typing import Literal

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import Digest
from harness.model.design.pins import Concept, Pin


class Used(Model):
    """One value, such as a colour or a font, and how much a page uses it."""

    value: str
    weight: float
    """Area for a background, characters for type, and a count for the rest."""
    where: str = ""
    """The first element that has it."""


class Measured(Model):
    """The colours, type and spacing of a page, each with its most used first. A picture gives only backgrounds."""

    backgrounds: tuple[Used, ...] = ()
    texts: tuple[Used, ...] = ()
    lines: tuple[Used, ...] = ()
    """The colours of borders, gradients and drawings."""
    fonts: tuple[Used, ...] = ()
    unloaded: tuple[str, ...] = ()
    """Fonts that are asked for, and that the browser did not have."""
    sizes: tuple[Used, ...] = ()
    leadings: tuple[Used, ...] = ()
    """Line heights, over the size of their type."""
    spaces: tuple[Used, ...] = ()
    """Paddings, gaps and vertical margins, in px."""


class Reference(Model):
    """A page or picture that a design draws on."""

    id: Exact
    kind: Literal["page", "screenshot", "mobbin"]
    source: str
    why: str
    screenshot: Digest
    measured: Measured


class Design(Model):
    """One design's references, concepts and pins."""

    id: str
    references: tuple[Reference, ...] = ()
    concepts: tuple[Concept, ...] = ()
    """The two that were last offered."""
    pins: tuple[Pin, ...] = ()
    """Every version, oldest first."""

    @property
    def pin(self) -> Pin | None:
        return self.pins[-1] if self.pins else None
