"""Defines the record of where in another tool's task list a task came from."""

from harness.model.base.fields import Model
from harness.model.base.ids import Digest, TaskId


class Origin(Model):
    """What a task list said of one task, when it was last loaded."""

    kind: str
    name: str
    """Of the list's spec."""
    file: str
    label: str
    title: str
    """With `label`, that of the item which the task was made of."""
    steps: tuple[tuple[str, str], ...]
    """The label and the text of each step that the task holds. It is empty if the item had none."""
    after: tuple[TaskId, ...] = ()
    digests: dict[str, Digest] = {}
    """Of each other field that the list gave. A field is loaded again only if this changes, so your edits last."""
