"""The `script` arm: what a competent engineer would write in an hour.

Each task gets a worktree as soon as those before it have landed. It is built, merged with main, tested, reviewed, and
repaired with whatever went wrong. Then, under a lock, it is merged with main again, tested if that moved, and landed.
An outage is waited out, and a builder's question is passed on. Started again, it skips what has landed and keeps what
the worktrees hold.

As the `serial` arm, it does the same for one task at a time, in the plan's order.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

REPAIRS, DELAY = int(os.environ["TRIAL_REPAIRS"]), float(os.environ["TRIAL_RETRY_DELAY"])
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


def one_round(task, folder, problem):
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
    if run("git", "diff", "--quiet", "main...HEAD", cwd=folder)[0] == 0:
        return "Nothing was changed."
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


def see_through(task, before):
    if task["id"] in landed():
        return True
    if not all(each.result() for each in before):
        return False
    folder, problem = str(Path(os.environ["TRIAL_WORK"], task["id"])), ""
    with worktree_lock:
        run("git", "worktree", "add", "-b", f"task/{task['id']}", folder, "main")
    rounds, spare = 1 + REPAIRS, int(os.environ["TRIAL_CONFLICT_REPAIRS"])  # A conflict is nobody's fault.
    while rounds:
        if not (problem := one_round(task, folder, problem)):
            return True
        if problem.startswith(CONFLICT) and spare:
            spare -= 1
        else:
            rounds -= 1
    print(f"{task['id']} did not land: {problem}")
    return False


def main():
    futures = {}
    with ThreadPoolExecutor(1 if sys.argv[1:] == ["serial"] else 1000) as threads:
        while True:
            running = [each for each in futures.values() if not each.done()]
            tasks = json.loads(Path(os.environ["TRIAL_PLAN"]).read_text())["task"]  # The owner may add to it.
            left = [task for task in tasks if task["id"] not in futures]
            for task in (each for each in left if set(each["after"]) <= set(futures)):
                futures[task["id"]] = threads.submit(see_through, task, [futures[other] for other in task["after"]])
            if not (left or running):
                return 0 if all(each.result() for each in futures.values()) else 1
            wait(running, timeout=0 if left else 0.2)


if __name__ == "__main__":
    sys.exit(main())
