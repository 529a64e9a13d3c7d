"""A trial's suite, as small as one can be: one task, which a reviewer rejects if it says BAD."""

import tomlkit

NOTHING = "command:true"
BY_HAND = "command:echo right > a.txt && git add a.txt && git commit -qm 'Task: a'"


class Suite:
    def __init__(self, project):
        self.project, self.path, self.out = project, project.root / "suite", project.root / "results"
        self.policy = {"check": [{"name": "tests", "run": "true"}], "limits": {"retry_delay": 0.2}}
        self.plan = {"task": [{"id": "a", "title": "Write a.txt"}]}
        self.rules = {"test": [{"task": "a", "run": "sh accept.sh"}], "owner": {"delay": 0.01}}
        self.script = {
            "build_time": 0.01,
            "review_time": 0.01,
            "rejects": {"BAD": "It is bad."},
            "step": [{"task": "a", "files": {"a.txt": "right\n"}}],
        }

    def write(self):
        documents = {"repository/harness": self.policy, "plan": self.plan, "suite": self.rules, "script": self.script}
        files = {f"{name}.toml": tomlkit.dumps(each) for name, each in documents.items() if each}
        self.project.edit(files | {"hidden/accept.sh": "grep -qx right a.txt # CANARY\n"}, self.path)
        return self.path

    def words(self, first, second, pairs=1):
        return ["trial", "run", self.write(), "--arms", first, "--arms", second, "--pairs", pairs, "--out", self.out]

    def run(self, first, second, *options, pairs=1):
        return self.project.ok(*self.words(first, second, pairs), *options, "--json").json


def measured(report, name):
    """For each arm, in its first run."""
    return [next(run for run in report["runs"] if run["arm"] == arm)["measures"][name] for arm in report["arms"]]
