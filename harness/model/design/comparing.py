"""Compares a rendered page with a pin, and measures how far apart two designs are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import mean
from typing import get_args

from coloraide import Color

from harness.model.design.pins import SYSTEM, Concept, Density
from harness.model.design.studies import Measured, Used

SAME_COLOUR = 2.0
"""In CIEDE2000: about the least difference that a person sees side by side."""
UNRELATED_COLOUR = 30.0
ALIKE = 0.25
_LEGIBLE = 4.5
_COLOURFUL = 15
"""The least chroma, in CIELCh, of an accent."""


def find_departures(measured: Measured, concept: Concept, *, dark: bool) -> Iterator[str]:
    """Describe each colour, font and type size of a page that the concept does not allow.

    A see-through colour counts as the colour itself.
    """
    palette = concept.dark if dark and concept.dark else concept.palette
    for kind, colours in (("background", measured.backgrounds), ("text", measured.texts), ("line", measured.lines)):
        for used in colours:
            apart, role = min((compare_colours(used.value, colour), role) for role, colour in palette.items())
            if apart > SAME_COLOUR:
                nearest = f"the nearest is {role} {palette[role]}"
                yield f"the {kind} colour {used.value} of {used.where} is off the pin; {nearest}"
    fonts = {font.family.casefold(): font for font in concept.fonts}
    for used in measured.fonts:
        if not (font := fonts.get(used.value.casefold())):
            yield f'the font "{used.value}" of {used.where} is off the pin'
        elif used.value in measured.unloaded and font.licence.casefold() != SYSTEM:
            yield f'the pinned font "{used.value}" did not load'
    for used in measured.sizes if concept.sizes else ():
        if all(abs(float(used.value) - size) > 0.5 for size in concept.sizes):
            yield f"the type size {used.value}px of {used.where} is off the pin"


def explain_low_contrast(concept: Concept) -> str | None:
    """Say which palette's text has too little contrast, or return None.

    No page could both keep to such a pin and pass its audit.
    """
    for name, palette in (("palette", concept.palette), ("dark", concept.dark)):
        if palette and (ratio := Color(palette["text"]).contrast(palette["background"])) < _LEGIBLE:
            return f"{name}: text on background has a contrast of {ratio:.2f}, and needs {_LEGIBLE}"
    return None


@lru_cache(maxsize=4096)
def compare_colours(one: str, other: str) -> float:
    """Return the CIEDE2000 difference between two colours."""
    return float(Color(one).delta_e(other, method="2000"))


@dataclass(frozen=True)
class Traits:
    """The features of a design that show at a glance. None means not measured."""

    background: str | None
    text: str | None
    accent: str | None
    fonts: tuple[str, ...]
    size: float | None
    leading: float | None
    space: float | None
    """The median, in px."""
    density: Density | None


def get_concept_traits(concept: Concept) -> Traits:
    palette, fonts = concept.palette, tuple(font.family for font in concept.fonts)
    return Traits(palette["background"], palette["text"], palette["accent"], fonts, None, None, None, concept.density)


def derive_page_traits(measured: Measured) -> Traits:
    """Derive a page's traits. The accent is the most used colourful colour that is not the background."""
    background, text = _get_most_used(measured.backgrounds), _get_most_used(measured.texts)
    shares = [pair for kind in (measured.backgrounds, measured.texts, measured.lines) for pair in _shares(kind)]
    colourful = [(share, each) for share, each in shares if each != background and _chroma(each) >= _COLOURFUL]
    size, leading, space = _get_most_used(measured.sizes), _get_most_used(measured.leadings), _median(measured.spaces)
    return Traits(
        background=background,
        text=text,
        accent=max(colourful)[1] if colourful else None,
        fonts=tuple(font for share, font in _shares(measured.fonts) if share >= 0.01),
        size=float(size) if size else None,
        leading=float(leading) if leading else None,
        space=space,
        density=None if space is None else "compact" if space < 10 else "regular" if space < 20 else "airy",
    )


@dataclass(frozen=True)
class Distance:
    """How far a design is from another.

    Each figure runs from 0, the same, to 1, unrelated. It is None where one of the two designs does not say.
    """

    other: str
    overall: float | None
    colour: float | None
    type: float | None
    density: float | None
    alike: bool


def measure_distance(ours: Traits, theirs: Traits, other: str) -> Distance:
    """Measure how far apart two designs are. Colour counts twice, and within colour so does the accent."""
    pairs = [(ours.background, theirs.background), *[(ours.accent, theirs.accent)] * 2]
    colour = _mean(min(compare_colours(a, b) / UNRELATED_COLOUR, 1) for a, b in pairs if a and b)
    one, two = ({font.casefold() for font in each.fonts} for each in (ours, theirs))
    type = _mean([1 - len(one & two) / len(one | two)] if one and two else [])
    steps = [get_args(Density).index(each.density) for each in (ours, theirs) if each.density]
    density = abs(steps[0] - steps[1]) / 2 if len(steps) == 2 else None
    overall = _mean(part for part in (colour, colour, type, density) if part is not None)
    return Distance(other, overall, colour, type, density, overall is not None and overall < ALIKE)


def _mean(values: Iterable[float]) -> float | None:
    return round(mean(listed), 2) if (listed := list(values)) else None


def _get_most_used(used: Sequence[Used]) -> str | None:
    return used[0].value if used else None


def _shares(used: Sequence[Used]) -> list[tuple[float, str]]:
    total = sum(each.weight for each in used) or 1
    return [(each.weight / total, each.value) for each in used]


def _median(used: Sequence[Used]) -> float | None:
    below = 0.0
    for share, value in sorted(_shares(used), key=lambda pair: float(pair[1])):
        if (below := below + share) >= 0.5:
            return float(value)
    return None


def _chroma(colour: str) -> float:
    return float(Color(colour).convert("lch")["chroma"])
