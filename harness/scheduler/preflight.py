"""Finds, before any money is spent, what would make a run fail later."""

from collections.abc import Callable, Iterator, Sequence

from harness.agents.adapters.registry import ADAPTERS, find_program
from harness.agents.attempts.briefs import read_context_documents
from harness.agents.logins import find_login, is_subscription
from harness.lane.receipts.keys import load_listed_key
from harness.model.base.errors import Broken, HarnessError, Refused
from harness.model.base.ids import POLICY_FILE, PREVIEW_BRANCH
from harness.model.base.redaction import refuse_secrets
from harness.model.base.secrets import Secrets
from harness.model.base.text import confinement, count, listing
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Base, Notify
from harness.model.scheduling.grants import HOLD_IT, explain_unenforced_cap, get_run_caps
from harness.project.ledgers import make_no_address_error
from harness.project.project import Project
from harness.project.secrets import list_env_tables
from harness.project.workspace.containment import choose_for_set_up
from harness.scheduler.snapshot import find_installed_agents
from harness.system.git.command import read_git_version


def _check_git(project: Project, base: Base) -> str:
    version = ".".join(map(str, numbers := read_git_version()))
    if numbers < (2, 39):
        raise Broken("git.too-old", f"git {version} is too old.", "install git 2.39 or later")
    if not project.repository.has_identity():
        hint = "git config --global user.name NAME && git config --global user.email EMAIL"
        raise Broken("git.no-identity", "git has no user.name or user.email to commit with.", hint)
    return f"{version}, with an identity to commit as"


def _check_home(project: Project, base: Base) -> str:
    return f"worktrees go in {project.worktrees}"


def _check_ledger(project: Project, base: Base) -> str:
    if base.policy.ledger == "postgresql" and not project.is_shared:
        raise make_no_address_error()
    if _has_hosts(project):
        require_remote(base)
        from harness.ledger import queue

        with project.ledger.read() as reader:
            queue.require_current(reader.sql)
    return str(project.ledger.database)


def _has_hosts(project: Project) -> bool:
    if not project.is_shared:
        return False
    with project.ledger.read() as reader:
        return bool(reader.hosts())


def require_remote(base: Base) -> None:
    if not base.remote:
        message = f"hosts exchange commits through a git remote, and {POLICY_FILE} names none."
        raise Broken("host.no-remote", message, 'set remote = "origin" there, commit it and push it')


def _check_key(project: Project, base: Base) -> str:
    load_listed_key(project.home, base)
    return "this machine's key is among the signers"


def _check_landing(project: Project, base: Base) -> str:
    where = f"pushed to {base.remote}/{base.target}" if base.remote else f"on the local {base.target}"
    if base.policy.landing.moves_target:
        return where
    if base.policy.landing.uses_forge:
        return _check_pull_requests(project, base)
    if project.repository.branch(parent := PREVIEW_BRANCH.partition("/")[0]):
        message = f'git cannot have both the branch "{parent}" and the preview, {PREVIEW_BRANCH}.'
        raise Broken("git.branch-in-the-way", message, f"git branch -m {parent} NAME")
    return f"shown on {PREVIEW_BRANCH} and, once you promote it, {where}"


def _check_pull_requests(project: Project, base: Base) -> str:
    """Check that there is a token and a usable template, without asking the forge anything."""
    from harness.lane.pulls.publishing import load_template
    from harness.project import forges  # Other runs do without httpx.

    forges.connect_forge(project, base)
    load_template(project.repository, base)
    found = forges.find_forge_address(project, base)
    return f"by pull requests into {base.target} of {found.repository}, on {found.host}"


def _check_context(project: Project, base: Base) -> str:
    return ", ".join(document.path for document in read_context_documents(project.repository, base)) or "none required"


def _check_secrets(project: Project, base: Base) -> str:
    """Refuse a command or path of the policy that holds a secret, unless the policy itself gives that value."""
    project.provided(base)
    policy, known = base.policy, project.ledger.secrets
    own = [value for table in list_env_tables(policy) for value in table.values()]
    private = Secrets()
    private.learn({text: name for form, name in known.forms.items() if (text := form.decode()) not in "\n".join(own)})
    refuse_secrets(policy.but(agents={}, notify=Notify(), mobbin=None), private, policy.source, "policy")
    return f"{count(len(set(known.forms.values())), 'known value')}, kept out of what is stored"


def _check_sandbox(project: Project, base: Base) -> str:
    contained = choose_for_set_up(base.policy)
    return f"for set-up, checks and command agents: {confinement(**contained.model_dump(exclude={'why'}))}"


def _check_vendor_sandbox(project: Project, base: Base) -> str:
    if _has_hosts(project):
        return "builders run on hosts"
    name = next((name for name in base.policy.roles.build if name in find_installed_agents(base.policy)), None)
    if name is None:
        return "there is none whose sandbox could be tried"
    if (agent := base.policy.agents[name]).capabilities.has_own_home:
        return f"{name} builds in harness's sandbox, with the network" if agent.sandbox else f"{name} runs as you"
    if agent.capabilities.needs_sandbox:
        return f"{name} is a command, and runs as {'checks do' if agent.sandbox else 'you'}"
    if missing := ADAPTERS[agent.kind].find_missing_programs(agent):
        message = f"{name} needs {' and '.join(missing)} for its sandbox."
        hint = f"install the bubblewrap and socat packages, or set sandbox = false under [agents.{name}]"
        raise Broken("agent.no-sandbox", message, hint)
    return f"{name} builds in its vendor's sandbox" if agent.sandbox else f"{name} has its sandbox turned off"


def _check_logins(project: Project, base: Base) -> str:
    if _has_hosts(project):
        return "agents use their hosts' own"
    agents, present = base.policy.agents, find_installed_agents(base.policy)
    names = [name for name in base.policy.agents_in_use if name in present and agents[name].capabilities.has_login]
    for name in names:
        find_login(project, base, name).require_sandbox_holds()
    named = [each for name in names for each in (*agents[name].mcp_servers, *agents[name].hooks, *agents[name].plugins)]
    return f"of your own servers, hooks and plugins, agents get {listing(dict.fromkeys(named)) or 'none'}"


def _check_budget(project: Project, base: Base) -> str:
    _require_caps_hold(project, base, ())
    caps = get_run_caps(base.policy.limits)
    return f"a run may spend {listing([caps.say(unit) for unit in caps.given])}" if caps.given else "a run has no cap"


def require_task_budgets_hold(project: Project, base: Base) -> None:
    """Raise if a task's own cap on money cannot be enforced on an agent. A run asks once its plan is loaded."""
    with project.ledger.read() as reader:
        specs = [task.spec for task in reader.open_tasks() if task.spec.budget.usd is not None]
    _require_caps_hold(project, base, specs)


def _require_caps_hold(project: Project, base: Base, specs: Sequence[TaskSpec]) -> None:
    policy = base.policy
    for name in policy.agents_in_use:
        agent, unheld = policy.agents[name], explain_unenforced_cap(name, policy, specs)
        if unheld and find_program(agent) and not is_subscription(project, base, name):
            raise Refused("budget.unheld", f"{unheld}.", HOLD_IT)


REQUIREMENTS: dict[str, Callable[[Project, Base], str]] = {
    "git": _check_git,
    "home": _check_home,
    "ledger": _check_ledger,
    "key": _check_key,
    "landing": _check_landing,
    "context": _check_context,
    "secrets": _check_secrets,
    "sandbox": _check_sandbox,
    "builder": _check_vendor_sandbox,
    "logins": _check_logins,
    "budget": _check_budget,
}
"""Each describes what it found, or raises."""


def find_problems(project: Project, base: Base) -> list[HarnessError]:
    """Return an error for each requirement of a run that is not met."""
    found = []
    for requirement in REQUIREMENTS.values():
        try:
            requirement(project, base)
        except HarnessError as error:
            found.append(error)
    return found


def find_warnings(project: Project, base: Base) -> Iterator[str]:
    working, committed = project.read_working_policy(), project.repository.objects.file(base.commit, POLICY_FILE)
    where = f"{base.remote}/{base.target}" if base.remote else base.target
    if working is not None and working.splitlines() != (committed or b"").splitlines():
        yield f"{POLICY_FILE} in your checkout differs from the one committed on {where}, which is in force"
