from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.agents.attempts import package
from harness.memory import facts
from harness.memory.callers import OWNER
from harness.model.memory.facts import NewFact
from harness.model.memory.selection import Offer, estimate_tokens, select
from harness.model.records.brief import Assignment, Brief, Document
from harness.project.project import Project

sizes = st.integers(0, 400)
offers = st.lists(st.tuples(sizes, st.booleans(), st.sampled_from([None, None, "sealed"])), max_size=25)


@given(offers, st.integers(0, 3000), st.integers(0, 1500), sizes)
def test_the_budget_holds_and_every_item_is_in_or_out_with_a_reason(drawn, budget, room, heading):
    offered = [Offer("fact", str(n), size, "why", need, bar) for n, (size, need, bar) in enumerate(drawn)]

    manifest = select(offered, budget, room, heading)

    included = [item for item in manifest.items if item.included]
    optional = [item.tokens for item in included if not item.required]
    assert sum(item.tokens for item in included) + (heading if optional else 0) <= budget
    assert sum(optional) <= room
    assert [item.id for item in manifest.items] == [offer.id for offer in offered]
    for offer, item in zip(offered, manifest.items, strict=True):
        assert item.reason and (item.reason == "why") == item.included
        assert item.included == (manifest.fits and not offer.barred) or not offer.required
        assert not (item.included and offer.barred)
    assert manifest.fits or not included


def test_a_real_prompt_never_exceeds_its_budget_and_accounts_for_every_fact(project, monkeypatch):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    opened = Project.at(project.path)
    base = opened.base()
    for number, text in enumerate(["plain", "注文" * 200, "# a\n\n" * 100, "`" * 300, "\U0001f600 x" * 90] * 4):
        facts.remember(
            opened, OWNER, dict(NewFact(text=f"{text} {number}", type="finding" if number % 7 else "decision"))
        )

    @settings(max_examples=60, deadline=None)
    @given(st.integers(1, 5000), st.text(max_size=300), st.sampled_from(["build", "plan"]))
    def holds(budget, text, role):
        task = Assignment(id="t", title=text, brief=text, criteria=(text,), paths=(), owner_notes=(text,))
        documents = (Document(path="A.md", text=text),)
        brief = Brief(role=role, round=1, base=base.commit, tasks=(task,), contracts=(), context=documents, checks=())

        compiled = package.compile_package(opened, base, brief, Path("/materials"), budget=budget)

        assert estimate_tokens(compiled.prompt) <= compiled.manifest.tokens <= budget
        items = [item for item in compiled.manifest.items if item.kind in ("fact", "decision")]
        assert len(items) + compiled.manifest.other_facts == 20
        assert all((item.id in compiled.prompt) == item.included and item.reason for item in items)

    holds()
