from dataclasses import replace
from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.cli.receipts import show_verification
from harness.lane.receipts import verifying
from harness.model.base.errors import BadInput
from harness.model.base.text import listing
from harness.project.project import Project


def verify(
    range: str | None = None,
    /,
    *,
    strict: bool = False,
    allow_none: bool = False,
    signer: list[str] | None = None,
    no_fetch: bool = False,
    reissue: bool = False,
    approve: list[str] | None = None,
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
    reissue
        First run the checks on the target's landings that you have rebased, and sign new receipts for them.
    approve
        With --reissue, vouch for a task whose change was altered in the rebase. Repeat for more.
    """
    project = Project.at(Path.cwd())
    if approve and not reissue:
        raise BadInput("usage", "--approve needs --reissue.", f"harness verify --reissue --approve {approve[0]}")
    unsigned = _reissue(project, approve or [], fetch=not no_fetch) if reissue else []
    verification = verifying.verify(
        project, range, signer or (), strict=strict, fetch=not no_fetch, allow_none=allow_none
    )
    if unsigned:
        verification = replace(verification, ok=False, next=unsigned[0])
    if json:
        output.print_json(verification)
    else:
        show_verification(verification)
    return 0 if verification.ok else 1


def _reissue(project: Project, approved: list[str], *, fetch: bool) -> list[str]:
    """Sign for the rebased landings, and return a next step for each that could not be signed for."""
    from harness.lane.receipts.reissuing import reissue  # Verifying alone needs nothing that runs a check.

    unsigned = reissue(project, approved, output.tell, fetch=fetch)
    for each in unsigned:
        output.warn(f"not signed for {listing(each.tasks)}: {each.reason}.")
    return [each.next for each in unsigned]
