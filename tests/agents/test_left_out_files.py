"""What is left out of a builder's work is told to the reviewer, the next builder, `show` and the receipt."""

import sys

from tests.support.project import write


def files(project):
    return set(project.git("ls-tree", "-r", "--name-only", "main").splitlines()) - {"README.md", "harness.toml"}


def writes(*paths):
    return "".join(map(write, paths))


def tellings(project, id):
    """What the last reviewer, the owner and the receipt's reader are each told."""
    return project.prompts(id, "review")[-1], project.ok("show", id).out, " ".join(project.receipt(id)["caveats"])


class TestToolOutput:
    def test_it_is_left_out_and_named(self, project):
        output = ("__pycache__/m.pyc", "web/node_modules/x/i.js", "env/pyvenv.cfg", "env/lib/m.py", ".coverage")
        output += ("cache/CACHEDIR.TAG", "cache/v/1", "rs/target/debug/app", "java/target/A.class")
        work = ("a.txt", "rs/Cargo.toml", "java/pom.xml", "docs/target/page.md", ".coveragerc", "pyvenv.cfg")
        project.add("a", builds=writes(*output, *work) + "ln -s web/node_modules node_modules", paths=["**"])

        project.run()

        assert files(project) == set(work)
        for told in tellings(project, "a"):
            names = ("__pycache__/", "web/node_modules/", "env/", ".coverage", "cache/", "rs/target/", "java/target/")
            assert all(name in told for name in names)

    def test_it_is_work_if_the_target_tracks_such_files_the_task_names_them_or_the_builder_staged_them(self, project):
        project.commit({"vendor/node_modules/old.js": "old", "src/code.py": "old"})
        project.add("tracked", builds=writes("vendor/node_modules/new.js", "src/CACHEDIR.TAG", "__pycache__/m.pyc"))
        project.add("pattern", builds=writes("a/__pycache__/m.pyc"), paths=["a/__pycache__/**"])
        project.add("delivered", builds=writes("b/.coverage", ".coverage"), deliverables=["b/.coverage"])
        brief = "Add c/env/pyvenv.cfg as a fixture. Run .venv/bin/pytest, and do not commit __pycache__."
        made = writes("c/env/pyvenv.cfg", ".venv/pyvenv.cfg", ".venv/bin/pytest", "__pycache__/m.pyc")
        project.add("cited", builds=made, brief=brief)
        project.add("staged", builds=writes("d/__pycache__/m.pyc", "d/__pycache__/n.pyc") + "git add d/*/m.pyc")

        project.run("--workers", "5")

        assert files(project) == {
            *("vendor/node_modules/old.js", "vendor/node_modules/new.js", "src/code.py", "src/CACHEDIR.TAG"),
            *("a/__pycache__/m.pyc", "b/.coverage", "c/env/pyvenv.cfg", "d/__pycache__/m.pyc"),
        }

    def test_a_mention_or_a_fixture_elsewhere_does_not_make_it_work(self, project):
        fixtures = ("tests/fixtures/node_modules/fake/index.js", "tests/data/venv/pyvenv.cfg")
        fixtures += ("tests/data/m.py", "tests/data/__pycache__/m.pyc")
        project.commit(dict.fromkeys(fixtures, "old"))
        brief = "Do not commit web/node_modules. Add web/.coverage to the list.\n at f (node_modules/x/router.js:95:5)"
        output = ("web/node_modules/x/i.js", "node_modules/x/router.js", ".venv/pyvenv.cfg", "__pycache__/m.pyc")
        output += ("web/.coverage", ".coverage.host.123.456", ".coverage.a.local.pid7.XbcdX")
        work = (".coverage.yml", "tests/fixtures/node_modules/fake/new.js")
        project.add("a", builds=writes(*output, *work), brief=brief)

        project.run()

        assert files(project) == {*fixtures, *work}

    def test_a_project_that_tracks_pycache_beside_its_modules_gets_a_new_one(self, project):
        project.commit({"old/m.py": "old", "old/__pycache__/m.cpython-312.pyc": "old"})
        project.add("a", builds=writes("new/m.py", "new/__pycache__/m.cpython-312.pyc"))

        project.run()

        assert "new/__pycache__/m.cpython-312.pyc" in files(project)

    def test_it_is_no_change_by_itself_and_is_left_out_of_a_claim_too(self, project):
        project.add("a")
        project.plan()
        claim = project.ok("claim", "a", "--as", "me", "--json").json
        project.edit({"__pycache__/m.pyc": "1"}, claim["worktree"])

        assert "__pycache__" in project.refused("submit.no-change", "submit", "a", "--claim", claim["claim"]).err
        project.edit({"a.txt": "x"}, claim["worktree"])
        assert "__pycache__" in project.ok("submit", "a", "--claim", claim["claim"]).err
        project.run()
        assert files(project) == {"a.txt"}


class TestIgnoredSource:
    def test_it_is_kept_told_and_handed_to_the_next_round(self, project):
        project.commit({".gitignore": "lib/\nbuild/\n*.log\nsecrets.yaml\nnode_modules/\n"})
        noise = writes("debug.log", "conf/secrets.yaml", "node_modules/x/i.js") + r"printf '\0' > build/a.o"
        first = writes("a.txt", "src/lib/util.py", "build/Dockerfile") + noise
        project.add("a", builds=[first, "git add -f src/lib/util.py"])

        project.run()

        assert "src/lib/util.py" in project.prompts("a")[1]
        assert files(project) == {".gitignore", "a.txt", "src/lib/util.py"}
        for told in tellings(project, "a"):
            assert "build/Dockerfile" in told and not any(name in told for name in ("debug.log", "secrets.yaml", "a.o"))
        assert "x" in project.kept("a", "build/Dockerfile") and not any(project.kept("a", "conf/secrets.yaml"))

    def test_the_builder_is_asked_once_at_no_cost_and_not_about_what_a_build_made(self, project):
        project.commit({".gitignore": "lib/\ndist/\n"})
        project.configure(limits={"repairs": 0})
        project.add("meant", builds=writes("a.txt", "lib/scratch.py"))
        project.add("built", builds=writes("src/app.ts", "lib/app.js", "dist/bundle.js"))

        project.run()

        assert (len(project.calls("meant")), len(project.calls("built"))) == (2, 1)
        assert all("lib/scratch.py" in told for told in tellings(project, "meant"))

    def test_any_file_that_may_be_work_is_kept_or_at_least_named(self, project):
        project.commit({".gitignore": "*.sql\nMakefile\n*.json\n*.html\nlib/\n.env*\n.npmrc\n"})
        kept = ("db/schema.sql", "tools/Makefile", "tsconfig.json", "t/page.html", "t/reset-password.html")
        private = (".env.production", "credentials.json")
        binary = r"printf 'PNG\0' > lib/logo.png; head -c 1100000 /dev/zero > lib/film.mp4"
        project.add("a", builds=writes("a.txt", "lib/notes.txt", ".npmrc", *kept, *private) + binary)

        project.run()

        assert all(any(project.kept("a", path)) for path in (*kept, "lib/logo.png"))
        assert not any(any(project.kept("a", path)) for path in (*private, ".npmrc"))
        for told in tellings(project, "a"):
            assert all(path in told for path in (*kept, "lib/logo.png", "lib/film.mp4", ".npmrc"))
            assert not any(path in told for path in private)

    def test_the_builder_is_asked_whatever_is_beside_its_source_but_not_after_an_ordinary_build(self, project):
        project.commit({".gitignore": "lib/\nbuild/\nsite/\n*.o\n", "src/utils.ts": "old", "pkg/m.py": "old"})
        project.add("image", builds=writes("a.txt", "lib/new.py") + r"printf 'PNG\0' > lib/logo.png")
        project.add("many", builds=writes("b.txt", *(f"lib/m{n}.py" for n in range(21))))
        project.add("namesake", builds=writes("c.txt", "src/lib/utils.ts"))
        made = ("lib/utils.js", "lib/utils.d.ts", "build/config.h", "build/a.o", "build/lib/pkg/m.py", "src/b.o")
        project.add("built", builds=writes("d.txt", *made, *(f"site/{n}.js" for n in range(21))))

        project.run("--workers", "2")

        assert [len(project.calls(id)) for id in ("image", "many", "namesake", "built")] == [2, 2, 2, 1]

    def test_it_is_kept_when_it_is_all_that_was_built_and_lands_if_the_task_is_to_deliver_it(self, project):
        project.commit({".gitignore": "lib/\n"})
        project.configure(workspace={"setup": "mkdir -p lib; echo made > lib/made.py"})
        project.add("only", builds=[write("lib/util.py"), "cp lib/util.py util.py"])
        project.add("owed", builds=write("lib/owed.py"), deliverables=["lib/owed.py"])

        project.run()

        assert "lib/util.py" in project.prompts("only")[1] and "made.py" not in project.prompts("only")[1]
        assert files(project) == {".gitignore", "util.py", "lib/owed.py"}


def test_the_empty_read_only_files_of_a_killed_sandbox_do_not_land(project):
    left = ".bashrc .gitmodules .mcp.json .claude/settings.json"
    project.add("a", builds=f"mkdir .claude pkg; touch {left} pkg/__init__.py .gitkeep; chmod 444 {left} pkg/*")

    project.run()

    assert files(project) == {"pkg/__init__.py", ".gitkeep"}
    assert all(".mcp.json" in told for told in tellings(project, "a"))


def test_a_file_that_git_refuses_is_named(project):
    deep = "import os\nfor _ in range(25): os.mkdir('d' * 200); os.chdir('d' * 200)\nopen('deep.txt', 'w').close()"
    project.add("a", builds=writes("a.txt", "git~1", ".GIT/x", "fixture/.git/config") + f'{sys.executable} -c "{deep}"')
    project.add("b", after=["a"])

    project.run("--workers", "1")

    assert files(project) == {"a.txt", "b.txt"}
    for told in tellings(project, "a"):
        assert all(name in told for name in ("git~1", ".GIT/x", "fixture/.git", "d" * 200))


def test_a_rename_that_changes_only_case_lands_where_git_ignores_case(project):
    project.commit({"util.py": "util", "Lib/a.py": "a", ".gitignore": "*.LOG\n"})
    project.git("branch", "other")
    project.git("switch", "-q", "other")
    project.git("config", "core.ignoreCase", "true")
    project.add("a", builds="mv util.py Util.py; mv Lib lib; touch run.log\n" + writes("lib/b.py"))
    project.add("b", after=["a"], builds="ls | tr '\\n' ' ' > b.txt")

    project.run("--workers", "1")

    assert files(project) == {".gitignore", "Util.py", "lib/a.py", "lib/b.py", "b.txt"}
    assert project.receipt("a")["caveats"] == [] and "util.py" not in project.on_target("b.txt")
