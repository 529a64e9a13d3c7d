"""The task's page shows a builder's transcript and changes while it works."""

from playwright.sync_api import expect

from tests.cli.web.test_pages import faults_on
from tests.support.dashboard import HOSTILE, Dashboard
from tests.support.project import write

SECRET = "k3y-0123456789abcdef"


def test_the_transcript_and_the_diff_so_far_are_live_on_a_desktop_and_a_phone(project, page):
    project.commit({"old.txt": "going\n", "sub/gone.txt": "x\n"})
    project.edit({".env": f"API_KEY={SECRET}\n"})
    project.configure(workspace={"copy": [".env"]})
    first, second = project.pause(), project.pause()
    early = f"{write('new [1].txt', HOSTILE + 'w' * 300)}seq 200; cat new*.txt\n"
    late = "rm -r old.txt sub; ln -s . sub; cat .env | tee -a README.md\n"
    project.add("api", builds=f"{early}{first.script}{late}{second.script}echo hi > README.md")
    dashboard = Dashboard(project)
    run = project.start_run()
    first.reached()
    page.goto(dashboard.url)
    assert faults_on(page, dashboard, ["/tasks/api"], [(360, "dark"), (1280, "light")]) == []
    live, transcript = page.locator("#live"), page.get_by_role("group", name="Transcript")

    expect(transcript).to_contain_text("<script>alert(2)")
    expect(live.locator(".diff .added")).to_contain_text("<script>alert(2)")
    assert live.locator("script, img").count() == 0

    page.set_viewport_size({"width": 360, "height": 740})
    transcript.scroll_into_view_if_needed()
    first.release()

    expect(transcript.get_by_text("API_KEY=[redacted API_KEY]")).to_be_in_viewport()
    expect(live.locator("summary code")).to_have_text(["README.md", "new [1].txt", "sub", "old.txt", "sub/gone.txt"])
    expect(live.locator(".diff").first).to_contain_text("+API_KEY=[redacted API_KEY]")
    assert SECRET not in page.content() + dashboard.get("/api/v1/tasks/api").text
    second.release()
    assert run.finish().code == 0
    expect(page.locator("#top")).to_contain_text("landed")
    expect(live).to_have_count(0)
    page.get_by_text("The end of its transcript").click()
    expect(transcript).to_contain_text("candidate")
