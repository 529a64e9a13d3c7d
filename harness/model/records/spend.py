"""Defines what attempts may use, and what they have used."""

from collections.abc import Iterable

from harness.model.base.fields import Exact, Model
from harness.model.base.text import count, money


class Spend(Model):
    """The money, tokens and time that attempts have used."""

    usd: float = 0
    """Billed money."""
    assumed_usd: float = 0
    """The part of that which is our own guess, for attempts that were cut off before they could report."""
    tokens: int = 0
    seconds: float = 0
    estimate_usd: float = 0
    """What subscription use would have cost. It counts against no cap."""
    unpriced_attempts: int = 0

    def plus(self, other: "Spend", share: float = 1) -> "Spend":
        """Return the sum of this spend and a share of the other."""
        return Spend(
            usd=round(self.usd + other.usd * share, 6),
            assumed_usd=round(self.assumed_usd + other.assumed_usd * share, 6),
            tokens=self.tokens + round(other.tokens * share),
            seconds=round(self.seconds + other.seconds * share, 3),
            estimate_usd=round(self.estimate_usd + other.estimate_usd * share, 6),
            unpriced_attempts=self.unpriced_attempts + other.unpriced_attempts,
        )

    def split(self, ways: int) -> list["Spend"]:
        """Return equal shares that add up to this spend exactly. An attempt of unknown cost counts in the first."""
        if ways == 1:
            return [self]
        share = Spend().plus(self, 1 / ways).but(unpriced_attempts=0)
        return [self.plus(share, 1 - ways), *[share] * (ways - 1)]

    @property
    def size(self) -> tuple[float, int, float]:
        """A key to rank spends by. Tokens and time decide where agents report no money."""
        return self.usd + self.estimate_usd, self.tokens, self.seconds

    def say_billed(self) -> str:
        """Format the billed money, which is "unknown" if attempts ran and none has a price."""
        return money(self.usd, self.unpriced_attempts) if self.usd or not self.unpriced_attempts else "unknown"

    def say_cost(self) -> str:
        """Format the billed money and, apart from it, the estimate for subscriptions."""
        if not self.estimate_usd:
            return self.say_billed()
        estimate = f"about {money(self.estimate_usd, 0 if self.usd else self.unpriced_attempts)} of subscription use"
        return f"{self.say_billed()} and {estimate}" if self.usd else estimate

    def explain_unknown(self) -> str | None:
        """Say how many attempts have no price and what was assumed for them, or return None if all have one."""
        if not self.unpriced_attempts:
            return None
        assumed = f" {money(self.assumed_usd)} of the above is assumed for those cut off." if self.assumed_usd else ""
        return f"The cost of {count(self.unpriced_attempts, 'attempt')} is unknown.{assumed}"


def add_up(spends: Iterable[Spend]) -> Spend:
    total = Spend()
    for spend in spends:
        total = total.plus(spend)
    return total


class Caps(Model):
    """Limits on money, tokens and time. Null means no cap."""

    usd: float | None = None
    tokens: float | None = None
    seconds: float | None = None

    @property
    def given(self) -> dict[str, float]:
        """The caps that are set, by unit."""
        return {unit: cap for unit, cap in self if cap is not None}

    def within(self, *others: "Caps") -> "Caps":
        """Return the lowest cap in each unit, among these and the others."""
        given = [caps.given for caps in (self, *others)]
        return Caps(**{unit: min(each[unit] for each in given if unit in each) for one in given for unit in one})

    def times(self, factor: float) -> "Caps":
        return Caps(**{unit: cap * factor for unit, cap in self.given.items()})

    def less(self, spend: Spend) -> "Caps":
        """Return what is left of each cap after this spend."""
        return Caps(**{unit: round(cap - getattr(spend, unit), 6) for unit, cap in self.given.items()})

    def reached_by(self, spend: Spend) -> str | None:
        """Return the first unit in which this spend leaves nothing, or None."""
        return next((unit for unit, left in self.less(spend).given.items() if left <= 0), None)

    def say(self, unit: str) -> str:
        """Format one cap for a person, such as "$5" or "45 minutes"."""
        cap = self.given[unit]
        if unit == "seconds":
            return f"{cap:g}s" if cap < 120 else f"{cap / 60:.0f} minutes"
        return f"${round(cap, 4):g}" if unit == "usd" else f"{cap:,.0f} tokens"


class Grant(Model):
    """The authority that one attempt has. Its allowance is held against the budgets from before its launch."""

    allowance: Caps
    paths: tuple[tuple[Exact, ...], ...] = ()
    """A changed file must match each of these lists."""
    network: bool = False
    subscription: bool = False
