import signal
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from harness.cli import output
from harness.cli.options import Json
from harness.cli.output import columns, heading, say
from harness.gate import reviewer_trial
from harness.model.base.errors import BadInput
from harness.model.base.text import count, listing
from harness.model.records.spend import Caps
from harness.project.project import Project
from harness.system.process.launch import Control
from harness.tools.trials import creating, paired, sampling
from harness.tools.trials.history.creating import Request, create_from_history
from harness.tools.trials.measures import Run, completion_by_task
from harness.tools.trials.report import Report, format_interval, format_label, format_number
from harness.tools.trials.suite import bundled_suites, load_suite

trial = App(name="trial")
Suite = Annotated[str, Parameter(help="A folder, or one of `harness trial suites`.")]
Live = Annotated[bool, Parameter(help="Use real agents, and pay for them. It needs a cap.")]
Seed = Annotated[int, Parameter(help="For the scripted agents' times.")]
Usd = Annotated[float | None, Parameter(help="Stop once this much is spent.", validator=validators.Number(gt=0))]
Tokens = Annotated[int | None, Parameter(help="Stop once this many are spent.", validator=validators.Number(gt=0))]
Out = Annotated[
    Path | None, Parameter(help="The folder for the results. Naming it again resumes. By default, in the home.")
]
_STYLES = {"met": "green", "missed": "red", "inconclusive": "yellow"}


@trial.command
def run(
    suite: Suite,
    /,
    *,
    arms: list[str] | None = None,
    pairs: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=999))] = 6,
    live: Live = False,
    max_usd: Usd = None,
    max_tokens: Tokens = None,
    seed: Seed = 1,
    out: Out = None,
    repaired: str | None = None,
    repair_minutes: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 30,
    json: Json = False,
) -> int:
    """Run two arms on one suite, in pairs, and say whether the first is better. Exit 1 if the cap stopped it.

    Parameters
    ----------
    arms
        Two of harness, script, serial, lead, lead:AGENT, harness:SETTING=VALUE and command:COMMAND. By default
        harness,script.
    pairs
        By default 6, the fewest that can give a verdict.
    repaired
        To resume after harness itself has changed: why it did. That counts against it.
    repair_minutes
        How long the repair took you. By default, 30.
    """

    made = []

    def show_run(done: Run) -> None:
        made.append(done)
        tasks, interventions = completion_by_task(done), count(len(done.visits), "intervention")
        result = f"{done.ending} in {done.seconds:.1f}s, {sum(tasks.values())} of {len(tasks)} tasks, {interventions}"
        output.tell((f"pair {done.pair} of {pairs}  ", "dim"), f"{done.arm}: {result}")

    _stop_with_terminal()
    options = paired.Options(live, seed, Caps(usd=max_usd, tokens=max_tokens), out)
    repair = (repaired, repair_minutes) if repaired else None
    report = paired.run_trial(load_suite(suite), arms or ["harness,script"], pairs, options, repair, show_run)
    if kept := len(report.runs) - len(made):
        output.tell(f"{count(kept, 'run')} kept from before. For a new trial, name a new --out.")
    if json:
        output.print_json(report)
    else:
        _show_report(report)
    return 0 if report.complete else 1


def _stop_with_terminal() -> None:
    """Take a closed terminal for Ctrl-C, so that the trial ends what it has started. Under `nohup` it goes on."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _show_report(report: Report) -> None:
    output.block("\n".join(report.caveats), indent=0, style="yellow")
    heading(f"{' against '.join(report.arms)} on {report.suite}, {count(report.pairs, 'pair')}: {report.verdict}")
    criteria: list[list[output.Part]] = [
        [
            (each.verdict, _STYLES[each.verdict]),
            each.claim,
            format_interval(each),
            ("; ".join(filter(None, [each.measure, each.note])), "dim"),
        ]
        for _, each in report.gate
    ]
    columns(criteria, indent=2)
    heading("Means for a run")
    rows: list[list[output.Part]] = [["", *((arm, "dim") for arm in report.arms), ("difference", "dim")]]
    rows += [
        [format_label(name), *map(format_number, each.means), format_interval(each.difference)]
        for name, each in report.measures.items()
    ]
    columns(rows, indent=2)
    heading("Runs in which each task passed its hidden tests")
    columns(
        (
            [task.task, *(f"{arm} {done}" for arm, done in zip(report.arms, task.completed, strict=True))]
            for task in report.tasks
        ),
        indent=2,
    )
    say()
    same = listing(name for name, identical in report.identical.items() if identical)
    say(f"Both arms were given the same: {same or 'nothing'}.")
    say(f"Protocol {report.protocol_hash[:12]}. The page, the JSON and the CSV: {report.folder}/report.html")


@trial.command
def sample(
    suite: Suite,
    /,
    *,
    k: Annotated[int, Parameter(alias="-k", validator=validators.Number(gte=2, lte=20))] = 3,
    agent: list[str] | None = None,
    live: Live = False,
    max_usd: Usd = None,
    max_tokens: Tokens = None,
    seed: Seed = 1,
    out: Out = None,
    json: Json = False,
) -> int:
    """Compare k sealed attempts by one agent with k by different families.

    Parameters
    ----------
    k
        Attempts at each task, in each group. By default, 3.
    agent
        One of each family. The first also works alone. Repeat for more.
    """

    def show_sample(done: sampling.Sample) -> None:
        result = "correct" if done.correct else "passed only its checks" if done.checked else "failed"
        output.tell(f"{done.task}  {done.agent}: {result}")

    options = paired.Options(live, seed, Caps(usd=max_usd, tokens=max_tokens), out)
    _stop_with_terminal()
    found = sampling.run_sampling(load_suite(suite), agent or (), k, options, show_sample)
    if json:
        output.print_json(found)
    else:
        _show_sampling(found)
    return 0 if found.complete else 1


def _show_sampling(found: sampling.Sampling) -> None:
    output.block("\n".join(found.caveats), indent=0, style="yellow")
    groups = (found.same, found.mixed)
    by_chance = [(group.if_independent or 0) * group.failed_together.of for group in groups]
    columns(
        [
            ["", *((listing(dict.fromkeys(group.agents)), "bold") for group in groups)],
            ["some attempt was correct", *(str(group.solved) for group in groups)],
            ["the first to pass the checks was", *(str(group.chosen_correctly) for group in groups)],
            ["two attempts failed together", *(f"{g.failed_together.count} of {g.failed_together.of}" for g in groups)],
            ["  which by chance would be", *map(format_number, by_chance)],
            ["tokens", *(f"{group.tokens:,}" for group in groups)],
            ["cost", *(output.money(group.cost_usd) or "unknown" for group in groups)],
        ]
    )


@trial.command
def new(
    folder: Path,
    /,
    *,
    run: str | None = None,
    plan: Path | None = None,
    hidden: Path | None = None,
    history: str | None = None,
    tests: list[str] | None = None,
    repository: str | None = None,
    policy: Path | None = None,
    mistakes: bool = False,
    json: Json = False,
) -> None:
    """Make a suite: from a plan and hidden tests, or from a repository's history.

    Parameters
    ----------
    folder
        Where the suite goes. Keep it outside the repository.
    run
        The command that runs hidden tests, with {} for their files, such as "pytest -q {}". With --history, by default
        a check's `select`.
    plan
        The tasks. They start from the target.
    hidden
        The folder of hidden tests, laid out as in the repository.
    history
        Instead, START..END. Each commit whose tests fail without its code becomes a task.
    tests
        With --history, which files are tests. Repeat for more. By default, the usual names.
    repository
        With --history, the URL or folder of another repository to take it from.
    policy
        With --history, the harness.toml whose checks the suite has. By default, this repository's.
    mistakes
        With --history, also find how scripted builders could get each task wrong.
    """
    if plan and hidden and run and not (history or tests or repository or policy or mistakes):
        made = creating.create_from_plan(Project.at(Path.cwd()), folder, plan, hidden, run)
    elif history and not (plan or hidden):
        made = create_from_history(
            folder, Request(history, repository, policy, tests or (), run, mistakes), output.tell
        )
    else:
        raise BadInput("usage", "give --plan, --hidden and --run, or --history.", "harness trial new --help")
    if json:
        output.print_json(made)
        return
    say(f"Wrote {made.folder}, with {count(len(made.tasks), 'task')}: {listing(made.tasks)}.")
    if made.independent_pairs:
        say(creating.describe_conflicts(made.independent_pairs, made.conflicting_pairs or 0))
    if made.skipped:
        output.print_notes([f"left out {count(len(made.skipped), 'commit')} that no test or task needs"])
    if mistakes:
        output.next_command(f"set the rates under [mistakes] in its script.toml, then harness trial run {made.folder}")
    elif history:
        output.next_command(f"harness trial run {made.folder}, and add --live --max-usd N for real agents")
    else:
        output.next_command(f"read its plan.toml, then harness trial run {made.folder} --live --max-usd N")


@trial.command
def suites(*, json: Json = False) -> None:
    """List the bundled suites."""
    found = {name: load_suite(name).rules.about for name in bundled_suites()}
    if json:
        output.print_json({"suites": [{"name": name, "about": about} for name, about in found.items()]})
    else:
        columns([(name, "bold"), about] for name, about in found.items())


@trial.command
def reviewers(
    *,
    reviewer: list[str] | None = None,
    cases: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=1000))] = 20,
    seed: int | None = None,
    rescore: bool = False,
    json: Json = False,
) -> int:
    """Put defects into changes that really landed, mix in clean ones, and see what each reviewer catches.

    Parameters
    ----------
    reviewer
        By default, all of the policy's. Repeat for more.
    cases
        How many changes each is asked to review, 20 by default. Each is a paid call.
    seed
        Picks the cases. By default it follows from the target's commit.
    rescore
        Use every case of the earlier trials instead, as after a change of model or prompt.
    """
    project = Project.at(Path.cwd())
    chosen = (
        reviewer_trial.read_archived_cases(project)
        if rescore
        else reviewer_trial.draw_fresh_cases(project, cases, seed)
    )
    result = reviewer_trial.measure_reviewers(project, reviewer or (), chosen, Control(), _show_progress)
    if json:
        output.print_json(result)
    else:
        _show_reviewers(result)
    return 0 if all(each.is_sound for each in result.reviewers) else 1


def _show_progress(done: int, total: int) -> None:
    output.tell((f"case {done + 1} of {total}", "dim"))


def _show_reviewers(result: reviewer_trial.ReviewerTrial) -> None:
    cases = f"{count(result.seeded, 'seeded case')} and {result.clean} clean"
    say((f"{cases}, from {count(result.changes, 'commit')}", "bold"))
    before = {each.reviewer: str(each.caught) for each in result.before}
    titles = ("reviewer", "model", "caught", "at the right line", "false alarms", "no verdict", "caught before")
    rows: list[list[output.Part]] = [[(title, "dim") for title in titles]]
    for each in result.reviewers:
        figures = str(each.caught), str(each.located.count), str(each.false_alarms), str(each.unanswered)
        rows.append([(each.reviewer, "bold"), each.model or "", *figures, before.get(each.reviewer, "")])
    columns(rows)
    if pairs := [each for each in result.overlaps if each.if_independent is not None]:
        heading("Missed by both")
        columns(
            (
                [" and ".join(p.reviewers), str(p.both_missed), f"{p.if_independent:.0%} if they were unrelated"]
                for p in pairs
            ),
            indent=2,
        )
    say()
    say(("The ranges are 95% intervals. Nobody has vetted the defects, and some may be harmless.", "dim"))
    for each in (each for each in result.reviewers if not each.is_sound):
        output.warn(f"{each.reviewer} gave too few verdicts for receipts to use this trial.")
    for problem in result.problems:
        output.warn(problem)
