"""Gives a project's owner the real tools of a language."""

import os
import shutil
from pathlib import Path

from tests.support.binaries import need, tool
from tests.support.registry import PASSWORD, USER

DEBIANS_JARS = Path("/usr/share/maven-repo")


def use(project, *programs):
    """Put this machine's own on the owner's PATH."""
    for program in programs:
        if not shutil.which(program, path=project.env["PATH"]):
            project.env["PATH"] += f"{os.pathsep}{Path(tool(program)).parent}"


def set_in_home(project, files):
    project.edit(files, project.env["HOME"])


def use_maven(project, registry):
    """Serve Debian's jars as Maven's mirror, and return what makes a project's build files for its dependencies."""
    use(project, "mvn", "javac")
    registry.mirrored, plugins = DEBIANS_JARS, ""
    for name in ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin"):
        jars = need(sorted(DEBIANS_JARS.glob(f"org/apache/maven/plugins/{name}/*/*.jar")), f"Debian's {name}")
        plugins += f"<plugin><artifactId>{name}</artifactId><version>{jars[-1].parent.name}</version></plugin>"
    server = f"<server><id>ours</id><username>{USER}</username><password>{PASSWORD}</password></server>"
    mirror = f"<mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{registry.url}</url></mirror>"
    settings = f"<settings><servers>{server}</servers><mirrors>{mirror}</mirrors></settings>"
    set_in_home(project, {".m2/settings.xml": settings})
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

    def build(names):
        needs = [("junit", "junit", "4.x"), *(("example", name, "[1.0,2)") for name in names)]
        form = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
        levels = "".join(f"<maven.compiler.{each}>11</maven.compiler.{each}>" for each in ("source", "target"))
        return {
            # Debian's Surefire waits ten seconds for a fork that has ended.
            "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId>"
            "<artifactId>shop</artifactId><version>1</version>"
            f"<properties>{levels}<forkCount>0</forkCount></properties>"
            f"<dependencies>{''.join(form.format(*each) for each in needs)}</dependencies>"
            f"<build><plugins>{plugins}</plugins></build></project>",
            ".mvn/jvm.config": f"-Duser.home={project.env['HOME']} {quick}",  # Java does not go by $HOME.
        }

    return build
