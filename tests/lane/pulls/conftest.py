import pytest

from tests.support.gitea import GiteaSite, gitea_server
from tests.support.github import GitHubSite

ON_GITEA = pytest.param("gitea", marks=pytest.mark.xdist_group("gitea"))


class Team:
    """A project whose lane ends in pull requests on a site, and the other people there."""

    def __init__(self, project, site):
        self.project, self.site = project, site

    def start(self, checks=(), up_to_date=False, policy=None, **forge):
        project, site = self.project, self.site
        project.env |= {"HARNESS_FORGE_TOKEN": site.token}
        project.configure(land="pull-request", forge=site.rules | {"poll": "300ms"} | forge, **(policy or {}))
        project.git("remote", "add", "origin", site.remote())
        project.git("push", "-q", "origin", "main")
        site.protect(list(checks), up_to_date)
        return project, site

    def clone(self, name, branch="main"):
        folder = self.project.root / f"{name}-{len(list(self.project.root.iterdir()))}"
        who = ["-c", f"user.name={name}", "-c", f"user.email={name}@example.com"]
        self.project.git("clone", "-q", *who, "-b", branch, self.site.remote(name), folder)
        return folder

    def push(self, name, branch, files, message="By hand"):
        project, folder = self.project, self.clone(name, branch)
        project.edit(files, folder)
        project.git("add", "--all", cwd=folder)
        project.git("commit", "-qm", message, cwd=folder)
        as_whom = [f"--receive-pack=PUSHER={name} git-receive-pack"] if isinstance(self.site, GitHubSite) else []
        project.git("push", "-q", *as_whom, cwd=folder)
        return project.git("rev-parse", "HEAD", cwd=folder)

    def head(self, task):
        """What its branch holds, which a forge's API may be slow to show."""
        return self.project.git("rev-parse", f"origin/{self.branch(task)}")

    def branch(self, task):
        return [e["pull"]["branch"] for e in self.project.events("pull.recorded") if task in e["tasks"]][-1]

    def verifies(self, *arguments):
        """In a fresh clone, with a fresh home."""
        env = {"HARNESS_HOME": str(self.project.root / "other-home")}
        return self.project.harness("verify", *arguments, "--json", cwd=self.clone("stranger"), env=env).json


@pytest.fixture(scope="session")
def gitea():
    with gitea_server() as server:
        yield server


@pytest.fixture
def on_github(project):
    site = GitHubSite(project)
    yield Team(project, site)
    project.close()
    site.close()


@pytest.fixture(params=[ON_GITEA, "github"])
def team(request, project):
    if request.param == "github":
        return request.getfixturevalue("on_github")
    return Team(project, GiteaSite(*request.getfixturevalue("gitea")))
