"""Records what a trial will do, frozen by its hash before the first run."""

import time
from collections.abc import Sequence
from pathlib import Path

import harness
from harness.agents.adapters import login
from harness.agents.adapters.asking import ask_program
from harness.agents.adapters.registry import find_program
from harness.bundled import bundled
from harness.model.base.errors import BadInput, Refused
from harness.model.base.fields import Model
from harness.model.base.ids import Digest, digest
from harness.model.base.text import listing, one_line
from harness.model.config.policy import Policy
from harness.system.process.files import write_atomically
from harness.tools.trials.arms import SCRIPTED, ArmSetup, choose_lead, digest_terms
from harness.tools.trials.criteria import TARGETS
from harness.tools.trials.owner import AVOIDABLE
from harness.tools.trials.suite import LoadedSuite, digest_folder
from harness.tools.trials.testbed import has_sandbox


class Protocol(Model):
    suite: str
    suite_digest: Digest
    arms: tuple[str, ...]
    terms: tuple[dict[str, Digest], ...]
    pairs: int
    seed: int
    scripted: bool
    sandbox: bool
    avoidable: str
    targets: dict[str, float]
    agents: dict[str, str]
    """Each one's model, and its program's version."""
    harness: str

    @property
    def hash(self) -> Digest:
        return digest(self.model_dump(mode="json"))


class Repair(Model):
    """A change to the harness in the middle of a trial. It counts as an avoidable intervention."""

    at: float
    why: str
    minutes: float
    harness: str
    before_pair: int


class Journal(Model):
    protocol: Protocol
    repairs: tuple[Repair, ...] = ()
    started: int = 0
    """Runs, whether or not they were finished."""


def make_protocol(suite: LoadedSuite, setups: Sequence[ArmSetup], pairs: int, seed: int, *, scripted: bool) -> Protocol:
    agents: dict[str, str] = {}
    for setup in setups:
        lead = [choose_lead(setup.arm, setup.policy)] if setup.arm.kind == "lead" else []
        agents |= {
            name: describe_agent_version(setup.policy, name)
            for name in (*setup.policy.agents_in_use, *lead)
            if name not in agents
        }
    source = digest(
        [digest_folder(each) for each in (Path(harness.__file__).parent, bundled("agents"), bundled("trials/arms"))]
    )
    return Protocol(
        suite=suite.name,
        suite_digest=suite.digest,
        arms=tuple(setup.arm.name for setup in setups),
        terms=tuple(digest_terms(suite, setup.policy) for setup in setups),
        pairs=pairs,
        seed=seed,
        scripted=scripted,
        sandbox=has_sandbox(),
        avoidable=AVOIDABLE,
        targets=TARGETS,
        agents=agents,
        harness=f"{harness.__version__}+{source[:12]}",
    )


def describe_agent_version(policy: Policy, name: str) -> str:
    agent = policy.agents[name]
    if name in SCRIPTED or not agent.capabilities.has_login:
        return "scripted" if name in SCRIPTED else f"a command, {agent.identity[:12]}"
    version = ask_program([*(find_program(agent) or ()), "--version"], login.agent_environment(agent, policy))
    return f"{agent.model or 'its default model'}, {one_line(version or 'version unknown', 80)}"


def open_journal(folder: Path, protocol: Protocol, repair: tuple[str, float] | None, next_pair: int) -> Journal:
    """Start a trial's journal, or load it. Raise unless the trial goes on under the protocol that it began with."""
    if not (file := folder / "protocol.json").exists():
        if folder.exists() and any(folder.iterdir()):
            raise BadInput("trial.in-the-way", f"{folder} holds something else.", "name a new folder with --out")
        if repair:
            raise BadInput("usage", f"{folder} holds no trial to go on with.", "leave out --repaired")
        return save_journal(folder, Journal(protocol=protocol))
    journal = Journal.model_validate_json(file.read_bytes())
    if changed := [name for name, value in journal.protocol if name != "harness" and value != getattr(protocol, name)]:
        what = listing(name.removesuffix("_digest") for name in dict.fromkeys(changed))
        raise Refused(
            "trial.changed",
            f"the trial in {folder} began with another protocol. Changed since: {what}.",
            "start afresh, with a new --out",
        )
    last = journal.repairs[-1] if journal.repairs else journal.protocol
    if protocol.harness == last.harness or next_pair > protocol.pairs:
        return journal
    if not repair:
        hint = "go on with --repaired WHY, which counts against it, or start afresh"
        raise Refused("trial.changed", "harness itself has changed since this trial began.", hint)
    made = Repair(at=time.time(), why=repair[0], minutes=repair[1], harness=protocol.harness, before_pair=next_pair)
    return save_journal(folder, journal.but(repairs=(*journal.repairs, made)))


def save_journal(folder: Path, journal: Journal) -> Journal:
    write_atomically(folder / "protocol.json", journal.model_dump_json(indent=2).encode(), durable=True)
    return journal
