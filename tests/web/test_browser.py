"""Both pages in a real browser: at a desktop's width and at a phone's, by pointer and by keyboard."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.dialects import CHAT
from support.histories import Script, lines
from support.local import store_request
from support.paths import ROOT
from support.proxy import Proxy
from support.ui import Ui
from support.upstream import Call, Reply, Upstream

from ctxfold import Compactor, Config
from ctxfold._cli import main
from ctxfold._replay.figures import verdict
from ctxfold._service import Service

pytestmark = pytest.mark.xdist_group("browser")
EXAMPLE = ROOT / "examples" / "session.json"
MARKUP = "</pre></script><!--<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
TASK = f"检查队列 {MARKUP} $policy &amp; \ud83d \u202e\x00"
SHOWN_TASK = f"检查队列 {MARKUP} $policy &amp; \\ud83d \\u202e\\u0000"
FILE, FOLDER = "会话 <b>&amp;'#.json", "/srv/队列/<i>"
HUGE = f"{lines(450, 'huge')}\n优惠券是 ZEBRA-7 {MARKUP}\n{lines(450, 'more')}"
SCRIPT = Script().user(TASK).call(MARKUP, {"path": "数据/<b>.csv", MARKUP: "x" * 300}, HUGE).work(24).say("完成。")
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("TEST_BROWSER", "chromium"), "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no browser: install chromium, or set TEST_BROWSER to one")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def folder(browser, tmp_path_factory):
    """It has the same conversation as a replay's page and in a store, with its views, and the example's page."""
    folder = tmp_path_factory.mktemp("pages")
    (folder / FILE).write_text(json.dumps(CHAT.body(SCRIPT.messages)))
    (folder / "empty.toml").touch()
    for source, budget, name in ((folder / FILE, "4k", "page"), (EXAMPLE, "5k", "example")):
        flags = ["--config", folder / "empty.toml", "--budget", budget, "--html", folder / f"{name}.html"]
        assert main(list(map(str, ["replay", source, "--strategy", "default,recency,none", *flags]))) == 0
    service = Service(Config(budget=4000, store=folder / "store"))
    bodies = (CHAT.body(SCRIPT.messages[:length]) for length in SCRIPT.requests[:26])
    views = [store_request(service, body, folder=FOLDER, agent="<u>pi").messages for body in bodies]
    service.save_tally()
    (folder / "views.json").write_text(json.dumps(views))
    return folder


@pytest.fixture(scope="module")
def ui(folder):
    with Ui(folder / "store") as ui:
        yield ui


@pytest.fixture(params=["replay", "ui"])
def home(request, folder):
    if request.param == "ui":
        return request.getfixturevalue("ui").url
    return (folder / "page.html").as_uri()


@pytest.fixture
def visit(browser):
    """Open a page. It must load nothing from elsewhere, and the browser must have no complaint."""
    opened, complaints = [], []

    def visit(url, device=DESKTOP):
        page, base = browser.new_page(**device), url.partition("#")[0]
        page.set_default_timeout(15_000)
        page.on("request", lambda request: request.url.startswith(base) or complaints.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        opened.append(page)
        page.goto(url)
        page.wait_for_selector("h1")
        return page

    visit.complaints = complaints
    yield visit
    for page in opened:
        page.close()
    assert not complaints


def arrive(page, heading):
    """Wait for a view, and check what must hold of every one."""
    page.locator("h1", has_text=heading).wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.locator("main :is(script, img, b, i, u)").count() == 0 and page.title().endswith("· ctxfold")


def open_conversation(page):
    page.locator(".card h2 a, .conversation a").first.click()
    page.locator("h2", has_text="Changes").wait_for()


def tab_to(page, selector, key="Tab"):
    for _ in range(80):
        page.keyboard.press(key)
        if page.locator(selector).and_(page.locator(":focus")).count():
            assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
            return
    raise AssertionError(f"{key} never reaches {selector}")


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_from_the_home_to_a_clipped_original_and_a_search(visit, home, device):
    page = visit(home, device)
    arrive(page, "Replay" if home.startswith("file") else "Conversations")
    text = page.locator("main").inner_text()
    assert FILE in text if home.startswith("file") else FOLDER in text and "<u>pi" in text and "检查队列" in text
    red, green, blue = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)")
    assert (red + green + blue < 150) == (device is PHONE)

    open_conversation(page)
    arrive(page, "")
    page.wait_for_function(
        "() => document.querySelector('.plot svg').clientWidth == document.querySelector('.plot').clientWidth"
    )
    assert all(label.bounding_box()["height"] >= 12 for label in page.locator(".plot text").all())
    assert all(kind in page.locator(".readout").inner_text() for kind in ("System and tools", "Checkpoint", "Results"))

    page.locator(".changed-request", has_text="Clipped as it arrived").get_by_role("link").click()
    arrive(page, "Request 2 of 26")
    original, stand_in = page.locator(".sides .scroll").all()
    assert original.locator("pre").text_content() == HUGE and "huge 225:" not in stand_in.inner_text()
    assert "Layer guard" in (cause := page.locator(".change .facts").inner_text()) and "Reason: larger than" in cause
    assert SHOWN_TASK in page.locator(".message").first.inner_text()

    page.get_by_role("searchbox").fill("优惠券")
    page.get_by_role("button", name="Search").click()
    arrive(page, "Search for")
    page.locator(".hit a").first.click()
    arrive(page, "Original")
    assert page.locator("mark").text_content() == "优惠券"
    assert f"优惠券是 ZEBRA-7 {MARKUP}" in page.locator("pre").text_content()
    assert 0 <= page.locator("mark").bounding_box()["y"] < device["viewport"]["height"]


def test_by_keyboard_alone(visit, home):
    page = visit(home)
    tab_to(page, ".card h2 a, .conversation a")
    page.keyboard.press("Enter")
    page.locator("h2", has_text="Changes").wait_for()
    tab_to(page, "[role=slider]")
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    arrive(page, "Request 3 of")
    tab_to(page, "#next")
    for request in (4, 5):  # The focus stays on the link.
        page.keyboard.press("Enter")
        arrive(page, f"Request {request} of")
    tab_to(page, "#next-change")
    page.keyboard.press("Enter")
    page.locator(".change", has_text="Folded into a checkpoint").wait_for()
    tab_to(page, ".sides summary")
    page.keyboard.press("Enter")
    assert page.locator(".sides details[open] pre").text_content() == SHOWN_TASK


def test_a_request_is_as_the_model_saw_it_and_its_link_survives_a_reload(visit, home, folder):
    page = visit(home)
    open_conversation(page)
    page.locator(".changed-request a").last.click()
    arrive(page, "Request")
    page.locator("#previous").click()
    page.wait_for_function("() => !document.querySelector('.change')")
    heading = page.locator("h1").inner_text()
    page.reload()
    arrive(page, heading)
    page.get_by_label("Show everything in full").check()
    _, *messages = json.loads((folder / "views.json").read_text())[int(heading.split()[1]) - 1]
    expected = []
    for message in messages:
        expected += filter(
            None, [message["content"], *(call["function"]["arguments"] for call in message.get("tool_calls", ()))]
        )
    assert page.locator(".message pre").all_text_contents() == [text.replace(TASK, SHOWN_TASK) for text in expected]

    page.locator(".message").get_by_role("link", name="See the original").first.click()
    page.locator(".change[open] > summary:focus", has_text="Folded into a checkpoint").wait_for()


def test_the_chart_opens_a_request_by_mouse_and_only_chooses_one_by_touch(visit, folder):
    url = (folder / "page.html").as_uri() + "#conversation=1"
    page, first = visit(url), {"x": 46, "y": 100}
    page.locator(".plot").click(position=first)
    arrive(page, "Request 1 of")
    page = visit(url, PHONE)
    page.locator(".plot").tap(position=first)
    page.locator("#chosen", has_text="Request 1").tap()
    arrive(page, "Request 1 of")


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_comparison_and_its_misses_agree_with_the_json(visit, folder, run, device):
    found = json.loads(run("replay", EXAMPLE, "--budget", "5k", "--strategy", "default,recency,none", "--json")[1])
    page, recency = visit((folder / "example.html").as_uri(), device), found["strategies"]["recency"]
    arrive(page, "Replay of 41 requests")
    assert page.locator(".verdict").inner_text() == verdict(found)
    row, needed = page.locator("tr", has_text="Names missed"), recency["needed"]["names"]
    assert "no longer in view" in row.locator("th").inner_text()
    expected = f"{recency['name_miss']:.1%} {round(recency['name_miss'] * needed)} of {needed}"
    assert " ".join(row.locator("td").nth(1).locator(".value, .count").all_inner_texts()) == expected
    assert all(cell.bounding_box()["x"] + 60 < device["viewport"]["width"] for cell in page.locator("tbody td").all())

    page.get_by_role("link", name="recency").click()
    page.locator(".miss").first.wait_for()
    for button in page.locator(".gap button").all():
        button.click()
    misses = [miss for miss in found["misses"] if miss["strategy"] == "recency"]
    assert page.locator(".miss > :first-child").all_inner_texts() == [f"Request {miss['request']}" for miss in misses]
    at, miss = next((at, miss) for at, miss in enumerate(misses) if miss["kind"] == "line")
    page.locator(".miss").nth(at).get_by_role("link").last.click()
    arrive(page, f"Request {miss['removed_by']['request']} of")
    assert page.locator(".sides mark").inner_text() == miss["text"]


def test_markup_that_got_in_could_do_nothing(visit, home):
    from playwright.sync_api import Error

    page = visit(home)
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>in</b>'")
    page.evaluate("document.body.appendChild(document.createElement('script')).append('window.ran = 1')")
    assert page.evaluate("window.ran") is None
    page.close()
    visit.complaints.clear()


def test_single_requests_with_nothing_to_measure_and_addresses_that_lead_nowhere(visit, run):
    for name in ("one.json", "two.json"):
        Path(name).write_text(json.dumps(Script().user("Hello.").say("Hello.").messages))
    assert run("replay", "one.json", "two.json", "--budget", "100k", "--html", "page.html")[0] == 0
    url = Path("page.html").resolve().as_uri()
    page = visit(url)
    assert page.locator(".chart").count() == 2 and "no cases" in page.locator("tr", has_text="Names").inner_text()
    page.goto(f"{url}#conversation=2")
    page.get_by_text("Nothing has been changed").wait_for()
    for place, cause in (("3", "no such transcript"), ("1&request=2", "no request 2"), ("1&strategy=x", "named x")):
        page.goto(f"{url}#conversation={place}")
        page.get_by_text(cause).wait_for()


def test_it_follows_a_store_from_empty_and_says_when_the_server_has_gone(visit, tmp_path):
    service, script = Service(Config(budget=4000, store=tmp_path / "live")), Script().user("Watch.").work(20)

    def send(start, end):
        for length in script.requests[start:end]:
            store_request(service, CHAT.body(script.messages[:length]))
        service.save_tally()

    with Ui(tmp_path / "live") as ui:
        page = visit(ui.url)
        send(0, 2)
        open_conversation(page)
        page.locator("[role=slider]").focus()
        send(2, None)
        page.locator(".changed-request", has_text="over the").first.wait_for()
        page.locator(f"[role=slider][aria-valuenow='{len(script.requests)}']:focus").wait_for()

        Compactor(budget=4000, store=tmp_path / "live").prepare(SCRIPT.messages, conversation="工单 <b>&#7")
        page.get_by_role("link", name="Conversations").click()
        page.get_by_role("link", name="工单").click()
        arrive(page, "工单 <b>&#7")
        page.locator(".changed-request a").first.click()
        arrive(page, "After message")
        assert SHOWN_TASK in page.locator(".sides .scroll").first.inner_text() and not visit.complaints
    page.get_by_role("status").filter(has_text="does not answer").wait_for()
    page.close()
    visit.complaints.clear()


def top_of(locator):
    return round(locator.bounding_box()["y"])


def search_for(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")
    arrive(page, f"Search for “{words}”")


class LiveAgent:
    """Runs each command that its model asks for. Every result is large enough to be clipped."""

    def __init__(self, proxy):
        self.proxy, self.messages = proxy, [{"role": "user", "content": "Watch the queue."}]

    def work(self, steps):
        for _ in range(steps):
            reply = self.proxy.post("/v1/chat/completions", CHAT.body(self.messages)).body["choices"][0]["message"]
            result = lines(150, f"job{len(self.messages)}")
            self.messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": result}]


def test_while_an_agent_works_the_reader_keeps_their_place(visit, tmp_path):
    def model(request):
        return Reply(call=Call("bash", {"command": f"./status {request.number}"}))

    store = tmp_path / "live"
    with (
        Upstream(model) as upstream,
        Proxy(upstream.url, "--local", "--budget", "4k", "--store", store) as proxy,
        Ui(store) as ui,
    ):
        agent = LiveAgent(proxy)
        agent.work(34)
        page = visit(ui.url)
        open_conversation(page)
        page.locator(".gap button").click()
        rows = page.locator(".changed-request")
        row = rows.get_by_role("link", name="Request 20", exact=True)
        row.focus()
        top = top_of(row)

        def is_in_place(newest):
            rows.get_by_role("link", name=f"Request {newest}").wait_for()
            assert rows.count() == newest - 1 and top_of(row) == top and page.evaluate("scrollY") > 0
            return row.evaluate("row => row === document.activeElement")

        agent.work(1)
        assert is_in_place(35)

        page.keyboard.press("Enter")
        arrive(page, "Request 20 of 35")
        agent.work(1)
        arrive(page, "Request 20 of 36")
        page.go_back()
        assert is_in_place(36)
        page.locator("[role=slider][aria-valuemax='36']").wait_for()

        size = page.locator(".readout strong").inner_text().split()[2]
        proxy.stop()  # The figures of the last requests are now stored.
        page.get_by_role("link", name="Conversations").click()
        page.locator(".figure", has_text="Requests36").wait_for()
        assert page.locator(".figure", has_text="Tokens in view").text_content() == f"Tokens in view{size}"


def test_a_link_opens_at_the_top_and_back_returns_to_its_row(visit, folder):
    page = visit((folder / "example.html").as_uri(), {"viewport": {"width": 1280, "height": 400}})
    for link, heading in (
        (page.get_by_role("link", name="recency"), "session.json"),
        (page.locator(".miss > :first-child a").last, "Request"),
    ):
        page.locator(".gap button").evaluate_all("buttons => buttons.forEach((button) => button.click())")
        link.scroll_into_view_if_needed()
        top, rows = top_of(link), page.locator("li").count()
        assert page.evaluate("scrollY") > 0
        link.click()
        arrive(page, heading)
        assert page.evaluate("scrollY") == 0 and top_of(page.locator(":focus")) < 400
        page.go_back()
        link.and_(page.locator(":focus")).wait_for()
        assert (top_of(link), page.locator("li").count()) == (top, rows)
        page.go_forward()
        arrive(page, heading)


def test_text_in_a_call_is_found_shown_and_marked_as_it_reads(visit, run):
    content = f'{"filler " * 3000}print("队列已满") C:\\new{" filler" * 3000}'
    script = (
        Script().user("Write it.").call("write", {"content": content}, json.dumps({"said": "写入成功"})).say("Done.")
    )
    script.messages[1]["tool_calls"][0]["function"]["arguments"] = json.dumps({"content": content})
    Path("calls.json").write_text(json.dumps(script.messages))
    assert run("replay", "calls.json", "--budget", "100k", "--strategy", "none", "--html", "page.html")[0] == 0
    url = Path("page.html").resolve().as_uri()
    page = visit(url, {"viewport": {"width": 600, "height": 500}})
    for words in ('print("队列已满")', "C:\\new", "写入成功"):
        search_for(page, words)
        assert page.locator(".hit mark").all_inner_texts() == [words]
        page.locator(".hit a").click()
        arrive(page, "Original")
        assert page.locator("mark").all_inner_texts() == [words] and 0 <= top_of(page.locator("mark")) < 500
    page.goto(f"{url}#conversation=1&request=2")
    page.get_by_label("Show everything in full").check()
    assert content in page.locator(".calls pre").text_content()


def test_every_match_of_every_transcript_can_be_reached(visit, run):
    for name, count in (("a.json", 70), ("b.json", 2)):
        Path(name).write_text(json.dumps(Script().user("Look.").work(count, size=2).say("Done.").messages))
    flags = ("--budget", "100k", "--strategy", "none", "--html", "page.html")
    assert run("replay", "a.json", "b.json", *flags)[0] == 0
    page = visit(Path("page.html").resolve().as_uri())
    search_for(page, "queue holds")
    assert page.locator(".card", has_text="b.json").locator(".hit").count() == 4
    page.locator(".gap button").click()
    assert page.locator(".hit").count() == 144 and "144 matches" in page.locator(".facts").first.inner_text()


def test_a_search_of_a_store_tells_near_from_found_and_can_be_repeated(visit, tmp_path):
    compactor = Compactor(budget=3000, store=tmp_path / "live")
    compactor.prepare(Script().user("Look.").work(14).messages, conversation="first")
    with Ui(tmp_path / "live") as ui:
        page = visit(ui.url)
        search_for(page, "worker_zebra")
        assert page.locator(".facts").first.inner_text().startswith("No match")
        assert page.locator("h2").all_inner_texts() == ["Only near"]

        script = Script().user("Look.").call("bash", {}, f"worker_zebra is down\n{lines(20)}").work(14)
        compactor.prepare(script.messages, conversation="second")
        search_for(page, "worker_zebra")
        page.locator(".card", has_text="second1 match").get_by_text("is down").wait_for()

        search_for(page, "queue")
        page.get_by_text("50 matches among the best 50").wait_for()
        page.get_by_role("button", name="Look for more").click()
        page.get_by_text("200 matches among the best 200").wait_for()


def test_a_fold_can_be_read_whole_and_explains_its_counts(visit, folder):
    page = visit((folder / "example.html").as_uri() + "#conversation=1")
    page.locator(".changed-request", has_text="Folded").last.get_by_role("link").click()
    arrive(page, "Request")
    fold = page.locator(".change", has_text="Folded into a checkpoint")
    boxes, parts = fold.locator(".scroll"), fold.locator(".scroll details")
    is_cut = "boxes => boxes.map((box) => box.scrollHeight > box.clientHeight)"
    assert boxes.evaluate_all(is_cut)[1] and not fold.locator(".scroll details[open]").count()
    fold.get_by_role("button", name="Read it whole").click()
    fold.get_by_role("button", name=f"Open all {parts.count()} parts").click()
    assert boxes.evaluate_all(is_cut) == [False, False]
    assert parts.count() == fold.locator(".scroll details[open] pre").count() > 5
    note = fold.locator(".counts").inner_text()
    assert note.startswith(f"{parts.count()} parts left") and "includes those that had left earlier" in note
