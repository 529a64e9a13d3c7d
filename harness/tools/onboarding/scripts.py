"""Follows a command through a project's package scripts, makefile and script files, to see all that it would do."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from harness.model.gate.makefiles import read_makefile
from harness.tools.onboarding.detect import Read

_ONE = r"[^\n;&|]*"
"""The rest of one command."""
_PUBLISHES = re.compile(
    r"(?i)(?<![\w.-])(?:(?<!--no-)(?:publish|deploy|upload)(?![\w./-]| +never)|--(?:publish(?![ =]never)|deploy|push)\b"
    r"|semantic-release|release-it|goreleaser(?! +(?:check|build))|gh-pages|gh-deploy|gh release|ghp-import"
    rf"|(?:git|docker|podman|gem|helm|nuget|prisma|drizzle-kit|supabase)\b{_ONE} push\b|(?:npm|yarn|pnpm|lerna) version"
    rf"|(?:kubectl|terraform|tofu)\b{_ONE} apply|helm (?:upgrade|install)|pulumi up|aws (?:s3|lambda|cloudfront)|gsutil"
    rf"|(?:vercel|surge|scp|ssh|ansible-playbook|chromatic)(?![\w./-]| +build)|rsync\b{_ONE} \S+:|sentry-cli"
    rf"|curl\b{_ONE} (?:-X ?(?:POST|PUT)|-T|--upload-file)\b)"
)
_IS_CHECKING = rf"{_ONE} (?:--check\S*|--diff|--dry-run|--list-different|--verify-no-changes|check|-c|-d)(?!\S)"
_REWRITES = re.compile(
    r"(?<![\w./-])(?:--(?:fix(?:-only)?|write|apply(?:-unsafe)?|in-place|auto-?correct\S*)(?![\w-]|[= ]false)"
    rf"|(?:prettier|gofmt|gofumpt|goimports|shfmt)\b{_ONE} -[ls]?w\b|(?:sed|clang-format|yapf|autopep8)\b{_ONE} -i\b"
    rf"|(?:black|isort|ruff format|cargo fmt|rustfmt|go fmt|dprint fmt|deno fmt|mix format|terraform fmt|go mod tidy)"
    rf"(?![\w./=<>-])(?!{_IS_CHECKING})|rubocop\b{_ONE} -[aA]\b|git (?:add|commit|tag)\b)"
)
_WATCHES = re.compile(
    rf"(?<![\w./-])(?:--watch(?:All)?(?![\w-]|[= ]false)|(?:tsc|rollup|webpack|babel|sass)\b{_ONE} -c?w\b"
    r"|(?:nodemon|watchexec|chokidar|onchange|sphinx-autobuild|webpack-dev-server|tsc-watch|cargo watch)(?![\w./-])"
    r"|(?:vite|vitest|next|nuxt|astro|webpack|ng|mkdocs) (?:dev|serve|watch)\b)"
)
_RUNS_SCRIPTS = re.compile(
    r"\b(npm|pnpm|yarn|bun|node --run|run-[sp]|npm-run-all2?|concurrently|turbo|nx|lerna)(?![\w./-])"
    r"""((?:"[^"\n]*"|[^\n;&|])*)"""
)
_IN_WORKSPACES = re.compile(
    r"^(?:turbo|nx|lerna)|\s(?:-[rwFC]|-ws|--(?:recursive|filter|prefix|cwd|dir)|-*workspaces?)\b"
)
_PROGRAM = re.compile(
    r"(?m)(?:(?:^|[;&|(])\s*[@-]?|\b(?:sh|bash|source|node|tsx|ts-node|zx|bun|python3?)(?: -\S+)* )(?=([\w./-]+))"
)
_MAKE_OPTION = re.compile(r"(?<!\S)(?:-[Cf]\s+\S+|-\S+|\d+(?!\S)|\w+=\S*)")
_SHELL_SUFFIXES = ("", ".sh", ".bash")
_PROGRAM_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".py")


class Scripts:
    """The scripts of one commit."""

    def __init__(self, files: Collection[str], read: Read) -> None:
        self._files, self._read = files, read

    @cached_property
    def packages(self) -> dict[str, dict[str, str]]:
        """The scripts of each package.json, by its folder."""
        found = {}
        for name in (each for each in self._files if posixpath.basename(each) == "package.json"):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                scripts = json.loads(self._read(name))["scripts"]
                found[posixpath.dirname(name)] = {key: str(value) for key, value in scripts.items()}
        return found

    def expand(self, command: str) -> list[str]:
        """Return the command, and then the text of each script, hook and rule that it may lead to."""
        reached = [("", command)]
        for folder, text in reached:  # It grows as more are met.
            found = (
                *self._find_in_packages(folder, text),
                *self._find_rules(folder, text),
                *self._find_files(folder, text),
            )
            reached += [each for each in dict.fromkeys(found) if each not in reached]
        return [text for _, text in reached]

    def explain_unfit(self, command: str, *, may_rewrite: bool = False) -> str | None:
        """Return why a command cannot be a check, such as "publishes or deploys (`npm publish`)", or None."""
        text = re.sub(r"(?m)(?:^|\s)#.*|\b(?:echo|printf) [^\n;&|]*", "", "\n".join(self.expand(command)))
        faults = {"publishes or deploys": _PUBLISHES, "never ends": _WATCHES}
        for fault, pattern in (faults | ({} if may_rewrite else {"rewrites files": _REWRITES})).items():
            if found := pattern.search(text):
                return f"{fault} (`{found[0].strip()}`)"
        return None

    def _find_in_packages(self, folder: str, text: str) -> Iterator[tuple[str, str]]:
        """Yield each package script that the text may run, with the hooks before and after it."""
        for found in _RUNS_SCRIPTS.finditer(text):
            words = [re.sub(r"^(?:npm|pnpm|yarn|bun):", "", each) for each in re.findall(r"[\w:*.-]+", found[2])]
            if not found[1].startswith(("run-", "npm-run-all", "concurrently")):  # Only these take patterns of names.
                words = [each for each in words if "*" not in each]
            is_elsewhere = _IN_WORKSPACES.search(found[0]) or re.search(r"\bcd ", text)
            for place in self.packages if is_elsewhere else {folder} & self.packages.keys():
                for name, script in self.packages[place].items():
                    if any(fnmatchcase(name, hook + word) for word in words for hook in ("", "pre", "post")):
                        yield place, script

    def _find_rules(self, folder: str, text: str) -> Iterator[tuple[str, str]]:
        """Yield the commands of each make target that the text runs, and a call of make for its prerequisites."""
        for words in re.findall(rf"(?<![\w./-])make(?![\w-])({_ONE})", text):
            inner = re.search(r"-C\s*(\S+)", words) or re.search(r"\bcd (\S+)", text)
            place = posixpath.normpath(posixpath.join(folder, inner[1])) if inner else folder
            makefile = read_makefile(self._read, place)
            for target in _MAKE_OPTION.sub("", words).split() or makefile.default_targets:
                for prerequisites, recipe in makefile.find_rules(target):
                    yield place, f"make {' '.join(prerequisites)}\n{recipe}" if prerequisites else recipe

    def _find_files(self, folder: str, text: str) -> Iterator[tuple[str, str]]:
        """Yield each script file that the text runs. Of a program that is no shell script, only what it would start."""
        for word in _PROGRAM.findall(text):
            if (path := posixpath.normpath(posixpath.join(folder, word))) not in self._files:
                continue
            if (suffix := posixpath.splitext(path)[1]) in _SHELL_SUFFIXES:
                yield folder, self._read(path).replace("\\\n", " ")
            elif suffix in _PROGRAM_SUFFIXES:
                calls = re.findall(
                    r"(?:\b(?:exec\w*|spawn\w*|run|system|\w*call|Popen)\(|\$`)([^)]*)", self._read(path)
                )
                yield folder, "\n".join(" ".join(re.sub(r"""["'`,\[\]]""", " ", call).split()) for call in calls)
