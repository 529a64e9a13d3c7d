"""Defines a design concept, and the pin that makes one binding."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harness.model.base.fields import Exact, Model, Name, Text, Written, at_most
from harness.model.base.ids import Digest

MAIN = "main"
"""The design that is meant where none is named."""
SYSTEM = "system"
"""In place of a licence, for a font that the visitor's device supplies."""
Density = Literal["compact", "regular", "airy"]
_ROLES = ("background", "text", "accent")


def _normalise_colour(colour: str) -> str:
    if not (found := re.fullmatch(r"#([0-9a-f]{3}|[0-9a-f]{6})", colour.strip().lower())):
        raise ValueError(f'"{colour}" is not a colour such as "#1f6f5c"')
    return "#" + (found[1] if len(found[1]) == 6 else "".join(digit * 2 for digit in found[1]))


def _key_by_role(palette: object) -> object:
    """Turn a list of roles and colours into a table. A vendor's structured output has no free keys."""
    if isinstance(palette, list) and all(isinstance(each, dict) for each in palette):
        return {str(each.get("role")): each.get("colour") for each in palette}
    return palette


def _check_roles(palette: dict[str, str]) -> dict[str, str]:
    if palette and (missing := [role for role in _ROLES if role not in palette]):
        raise ValueError(f"needs a colour for {', '.join(missing)}")
    return palette


Palette = Annotated[
    dict[Name, Annotated[str, AfterValidator(_normalise_colour)]],
    Field(max_length=64),
    BeforeValidator(_key_by_role),
    AfterValidator(_check_roles),
]
Prose = Annotated[Text, at_most(2000)]
Label = Annotated[Text, at_most(100)]


class Font(Written):
    family: Label = Field(description="One family, as CSS names it.")
    use: Label = "text"
    licence: Label = Field(description="Such as OFL-1.1, or `system` for one that the visitor's device supplies.")

    @model_validator(mode="after")
    def _check_one_family(self) -> Self:
        if re.search(r"[,\"]", self.family):
            raise ValueError("`family` names one font, with no quotes and no fall-backs")
        return self


class Concept(Written):
    title: Label
    idea: Annotated[str, at_most(2000)] = Field("", description="Why it suits the product.")
    palette: Palette = Field(min_length=3, description="Every colour, by role, with background, text and accent.")
    dark: Palette = Field({}, description="The same, for a dark scheme.")
    fonts: tuple[Font, ...] = Field(min_length=1, max_length=6)
    sizes: tuple[Annotated[float, Field(ge=6, le=400)], ...] = Field((), description="Of type, in px. None means any.")
    voice: Prose
    density: Density
    interaction: Prose = Field(description="The one that defines the product.")


class Pin(Model):
    """A version of a design that the owner has made binding."""

    design: Exact
    version: int
    concept: Concept
    paths: tuple[Exact, ...] = ()
    """It binds changes to these. None given means any."""
    why: str | None = None

    @property
    def digest(self) -> Digest:
        return self.digest_without("why")

    @property
    def label(self) -> str:
        return f"{self.design} v{self.version} ({self.digest[:10]})"
