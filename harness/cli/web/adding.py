"""Defines the request that adds a task on the dashboard. No field holds a command, or a path to read."""

from base64 import b64decode
from typing import Annotated

from pydantic import BeforeValidator, Field

from harness.model.base.fields import Strings, Text, Written
from harness.model.config.plan import MOST_ATTACHMENTS
from harness.project.project import Project
from harness.tasks.plans import attaching
from harness.tasks.plans.loading import Loaded, add_task

LARGEST_REQUEST = MOST_ATTACHMENTS * attaching.LARGEST * 4 // 3 + 2**20


def _decode(text: object) -> object:
    """Decode Base64 strictly, since pydantic's own type drops what it cannot read."""
    return b64decode(text, validate=True) if isinstance(text, str) else text


class Upload(Written):
    name: Text
    data: Annotated[bytes, BeforeValidator(_decode)] = Field(description="Its content, in Base64.")


class NewTask(Written):
    title: Text = Field(max_length=1000)
    brief: str = Field("", max_length=100_000)
    criteria: Strings = ()
    attach: tuple[Upload, ...] = Field((), max_length=MOST_ATTACHMENTS)


def add_new_task(project: Project, new: NewTask) -> Loaded:
    files = [attaching.attach_bytes(project, each.name, each.data).model_dump() for each in new.attach]
    return add_task(project, new.title, {"brief": new.brief, "criteria": new.criteria, "attach": files})
