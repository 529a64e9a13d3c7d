"""The `script` arm: what a competent engineer would write in an hour.

Each worker takes the first task of the plan whose prerequisites have landed, and sees it through in a worktree. It is
built, merged with main, tested, reviewed, and repaired with whatever went wrong. Then, under a lock, it is merged with
main again, tested if that moved, and landed. An outage is waited out, and a builder's question is passed on. Started
again, it skips what has landed, and does not build what a worktree has committed.

The `serial` arm is this script with one worker.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

REPAIRS, DELAY = int(os.environ["TRIAL_REPAIRS"]), float(os.environ["TRIAL_RETRY_DELAY"])
WORKERS = int(os.environ["TRIAL_WORKERS"])
QUESTION, NO_VERDICT, OUTAGE = 3, 2, 75
CONFLICT = "Merging main gave conflicts. Settle them, keeping both changes."
main_lock, worktree_lock = threading.Lock(), threading.Lock()


def run(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout.strip()


def agent(*argv):
    for attempt in range(8):
        code, text = run(*argv)
        if code != OUTAGE and (code != NO_VERDICT or attempt >= 2):
            break
        time.sleep(DELAY * 2**attempt if code == OUTAGE else 0)
    return code, text


def landed(folder=None):
    return set(re.findall(r"(?m)^Task: (\S+)", run("git", "log", "--format=%B", cwd=folder)[1]))


def merge_and_test(folder, *, only_if_moved=False):
    """Returns what is wrong, if anything. A conflict is left in the worktree for the builder."""
    if only_if_moved and run("git", "merge-base", "--is-ancestor", "main", "HEAD", cwd=folder)[0] == 0:
        return None
    code, text = run("git", "merge", "--no-edit", "main", cwd=folder)
    if code:
        return f"{CONFLICT}\n{text}"
    code, text = run("trial-check", folder, *landed(folder))
    return text if code else None


def build(task, folder, problem):
    code, text = agent("trial-build", task["id"], folder, problem)
    for _ in range(3):
        if code == QUESTION:
            with Path(os.environ["TRIAL_NOTES"]).open("a") as notes:
                print(f"- Asked: {text} The owner answered: {run('trial-ask', text)[1]}", file=notes)
            code, text = agent("trial-build", task["id"], folder, problem)
    if code:
        return text
    run("git", "add", "--all", cwd=folder)
    run("git", "commit", "--message", f"{task['title']}\n\nTask: {task['id']}", cwd=folder)
    return None if has_changes(folder) else "Nothing was changed."


def has_changes(folder):
    return run("git", "diff", "--quiet", "main...HEAD", cwd=folder)[0] != 0


def land(task, folder):
    if problem := merge_and_test(folder):
        return problem
    code, text = agent("trial-review", task["id"], folder)
    if code:
        return text
    with main_lock:
        if problem := merge_and_test(folder, only_if_moved=True):
            return problem
        code, text = run("git", "merge", "--ff-only", f"task/{task['id']}")
    return text if code else None


def see_through(task):
    folder, problem = str(Path(os.environ["TRIAL_WORK"], task["id"])), ""
    with worktree_lock:
        run("git", "worktree", "add", "-b", f"task/{task['id']}", folder, "main")
    is_built = has_changes(folder) and not run("git", "status", "--porcelain", cwd=folder)[1]
    rounds, spare = 1 + REPAIRS, int(os.environ["TRIAL_CONFLICT_REPAIRS"])  # A conflict is nobody's fault.
    while rounds:
        problem, is_built = None if is_built else build(task, folder, problem), False
        if not (problem := problem or land(task, folder)):
            return
        if problem.startswith(CONFLICT) and spare:
            spare -= 1
        else:
            rounds -= 1
    print(f"{task['id']} did not land: {problem}")


def main():
    started, running = set(), set()
    with ThreadPoolExecutor(WORKERS) as threads:
        while True:
            tasks = json.loads(Path(os.environ["TRIAL_PLAN"]).read_text())["task"]  # The owner may add to it.
            done = landed()
            ready = [task for task in tasks if task["id"] not in started | done and set(task["after"]) <= done]
            for task in ready[: WORKERS - len(running)]:
                started.add(task["id"])
                running.add(threads.submit(see_through, task))
            if not running:
                return 0 if all(task["id"] in done for task in tasks) else 1
            ended, running = wait(running, timeout=1, return_when=FIRST_COMPLETED)
            for each in ended:
                each.result()


if __name__ == "__main__":
    sys.exit(main())
