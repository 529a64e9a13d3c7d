from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.cli.receipts import show_verification
from harness.lane.receipts import verifying
from harness.project.project import Project


def verify(
    range: str | None = None,
    /,
    *,
    strict: bool = False,
    allow_none: bool = False,
    signer: list[str] | None = None,
    no_fetch: bool = False,
    json: Json = False,
) -> int:
    """
    Parameters
    ----------
    range
        START..END, trusting no key that START does not list. By default, the target since it gained a policy.
    strict
        Also fail a commit that has no receipt.
    allow_none
        Pass a range in which no commit claims a receipt, such as a person's own pull request.
    signer
        Trust only this key. Repeat for more.
    no_fetch
        Do not ask the remotes for missing receipts.
    """
    verification = verifying.verify(
        Project.at(Path.cwd()), range, signer or (), strict=strict, fetch=not no_fetch, allow_none=allow_none
    )
    if json:
        output.print_json(verification)
    else:
        show_verification(verification)
    return 0 if verification.ok else 1
