"""Defines and reads `harness.toml`: what the owner requires of work, and who may do it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.fields import (
    Command,
    Count,
    Dollars,
    Level,
    Many,
    Model,
    Name,
    Patterns,
    Regex,
    Seconds,
    Size,
    Strings,
    Text,
    Written,
)
from harness.model.base.ids import POLICY_FILE, Digest, Sha, digest
from harness.model.config.browser import Browser
from harness.model.config.kinds import CAPABILITIES, LANDING_RULES, AgentCapabilities, AgentKind, Land, LandingRules
from harness.model.config.signers import decode_signer
from harness.model.records.reports import Usage


def _check_url(url: str) -> str:
    if not re.fullmatch(r"https?://([^\s/@]*@)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/\S*)?", url):
        raise ValueError('must be an address such as "https://example.com"')
    return url


Url = Annotated[str, AfterValidator(_check_url)]
ForgeKind = Literal["github", "gitea", "forgejo"]
Workers = Annotated[int, Field(ge=1, le=256, strict=True)]


def _check_signer(text: str) -> str:
    decode_signer(text)
    return text


def _check_webhook(url: str) -> str:
    if not re.fullmatch(r"https?://\S+|\$\w+", url):
        raise ValueError("must be an http or https URL, or $NAME for the variable that holds one")
    return url


def _check_places(places: tuple[str, ...]) -> tuple[str, ...]:
    for place in places:
        if not place.startswith(("/", "~/")) or "\0" in place:
            raise ValueError(f'"{place}" must start with / or ~/')
    return places


Places = Annotated[Strings, AfterValidator(_check_places)]
Keys = Annotated[tuple[Annotated[str, AfterValidator(_check_signer)], ...], Many]


class Workspace(Written):
    setup: Command | None = Field(None, description="Run before each attempt and check.")
    inputs: Patterns = Field((), description="A reused worktree is set up again only when these change.")
    network: bool = Field(False, description="Whether a sandboxed builder may use the network.")
    provide: Patterns = Field((), alias="copy", description="Untracked files to copy from the checkout.")
    keep: Patterns = Field((), description="Ignored caches that survive a worktree's reuse.")
    env: dict[str, str] = Field({}, description="Set for set-up, checks and agents.")
    pass_env: Strings = Field((), description="Inherited by set-up, checks and agents.")
    secrets: Strings = Field(
        (), description="Variables to redact, besides those named like secrets. `!NAME` exempts one."
    )


class Sandbox(Written):
    mode: Literal["off", "auto", "required"] = Field("auto", description="Whether to use bubblewrap.")
    writable: Places = Field((), description="Besides the worktree, `$TMPDIR` and the workspace's own cache.")
    readable: Places = Field((), description="Hidden places that may be read after all.")
    hidden: Places = Field((), description="Besides the key, the ledger, your checkouts and your credentials.")
    memory: Size | None = Field(None, description="For each agent, check or service, with all that it starts.")
    cpus: Workers | None = None


PROVIDED_REPORT = "$HARNESS_JUNIT"
NO_REPORT = "no check of a candidate has a `report`, so no test can be seen to fail"
Proof = Literal["failing-test"]


def _check_report(pattern: str) -> str:
    if pattern.replace("{", "").replace("}", "") == PROVIDED_REPORT:
        return PROVIDED_REPORT
    parts = pattern.removeprefix("./").split("/")
    if "$" in pattern or "\0" in pattern or {"", ".", ".."} & set(parts) or pattern.startswith("~"):
        raise ValueError(f'must be "{PROVIDED_REPORT}", or a path or glob of files inside the worktree')
    if parts[-1] == "**" or any("**" in part and part != "**" for part in parts):
        raise ValueError('can have "**" only as a whole folder, as in "**/TEST-*.xml"')
    return pattern


class Check(Written):
    """A command or browser check that work must pass."""

    is_exact = True

    name: Text
    run: Command | None = None
    browser: Browser | None = Field(None, description="In place of `run`.")
    timeout: Seconds = 600
    when: Literal["always", "candidate", "lane"] = "always"
    paths: Patterns = Field((), description="It runs only when one of these changed.")
    exclusive: Strings = Field((), description="Resources that the check must hold alone.")
    retries: Count = 0
    labels: Strings = Field((), description="Those that its host must have.")
    network: bool = Field(False, description="Whether it may reach more than its workspace's own servers.")
    sandbox: bool = Field(True, description="False runs it with your rights, as a check that uses Docker needs.")
    report: Annotated[Text, AfterValidator(_check_report)] | None = Field(
        None, description="Where `run` writes its test results: a glob in the worktree, or `$HARNESS_JUNIT`."
    )
    select: Command | None = Field(
        None, description="Runs only the tests that it is given, and writes the same report."
    )
    complete: bool = Field(
        True, description="False is for a runner that chooses its tests, so that some may be missing."
    )
    known_failures: Literal["hold", "allow"] = Field(
        "hold", description="Whether work that adds no failure may land while tests fail on the target."
    )

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if bool(self.run) == bool(self.browser):
            raise ValueError("needs either `run` or `browser`")
        if self.report and self.browser:
            raise ValueError("`report` is for a check with `run`")
        if not self.report and (self.select or not self.complete or self.known_failures != "hold"):
            raise ValueError("needs a `report` for `select`, `complete` or `known_failures` to mean anything")
        return self

    @property
    def command(self) -> Command:
        """The command, or a description of the browser flows, as evidence states it."""
        return self.run or f"in a browser: {'; '.join(flow.name for flow in self.browser.flow) if self.browser else ''}"


class Service(Written):
    """A server, such as a database, that is started for attempts and checks."""

    name: Text
    start: Command = Field(description="Runs the server in the foreground, on `$HARNESS_PORT`.")
    ready: Command = Field(description="Exits 0 once it can be used.")
    timeout: Seconds = 60
    env: dict[str, str] = Field({}, description="For the attempt or check. `$HARNESS_PORT` is the service's.")
    sandbox: bool = Field(True, description="False runs it with your rights. Reaching it then needs the network.")


class Generated(Written):
    """Files that a command generates."""

    paths: Patterns = Field(min_length=1)
    run: Command


class Roles(Written):
    build: Strings = ("codex", "claude")
    review: Strings = ("claude", "codex")
    plan: Strings = Field((), description="Gets one look at a task that is out of repairs, before the owner.")
    design: Strings = Field((), description="Offers design concepts. By default, any agent that has a role.")


class Notify(Written):
    command: Command | None = Field(None, description="Is given each notice as JSON on stdin.")
    webhook: Annotated[str, AfterValidator(_check_webhook)] | None = Field(None, description="A URL, or `$VARIABLE`.")

    @property
    def is_wanted(self) -> bool:
        return bool(self.command or self.webhook)


class Risk(Written):
    """What needs the owner's approval as well, even when every reviewer has given theirs."""

    paths: Patterns = ()
    lines: Count | None = Field(None, description="More changed lines than this.")
    deleted_tests: bool = False
    dependencies: bool = False
    split: bool = Field(False, description="The whole panel is heard, and the owner decides if it disagrees.")
    proof: Proof | None = Field(
        None, description="A change to code in `paths`, or else to any code, must add a test that fails without it."
    )


class ReviewRules(Written):
    approvals: Count = 1
    same_family: bool = False
    risk: Risk = Risk()
    measure_every: Annotated[Count, Field(gt=0)] | None = Field(None, description="Landings between reviewer trials.")
    measure_cases: Annotated[Count, Field(ge=2, le=1000)] = Field(20, description="In each such trial.")


class Limits(Written):
    repairs: Count = Field(2, description="Build attempts after the first.")
    conflict_repairs: Count = Field(3, description="Repairs that others caused, unless by winning a race to a file.")
    retries: Count = Field(2, description="Tries after an agent dies, or gives no verdict.")
    proposals: Count = Field(2, description="Versions of a contract that one task may propose.")
    questions: Count = Field(3, description="Times that a stopped builder is answered by another task's agent.")
    retests: Count = Field(10, description="Tests again, in the lane or the gate, as the target keeps moving.")
    outages: Count = Field(8, description="Cool-downs in a row, before an agent waits for the owner.")
    retry_delay: Seconds = Field(30, description="The first cool-down. Each next one is twice as long.")
    lease: Annotated[Seconds, Field(ge=3)] = Field(60, description="Until a silent host or controller is replaced.")
    attempt_time: Seconds = 45 * 60
    setup_time: Seconds = 15 * 60
    contract_time: Seconds = Field(600, description="For each command of a contract.")
    train: Annotated[int, Field(ge=1, strict=True)] = Field(32, description="Changesets tested together.")
    attempt_usd: Annotated[Dollars, Field(gt=0)] | None = None
    attempt_tokens: Annotated[Count, Field(gt=0)] | None = None
    task_usd: Dollars | None = Field(None, description="Billed money for one task, until the owner retries it.")
    task_tokens: Count | None = None
    task_time: Seconds | None = None
    run_usd: Dollars | None = Field(None, description="Billed money for all tasks, until the owner renews the budget.")
    run_tokens: Count | None = None
    run_time: Seconds | None = Field(None, description="The attempts' times, added up.")
    review_share: float = Field(0.2, ge=0, lt=1, description="Of a task's or the run's budget, kept for reviews.")


class Schedule(Written):
    """How tasks that overlap, or that come after one another, are ordered."""

    overlap: Literal["avoid", "ignore"] = Field(
        "avoid", description="Whether tasks that are likely to conflict are built one on top of another, or at once."
    )
    after: Literal["landed", "built"] = Field(
        "landed", description="How far the tasks that one comes `after` must be before it starts. It lands after them."
    )
    depth: Count = Field(3, description="The most unreviewed candidates that a new build may stand on.")
    ordered: Patterns = Field((), description="Folders in which any two tasks overlap, such as `**/migrations/`.")


class Price(Written):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = Field(None, description="For cached input. Default: as other input.")

    def of(self, usage: Usage) -> float | None:
        """Return the cost of this usage in dollars, or None if its tokens were not reported."""
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached = min(usage.cached_tokens or 0, usage.input_tokens)
        reading = (usage.input_tokens - cached) * self.input + cached * (
            self.input if self.cached is None else self.cached
        )
        return (reading + usage.output_tokens * self.output) / 1e6


class Agent(Written):
    """An agent's definition. It inherits from the built-in profile that its `profile`, its kind or its name gives."""

    kind: AgentKind = "command"
    profile: Literal["opencode", "gemini", "qwen"] | None = Field(
        None, description="Which ACP program it is. Default: by its name, or by its program's."
    )
    family: str = Field("", description="Agents of one family are not independent. Default: its model's.")
    command: Command = ()
    args: Strings = ()
    url: Url | None = Field(None, description="Its model's endpoint, for a chat agent or an ACP agent with a profile.")
    key_env: str | None = Field(None, description="The variable that holds the key for that endpoint.")
    model: str | None = None
    effort: str | None = Field(None, description="The vendor's word for how hard the model thinks.")
    level: Level = Field(3, description="The greatest difficulty that it may be given to build.")
    skills: Strings = Field((), description="What it offers to a task's `needs`.")
    price: Price | None = None
    billing: Literal["api", "subscription"] | None = Field(None, description="Default: as its login says.")
    concurrency: Workers | None = Field(None, description="How many of its attempts may run at once.")
    sandbox: bool = Field(True, description="Whether it uses its vendor's sandbox or, if it has none, harness's.")
    network: bool | None = Field(None, description="Whether it may use the network in its sandbox, as for its model.")
    writable: Places = Field((), description="What it alone may write in its sandbox, such as its own folder.")
    mcp: bool = Field(True, description="Whether it is given the harness's own tools.")
    mcp_servers: Strings = Field((), description="Those of your own Codex or Claude Code that it may have.")
    hooks: Strings = Field((), description="The events, such as `PreToolUse`, on which your own hooks run for it.")
    plugins: Strings = Field((), description="Those of your own that it may have, each as NAME@MARKETPLACE.")
    env: dict[str, str] = {}
    pass_env: Strings = ()
    start_time: Seconds | None = Field(None, description="Until its first output.")
    silence: Seconds | None = Field(None, description="Between outputs.")
    after_result: Seconds = Field(30, description="From its result to its exit.")
    _family_is_assumed: bool = PrivateAttr(False)

    @property
    def capabilities(self) -> AgentCapabilities:
        return CAPABILITIES[self.kind]

    @property
    def family_is_assumed(self) -> bool:
        """Whether neither the owner nor a well-known model's name gave its family."""
        return self._family_is_assumed

    @property
    def identity(self) -> Digest:
        """A digest that changes with whatever could change the agent's judgement."""
        return digest([self.kind, self.command, self.args, self.url, self.model, self.effort])


class ForgeRules(Written):
    kind: ForgeKind | None = Field(None, description="Default: by the remote's host.")
    url: Url | None = Field(None, description="Of its web pages. Default: the remote's host.")
    repository: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")] | None = Field(None, description="OWNER/NAME.")
    merge: Literal["never", "merge", "squash", "rebase", "fast-forward"] = Field("never", description="By harness.")
    approvals: Count = Field(1, description="From people with write access, if the forge asks for no more.")
    checks: Strings = Field((), description="Required before harness merges, besides those that the forge requires.")
    ignore: Strings = Field((), description="Checks whose failure is not sent to a builder.")
    check_time: Seconds = 2 * 3600
    open: Annotated[Count, Field(gt=0)] = Field(10, description="The most pull requests that are open at once.")
    poll: Seconds = 60
    template: str | None = Field(None, description="A committed Jinja file, for the title and the description.")


class Embeddings(Written):
    url: Url = Field(description="An OpenAI-compatible endpoint, without `/embeddings`.")
    model: Text
    key_env: str | None = None


class MemoryRules(Written):
    budget: Annotated[Count, Field(gt=0)] = Field(150_000, description="Tokens in an attempt's whole prompt.")
    optional: Count = Field(4000, description="The most of those that may go to what is not required.")
    recheck: Strings = Field((), description="Commands that may be run to recheck an observation.")
    recheck_time: Seconds = 60


class Settings(Written):
    """What a person may override for their own machine: who works, never what is required."""

    workers: Workers = 4
    roles: Roles = Roles()
    agents: dict[Name, Agent] = {}
    notify: Notify = Notify()
    embeddings: Embeddings | None = None
    retention: Seconds = Field(30 * 86400, description="How long `gc` leaves the logs of finished tasks.")
    chromium: Text | None = Field(None, description="The browser's program. By default, one that is on PATH.")
    mobbin: Command | None = Field(None, description="Runs a Mobbin MCP server on stdio.")
    _source: str = PrivateAttr(POLICY_FILE)

    @property
    def source(self) -> str:
        return self._source

    def at(self, *path: str | int) -> str:
        """Return the file and line of a value, for a fault that shows only once the file has been read."""
        return documents.locate(self._source, *path)


class Policy(Settings):
    """What the owner requires of work, and who may do it."""

    target: Text | None = Field(None, description="The branch that work lands on.")
    remote: Name | None = Field(None, description="The git remote whose branch of that name is the target.")
    ledger: Literal["any", "postgresql"] = Field("any", description="Where a run must find it.")
    land: Land = "direct"
    history: Literal["merge", "linear"] = "merge"
    subject: Regex | None = Field(None, description="A regular expression that each commit's subject must match.")
    signers: Keys = ()
    revoked: Keys = Field((), description="Keys whose receipts no longer verify, whenever they were signed.")
    paths: Patterns = Field((), description="No task may change anything else. None given means any.")
    protected: Patterns = ()
    context: Strings = ()
    workspace: Workspace = Workspace()
    sandbox: Sandbox = Sandbox()
    check: tuple[Check, ...] = Field(description="Required: write `check = []` to have none.")
    service: tuple[Service, ...] = ()
    generated: tuple[Generated, ...] = ()
    review: ReviewRules = ReviewRules()
    memory: MemoryRules = MemoryRules()
    forge: ForgeRules = ForgeRules()
    schedule: Schedule = Schedule()
    limits: Limits = Limits()

    @property
    def landing(self) -> LandingRules:
        return LANDING_RULES[self.land]

    @property
    def agents_in_use(self) -> tuple[str, ...]:
        """The agents that may be asked to build, review or plan."""
        reviewers = self.roles.review if self.review.approvals else ()
        return tuple(dict.fromkeys((*self.roles.build, *reviewers, *self.roles.plan)))

    @model_validator(mode="after")
    def _check_distinct_names(self) -> Self:
        for kind in ("check", "service"):
            first: dict[str, int] = {}
            for place, each in enumerate(getattr(self, kind)):
                if first.setdefault(each.name, place) != place:
                    raise documents.LocatedError(
                        f'two {kind}s are named "{each.name}"', "rename one", kind, place, "name"
                    )
        return self

    @model_validator(mode="after")
    def _check_proof_can_be_given(self) -> Self:
        if self.review.risk.proof and not self.reads_tests:
            raise documents.LocatedError(NO_REPORT, "add `report` to the check", "review", "risk", "proof")
        return self

    @property
    def reads_tests(self) -> bool:
        """Whether a candidate faces a check that names its tests."""
        return any(check.report and check.when != "lane" for check in self.check)


class Base(Model):
    """What work is built on at one moment: the target, or the preview above it. The policy is the target's."""

    target: str
    commit: Sha
    policy: Policy
    policy_digest: Digest
    remote: str | None = None
    above: Sha | None = None
    """For a preview, the target's commit."""

    @property
    def trusted(self) -> Sha:
        """The commit that the policy came from, as must all else that judges work."""
        return self.above or self.commit


def read_policy(data: bytes, source: str = POLICY_FILE) -> Policy:
    """Parse and validate a policy file. One that does not mention checks is refused."""
    written, source = documents.parse(data, source, "policy"), documents.Source(source, data)
    if "check" not in written:
        documents.validate(Policy, {**written, "check": []}, source, "policy")
        hint = "add a [[check]] with a name and a command to run, or say `check = []`"
        raise BadInput("policy.no-check", f"{source}: no check is defined.", hint)
    policy = documents.validate(Policy, written, source, "policy").but(remote=get_remote(written))
    policy._source = source
    return policy


def read_settings(data: bytes, source: str) -> Settings:
    settings = documents.read(Settings, data, source, "settings")
    settings._source = documents.Source(source, data)
    return settings


def get_remote(written: Mapping[str, Any]) -> str | None:
    """Return the remote that a parsed policy names. Pull requests need one, so they default to `origin`."""
    named = written.get("remote", "origin" if written.get("land") == "pull-request" else None)
    return named if isinstance(named, str) else None


def require_agent(policy: Policy, name: str) -> None:
    if name not in policy.agents:
        hint = did_you_mean(name, policy.agents, "harness agents")
        raise BadInput("agent.unknown", f'there is no agent "{name}".', hint)
