"""Shows that tests can fail: removes one guard at a time, in a copy, and runs the test that needs it.

make guards [ARGS="PROMISE-OR-LINK..."]
"""

# ruff: noqa: E501
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Promise or link, file under harness/, the guard, what replaces it, and the test that must then fail.
# fmt: off
GUARDS = [
    (1, "ledger/migrations/sqlite.sql", "BEFORE UPDATE ON events", "BEFORE UPDATE ON events WHEN 0", "refuses_to_change_an_event"),
    (1, "ledger/audit.py", 'if previous != row["hash"]:', "if False:", "an_edited_event_breaks"),
    (1, "ledger/audit.py", "return None if found_applied else", "return None if True else", "a_removed_event"),
    (1, "ledger/audit.py", "live[table] != rebuilt[table]", "False", "a_forged_table"),
    (2, "tasks/claims.py", "if task.state is not State.READY:", "if False:", "of_32_processes"),
    (2, "tasks/claims.py", "claim == task.ownership.claim_id", "True", "a_stale_token"),
    (3, "model/tasks/status.py", "    if task.delivery.landed:", "    if task.delivery.landed or task.gate.approved:", "has_not_landed_until"),
    (3, "lane/destinations/target.py", "repository.contains(tip, landing.commit)", "True", "has_not_landed_until"),
    (3, "gate/executors/local.py", '"pass" if ran.exit.is_clean', '"pass" if True', "neither_an_exit_code"),
    (5, "system/git/target.py", "ref, new, old)", "ref, new)", "a_reset_in_the_instant"),
    (5, "system/git/mover.py", " {request['old']}\\nprepare", "\\nprepare", "a_reset_in_the_instant"),
    (5, "lane/train.py", 'checks.list_required(context, "lane", tree, changed, changesets)', "[]", "two_that_pass_alone"),
    (6, "model/tasks/changeset.py", "digest([candidates, ", "digest([", "a_new_candidate_voids"),
    (6, "model/tasks/changeset.py", "[task.spec.digest for task in self.tasks]", "[]", "a_changed_assignment_voids"),
    (6, "model/tasks/changeset.py", "contract.digest for contract", "contract.id for contract", "a_changed_contract_voids"),
    (6, "model/scheduling/needs.py", "checked.policy != snapshot.base.policy_digest", "False", "a_policy_changed_during"),
    (6, "gate/executors/local.py", "digest([context.repository.objects.tree(commit), ", "digest([", "a_moved_base_voids"),
    (6, "lane/destinations/target.py", "not all(operations.is_still_queued(tx, changeset)", "False and all(operations.is_still_queued(tx, changeset)", "a_candidate_submitted_during"),
    (7, "model/gate/verdicts.py", "if other.name == reviewer.name", "if False", "never_its_own_reviewer"),
    (7, "model/gate/verdicts.py", "if may_share_family(reviewer, other)", "if False", "of_the_builders_family"),
    (7, "model/gate/verdicts.py", "or has_unknown_family(other)", "", "an_unknown_model_is_independent"),
    (7, "agents/attempts/calls.py", "if not call.builds:", "if False:", "asks_for_nothing"),
    (7, "agents/adapters/acp/adapter.py", "if call.builds or path in opened", "", "asks_for_nothing"),
    (7, "model/tasks/evolve.py", "(*task.history.builders, work.author)", "(work.author,)", "built_an_earlier_round"),
    (7, "model/records/reports.py", "verdict: Verdict", 'verdict: Verdict = "approve"', "not_a_clear_approval"),
    (7, "agents/adapters/command.py", "if exit.is_clean or", "if True or", "not_a_clear_approval"),
    (7, "model/gate/verdicts.py", '"reject" if serious', '"reject" if False', "lists_a_critical_defect"),
    (7, "project/home.py", 'get("HARNESS_ATTEMPT")', 'get("")', "cannot_take_the_owners_decisions"),
    (8, "project/project.py", "policy_file(self.repository, commit)", "self.read_working_policy()", "an_uncommitted_policy"),
    (8, "model/gate/protection.py", "(POLICY_FILE, COPY_LIST", "(COPY_LIST", "a_change_to_the_policy_waits"),
    (9, "system/git/repository.py", "self.objects.point(ref, commit)", "pass", "outlast_gc"),
    (9, "system/git/worktrees/pool.py", "if not get_unsaved_mark(worktree).exists():", "if True:", "could_not_be_saved"),
    (9, "system/git/mover.py", '"--no-overwrite-ignore"', '"--overwrite-ignore"', "an_ignored_file_made"),
    (9, "system/git/command.py", '"core.hooksPath=/dev/null",', "", "hooks_and_config"),
    (9, "agents/attempts/build.py", "work=work, continues=True))\n            _keep", "work=work, continues=False))\n            _keep", "a_stopped_run_keeps"),
    (13, "system/git/unions.py", "if has_removed and", "if False and", "merges_without_a_cancelled_one"),
    (13, "system/git/merge.py", "commit(tree, [started_from], ", "commit(tree, [self._base], ", "merges_without_a_cancelled_one"),
    (13, "agents/attempts/submitting.py", "if task.stack.built_on else ()", "if False else ()", "offers_only_its_own_change"),
    ("request", "ledger/status.py", 'each.state != "uncovered"', "True", "an_obligation_that_nothing_covers"),
    ("grant", "model/scheduling/grants.py", "if free.reached_by(held := _sum_allowances(self.held)):", "if not (held := Spend()):", "never_allowed_more_than_is_left"),
    ("task", "tasks/claims.py", "claim == task.ownership.claim_id", "True", "a_stale_token"),
    ("context", "agents/attempts/briefs.py", "file(base.trusted, path)) is None", 'file(base.trusted, path) or b"") is None', "a_missing_one_stops_the_run"),
    ("context", "agents/attempts/agent.py", "package.require_fit()", "pass", "stops_the_attempt_before_any_spend"),
    ("context", "model/memory/authors.py", 'if author.kind == "owner":', "if True:", "and_never_its_reviewer"),
    ("call", "project/workspace/containment.py", "if not agent.sandbox:", "if True:", "nothing_that_runs_a_candidates_code"),
    ("call", "system/process/bubblewrap.py", 'else ["--unshare-net"]', "else []", "a_sandboxed_builder_has_the_network_only"),
    ("call", "system/git/worktrees/worktree.py", "WholeTree(self.repository.common_dir,", "WholeTree(self.git_folder,", "nothing_that_an_agent_plants"),
    ("stored output", "ledger/audit.py", "if not artifacts.is_intact(a)", "if False", "a_lost_or_edited_artifact"),
    ("interpretation", "agents/adapters/command.py", "if exit.is_clean or", "if True or", "not_a_clear_approval"),
    ("check", "gate/executors/local.py", '"pass" if ran.exit.is_clean', '"pass" if True', "neither_an_exit_code"),
    ("check", "gate/results/judging.py", "if before and not tree.is_undo else", "if False else", "gets_rid_of_the_test_that_it_broke"),
    ("review", "model/gate/verdicts.py", "for each in checked.removals", "for each in ()", "a_removal_that_no_reviewer_has_accepted"),
    ("review", "model/tasks/changeset.py", "digest([candidates, ", "digest([", "a_new_candidate_voids"),
    ("review", "model/gate/verdicts.py", "or _is_still_appointed(review, policy)", "or True", "an_approval_ends_when"),
    ("review", "model/gate/verdicts.py", "if agent.name not in checked.rewrites", "if True", "the_owner_reviewed_in_place"),
    ("review", "model/tasks/changeset.py", ", *moves])", "])", "merges_without_a_cancelled_one"),
    ("decision", "model/gate/verdicts.py", "if rejections and not by_owner:", "if False:", "a_rejection_is_a_criterion"),
    ("decision", "model/gate/verdicts.py", "if allowed.issuperset(checked.protected)", "if True", "the_owners_approval_does_not_carry"),
    ("effect", "system/git/remote.py", "f\"--force-with-lease={ref}:{old or ''}\"", '"--force"', "a_lost_race_is_tested_again"),
    ("observation", "lane/destinations/target.py", "repository.contains(tip, landing.commit)", "True", "has_not_landed_until"),
    ("acceptance", "lane/receipts/judging.py", "if statement.tree != commit.tree:", "if False:", "verify_fails_on_a_changed_tree"),
]
# fmt: on


def main():
    unnoticed = 0
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        for promise, name, guard, replacement, test in GUARDS:
            if sys.argv[1:] and str(promise) not in sys.argv[1:]:
                continue
            file = copy / "harness" / name
            source = file.read_text()
            file.write_text(source.replace(guard, replacement))
            command = [sys.executable, "-B", "-m", "pytest", "-x", "-k", test]
            failed = subprocess.run(command, cwd=copy, capture_output=True).returncode == 1
            file.write_text(source)
            unnoticed += not failed
            print(f"{promise:<14}  {'noticed' if failed else 'NOT NOTICED':11}  {name}: {test}", flush=True)
    return unnoticed


if __name__ == "__main__":
    sys.exit(main())
