"""A small web app goes through a browser check and a design pin, beside five variants that are each broken once.

.venv/bin/python trials/notes_app.py [FOLDER]
"""

import json
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from rig import APPROVER, adopt, ask, use_home, verdict, write

NOTES = Path(__file__).with_name("notes")
# The file, what is replaced in it, by what, and the words that the check must answer with.
VARIANTS = {
    "unsaved": ("api.py", "STORE.write_text(json.dumps(notes))", "pass", 'see "A heron on the weir": it is not on'),
    "dead-link": ("site/index.html", "about.html", "abuot.html", 'the link "About" is dead: /abuot.html answered 404'),
    "overflow": ("site/style.css", "form {", "form { width: 420px;", "because of form (at 375px)"),
    "unlabelled": ("site/index.html", "<button>", '<input id="place"><button>', "axe label"),
    "off-the-pin": ("site/style.css", "background: #3d6b35", "background: #2b59c3", "#2b59c3 of button is off the pin"),
}


def main(folder: Path) -> int:
    for name in ("sound", *VARIANTS):
        shutil.copytree(NOTES / "app", folder / "work" / name)
    for name, (file, old, new, _) in VARIANTS.items():
        write(folder / "work" / name, {file: (NOTES / "app" / file).read_text().replace(old, new)})
    repository, check = folder / "repository", tomllib.loads((NOTES / "check.toml").read_text())
    policy = {
        "signers": [use_home(folder)],
        "workers": 2,
        "sandbox": {"readable": [str(folder / "work")]},
        "check": [],
        "roles": {"build": ["builder"], "review": ["approver"]},
        "agents": {"builder": {"command": f'cp -R {folder}/work/"$HARNESS_TASK"/. .'}, "approver": APPROVER},
        "limits": {"repairs": 0},
    }
    adopt(repository, policy)
    ask("design", "pin", NOTES / "design.toml", cwd=repository)
    for names in (VARIANTS, ["sound"]):  # The broken ones go first, so that no conflict is what stops them.
        tasks = [{"id": name, "title": f"Field notes, {name}", "check": [check]} for name in names]
        write(folder, {"plan.json": json.dumps({"task": tasks})})
        board = {task["id"]: task for task in ask("run", folder / "plan.json", cwd=repository)["tasks"]}
    for name, task in board.items():
        print(f"{name:12} {task['state']:7} {task['reason'].rpartition('reload: ')[2]}")
    print()
    [seen] = ask("receipt", "sound", cwd=repository)["predicate"]["checks"]
    kinds = [exhibit["kind"] for exhibit in seen["exhibits"]]
    results = {
        "the sound app lands, and its receipt names the pin, three screenshots and a trace": bool(seen["pin"])
        and kinds == ["screenshot"] * 3 + ["trace"]
    }
    for name, (*_, words) in VARIANTS.items():
        results[f"{name} is stopped, for its own fault"] = (
            board[name]["state"] == "parked" and words in board[name]["reason"]
        )
    return verdict(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="harness-notes-") as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()))
