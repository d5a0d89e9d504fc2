"""What a wrapped client and the adapters do when ctxfold or its store fails, and what they tell the caller."""

import asyncio

import openai
import pytest
from support import frameworks
from support.dialects import CHAT, text_of
from support.frameworks import runner  # noqa: F401
from support.histories import Script
from support.own_store import SqliteStore
from support.provider import too_long
from support.upstream import Reply, Upstream

from ctxfold import Compactor, InvalidInput, StoreError
from ctxfold.integrations.sdk import wrap

pytestmark = pytest.mark.usefixtures("bare_environment")
HISTORY = Script().user("Never restart the workers.").work(15).messages
both = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


class Flaky:
    """A store whose methods in `down` fail."""

    def __init__(self, store, *down):
        self.store, self.down = store, down

    def __getattr__(self, name):
        def method(*arguments):
            if name in self.down:
                raise ConnectionError("the database is down")
            return getattr(self.store, name)(*arguments)

        return method


@pytest.fixture
def store(tmp_path):
    return Flaky(SqliteStore(tmp_path / "store.db"))


@pytest.fixture(scope="module")
def server():
    with Upstream(None) as upstream:
        yield upstream


@pytest.fixture
def upstream(server):
    server.script, server.requests = (lambda request: Reply("Done.")), []
    return server


def ask(upstream, compactor, is_async=False, **options):
    """The reports of one request, which must get its answer."""
    kind, http = (openai.OpenAI, openai.DefaultHttpxClient)
    if is_async:
        kind, http = (openai.AsyncOpenAI, openai.DefaultAsyncHttpxClient)
    client, reports = (
        kind(base_url=upstream.url + "/v1", api_key="dummy", max_retries=0, http_client=http(verify=False)),
        [],
    )
    create = wrap(client, compactor, on_report=reports.append, **options).chat.completions.create

    async def asked():
        async with client:
            return await create(model="m", messages=HISTORY)

    if is_async:
        reply = asyncio.run(asked())
    else:
        with client:
            reply = create(model="m", messages=HISTORY)
    assert reply.choices[0].message.content == "Done."
    return reports


@both
@pytest.mark.parametrize("down", [["add"], ["add", "get", "keys"]], ids=["writes", "all"])
def test_no_view_is_sent_until_its_originals_are_stored(upstream, store, caplog, down, is_async):
    compactor, store.down = Compactor(budget=2000, store=store), down
    for _ in range(2):  # What the first request left in memory must not be taken for stored.
        [report] = ask(upstream, compactor, is_async)
        assert upstream.requests[-1].messages == HISTORY and report.forwarded == "store"
    assert "the database is down" in caplog.text and "sent as it came" in str(report)
    with pytest.raises(StoreError):
        compactor.prepare(HISTORY)

    store.down = ()
    [report] = ask(upstream, compactor, is_async)
    view = upstream.requests[-1].messages
    assert report.compacted and not report.forwarded and view != HISTORY
    assert Compactor(store=store).restore(view) == HISTORY


def test_a_fault_of_ctxfolds_is_logged_by_its_kind_alone(upstream, monkeypatch, caplog):
    monkeypatch.setattr("ctxfold._service.preparation.plan", lambda *_: {}["a secret"])
    [report] = ask(upstream, Compactor(budget=2000))
    assert upstream.requests[-1].messages == HISTORY and report.forwarded == "fault"
    assert "KeyError" in caplog.text and "secret" not in caplog.text + str(report)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"counter": lambda text: "many"}, InvalidInput),
        ({"counter": lambda text: 1 // 0}, ZeroDivisionError),
        ({"pin": lambda message: message["absent"]}, KeyError),
        ({"redact": lambda text: text.absent}, AttributeError),
        ({"on_event": lambda: None}, TypeError),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_the_callers_own_mistake_is_raised(upstream, settings, error):
    with pytest.raises(error):
        ask(upstream, Compactor(budget=2000, **settings))
    assert not upstream.requests


def test_an_outage_after_sending_leaves_the_reply_or_the_refusal_as_it_came(upstream, store):
    def going_down(answer):
        def script(request):
            store.down = ("add", "get", "keys")
            return answer

        store.down, upstream.script = (), script

    going_down(Reply("Done."))
    ask(upstream, Compactor(budget=9000, store=store, across_conversations=True), scope="ann")
    going_down(too_long("openai-chat", 9000, 3000))
    with pytest.raises(openai.BadRequestError):
        ask(upstream, Compactor(budget=9000, store=store))
    assert len(upstream.requests) == 2


def test_a_retry_has_a_report_of_its_own(upstream):
    upstream.script = lambda request: Reply("Done.") if upstream.requests[1:] else too_long("openai-chat", 7000, 3000)
    first, second = ask(upstream, Compactor(budget=20_000))
    assert not first.compacted and second.tokens_after < 3000 < first.tokens_after


ADAPTERS = {
    "langchain": "CtxfoldMiddleware",
    "pydantic_ai": "CtxfoldCapability",
    "openai_agents": "CtxfoldFilter",
    "litellm": "CtxfoldCallback",
}


class Checker:
    """A model that checks a few jobs, and answers."""

    jobs, word = 12, "marmalade"

    def __init__(self):
        self.requests = []

    def __call__(self, messages, tools):
        CHAT.check(messages)
        self.requests.append(messages)
        if (step := len(self.requests)) <= self.jobs:
            return None, (f"call{step}", "check_job", {"job": step}), 0
        return "Done.", None, 0


@pytest.mark.xdist_group("frameworks")
@pytest.mark.parametrize("name", ADAPTERS)
@pytest.mark.parametrize("down", [(), ("add", "get", "keys")], ids=["up", "down"])
def test_an_adapter_reports_each_request_and_outlasts_its_store(name, store, down, runner):  # noqa: F811
    module = pytest.importorskip(f"ctxfold.integrations.{name}", exc_type=ImportError)
    compactor, store.down, reports, mind = Compactor(budget=2500, store=store), down, [], Checker()
    shared = {"adapter": getattr(module, ADAPTERS[name])(compactor, on_report=reports.append)}
    _, arun = getattr(frameworks, name)(compactor, mind, "ticket", shared)
    assert runner.run(arun())[0] == "Done." and len(reports) == len(mind.requests) == 13
    assert {report.forwarded for report in reports} == {"store" if down else None}
    assert ("[ctxfold" in text_of(mind.requests[-1])) == any(report.compacted for report in reports) == (not down)
