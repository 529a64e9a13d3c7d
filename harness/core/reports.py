"""What an agent hands back."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from harness.core.model import Count, Model, Text

Severity = Literal["critical", "major", "minor"]
Verdict = Literal["approve", "reject"]


class Reported(Model):
    """Written by someone else's program, which may say more than we read."""

    model_config = ConfigDict(extra="ignore")


class Usage(Reported):
    """None means not reported, which is not the same as zero."""

    input_tokens: Count | None = Field(None, description="All input, cached or not.")
    cached_tokens: Count | None = None
    output_tokens: Count | None = None
    cost_usd: Annotated[float, Field(ge=0)] | None = None
    model: str | None = None

    def with_tokens_of(self, other: "Usage", sign: int) -> "Usage":
        """Adds or takes away the other's tokens, of each kind that it reports."""
        counts = {kind: getattr(other, kind) for kind in ("input_tokens", "cached_tokens", "output_tokens")}
        return self.but(
            **{kind: max((getattr(self, kind) or 0) + sign * n, 0) for kind, n in counts.items() if n is not None}
        )


class BuildReport(Reported):
    summary: str | None = None
    usage: Usage = Usage()


class ReportedFinding(Reported):
    severity: Severity
    text: Text
    path: str | None = None
    line: int | None = None
    task: str | None = Field(None, description="In a changeset of several tasks, the one that must change.")


class ReviewReport(BuildReport):
    verdict: Verdict
    findings: tuple[ReportedFinding, ...] | None = ()
