"""Writes a first policy, or adds this machine to one that exists. It commits nothing."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from jinja2 import Environment, StrictUndefined
from tomlkit.items import String

from harness.lane.receipts.keys import format_signer, load_key
from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.fields import match_paths
from harness.model.base.ids import POLICY_FILE
from harness.model.base.text import shell
from harness.model.config.policy import ForgeRules, Policy, Sandbox, get_remote
from harness.project.home import require_owner
from harness.project.project import COMMIT_POLICY, Project
from harness.project.workspace.containment import explain_missing_sandbox
from harness.system.forge.connecting import find_address
from harness.tools.onboarding.more_checks import ProposedCheck
from harness.tools.onboarding.proposal import (
    Proposal,
    require_checkout,
)
from harness.tools.onboarding.workflow import write_workflow


@dataclass(frozen=True)
class Initialised:
    path: str
    created: bool
    changed: bool
    target: str
    check: str | None
    agents: tuple[str, ...]
    signer: str
    workflow: str | None
    notes: list[str]
    next: str
    checks: dict[str, str]
    """The command of each check in the policy, by its name. `check` is the first."""


def initialise(project: Project, proposal: Proposal) -> Initialised:
    """Write a first policy or add this machine to the existing one, with a CI workflow if one was asked for."""
    require_owner("write the policy")
    path, before = require_checkout(project) / POLICY_FILE, project.read_working_policy()
    if before is None and project.repository.objects.find(f"refs/heads/{proposal.target}:{POLICY_FILE}"):
        message = f"{proposal.target} already has a {POLICY_FILE}, though this checkout does not."
        raise BadInput("policy.elsewhere", message, f"git switch {proposal.target}")
    signer = format_signer(load_key(project.home))
    text = _render_first_policy(proposal, signer) if before is None else _amend_policy(before, proposal, signer)
    if text and before is None and proposal.forge:
        text = _amend_policy(text.encode(), proposal, signer)
    if text is not None:
        path.write_text(text, encoding="utf-8")
    project.remember_target(proposal.target)
    switch = "" if project.repository.current_branch() == proposal.target else f"git switch {proposal.target} && "
    written = documents.parse(path.read_bytes(), POLICY_FILE, "policy")
    checks, workflow, notes = written.get("check"), None, _list_notes(proposal) if before is None else []
    if proposal.recipe.check and (before is None or "check" not in documents.parse(before, POLICY_FILE, "policy")):
        notes += _describe_missing_report(proposal.gate.checks[0])
    sandbox = documents.validate(Sandbox, written.get("sandbox", {}), POLICY_FILE, "policy")
    if missing := explain_missing_sandbox(sandbox):
        notes.append(f"{missing[0].upper()}{missing[1:]}.")
    if proposal.ci or written.get("land") == "pull-request":
        kind, problems = _detect_forge(project, written)
        notes += problems
        if proposal.ci:
            workflow, more = write_workflow(path.parent, kind, proposal.target, proposal.ci_source)
            notes += more
            text = _protect_workflows(path, workflow) or text
    if get_remote(written) and text is not None:
        notes.append(f"Policy is read from the remote, so this takes effect once it is on {proposal.target} there.")
    commit = COMMIT_POLICY.replace(POLICY_FILE, f"{POLICY_FILE} {workflow}") if workflow else COMMIT_POLICY
    commands = {str(each.get("name")): shell(each["run"]) for each in checks or () if "run" in each}
    then = "harness doctor" if text is None and not workflow else f"{switch}{commit} && harness doctor"
    return Initialised(
        path=str(path),
        created=before is None,
        changed=text is not None,
        target=proposal.target,
        check=next(iter(commands.values()), None),
        agents=tuple(proposal.agents.families),
        signer=signer,
        workflow=workflow,
        notes=notes,
        next="harness init --check COMMAND" if checks is None else then,
        checks=commands,
    )


def _protect_workflows(policy: Path, workflow: str) -> str | None:
    """Keep agents from changing the job that verifies their work. Return the policy's text, if that had to change."""
    data = policy.read_bytes()
    written = {"check": []} | documents.parse(data, POLICY_FILE, "policy")
    protected = documents.validate(Policy, written, documents.Source(POLICY_FILE, data), "policy").protected
    if match_paths(protected, [workflow]):
        return None
    document = tomlkit.parse(documents.decode(data, POLICY_FILE, "policy"))
    pattern = f"{workflow.rpartition('/')[0]}/**"
    if isinstance(listed := document.get("protected"), list):
        listed.append(pattern)
    else:
        document["protected"] = [*protected, pattern]
    policy.write_text(text := tomlkit.dumps(document), encoding="utf-8")
    return text


def _detect_forge(project: Project, written: dict[str, Any]) -> tuple[str, list[str]]:
    """Return the kind of forge, and a note if it cannot be told.

    The owner hears now, since on a protected target every correction to the policy takes a pull request.
    """
    rules = documents.validate(ForgeRules, written.get("forge", {}), f"{POLICY_FILE}: forge", "policy")
    url = project.repository.git.text("remote", "get-url", get_remote(written) or "origin", ok=(0, 2))
    try:
        return find_address(rules, url).kind, []
    except BadInput as error:
        return rules.kind or "github", [f"Before you commit: {error.message} Use --forge, or {error.hint}."]


def _render_first_policy(proposal: Proposal, signer: str) -> str:
    templates = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    templates.filters["command"] = lambda command: _quote_command(command).as_string()
    template = templates.from_string(Path(__file__).with_name("policy.toml.jinja").read_text(encoding="utf-8"))
    return template.render(
        vars(proposal),
        recipe=proposal.gate.recipe,
        checks=proposal.gate.checks,
        signer=signer,
    )


def _quote_command(command: str) -> String:
    """Return a command as a TOML string, of the kind in which its own quotes need no escapes."""
    if '"' not in command or not command.isprintable() or "'''" in command or command.endswith("'"):
        return tomlkit.string(command)
    return tomlkit.string(command, literal=True, multiline="'" in command)


def _amend_policy(policy: bytes, proposal: Proposal, signer: str) -> str | None:
    """Return the owner's policy, comments and all, with this key and target, and a check if it has none.

    Return None if nothing needs to change.
    """
    written = documents.parse(policy, POLICY_FILE, "policy")
    current = documents.validate(Policy, {"check": []} | written, documents.Source(POLICY_FILE, policy), "policy")
    text = documents.decode(policy, POLICY_FILE, "policy")
    document = tomlkit.parse(text)
    if current.target not in (None, proposal.target):
        document["target"] = proposal.target
    if proposal.land not in (None, current.land):
        document["land"] = proposal.land
    if proposal.forge not in (None, current.forge.kind):
        document.setdefault("forge", {})["kind"] = proposal.forge
    if signer not in current.signers:
        if isinstance(listed := document.get("signers"), list):
            listed.append(signer)
        else:
            document["signers"] = [*current.signers, signer]
    if "check" not in written and proposal.recipe.check:
        document["check"] = checks = tomlkit.aot()
        for each in proposal.gate.checks:
            checks.append(check := tomlkit.table().add("name", each.name).add("run", _quote_command(each.run)))
            if each.report:
                check.add("report", each.report).add("select", _quote_command(each.select))
            if each.network:
                check.add(tomlkit.comment(f"{each.network}.")).add("network", True)
        recipe = proposal.gate.recipe
        workspace = {key: value for key in ("setup", "inputs", "keep") if (value := getattr(recipe, key))}
        if workspace and "workspace" not in written:
            document["workspace"] = workspace
    return None if tomlkit.dumps(document) == text else tomlkit.dumps(document)


def _list_notes(proposal: Proposal) -> list[str]:
    notes = [*proposal.unfit, *proposal.gate.notes]
    if not proposal.recipe.check:
        notes.append("No test command was found. Nothing will run until there is one.")
    notes += _describe_unused_recipes(proposal)
    return notes + proposal.agents.list_notes()


def _describe_missing_report(tests: ProposedCheck) -> list[str]:
    how = 'have it write JUnit XML to $HARNESS_JUNIT, and add `report = "$HARNESS_JUNIT"` and a `select` to the check'
    if tests.run.startswith("cargo test"):
        how = "run its tests with cargo-nextest, which init sets up where it is on PATH"
    return [] if tests.report else [f"Only the exit code of `{tests.run}` will count. To know each test, {how}."]


def _describe_unused_recipes(proposal: Proposal) -> Iterator[str]:
    chosen = proposal.recipe
    for other in (recipe for recipe in proposal.found if recipe.check not in (None, chosen.check)):
        if proposal.check in (None, proposal.found[0].check):
            after = f", after the set-up `{other.setup}`" if other.setup else ""
            yield f"There seem to be more tests, which nothing will run until you add a check: `{other.check}`{after}."
        elif other.setup and not chosen.setup:
            yield (
                f"Your check has no set-up, so it may use a copy of the project other than the one being tested. "
                f"Without --check, init would run `{other.check}` after `{other.setup}`."
            )
