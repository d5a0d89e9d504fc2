"""Recalling an image gives the image where a result can hold one, and never its base64 as text."""

import base64
import json
import re

import pytest
from support.dialects import ANTHROPIC, CHAT, png, text_of
from support.histories import Script, lines
from support.local import store_request
from support.paths import ROOT

from ctxfold import Compactor, Config, count_tokens
from ctxfold._compactor import service_of
from ctxfold._core.owner import Owner
from ctxfold._proxy.options import LOCAL_SCOPE
from ctxfold._service import Service

PICTURE, OTHER = png(640, 480, 3000), png(320, 200, 900)


def stubbed(script, **settings):
    compactor = Compactor(**{"budget": 9000, "layers": ["clear"]} | settings)
    view = compactor.compact(script.work(20).messages)
    assert PICTURE not in text_of(view.messages)
    return compactor, view, re.search(r"cleared ref=(\w+)", text_of(view.messages))[1]


def test_an_image_that_the_user_sent(dialect):
    if dialect.name == "ollama":
        pytest.skip("no stub can stand in Ollama's list of images")
    compactor, view, ref = stubbed(
        Script(dialect).user("What is this?", PICTURE).say("A fern.").user("Now check on all the jobs.")
    )
    text = compactor.run_tool(view, "recall", {"ref": ref})
    assert "[image 1: image/png, 3 kB" in text and PICTURE[:40] not in text and compactor.recall(ref) == text
    assert PICTURE in text_of(json.loads(compactor.recall(ref, max_tokens=0)))
    content = compactor.run_tool_with_images(view, "recall", {"ref": ref})
    if view.report.format == "openai-chat":
        assert content == text
    else:
        assert PICTURE in text_of(content) or content[1]["image"]["source"]["bytes"] == base64.b64decode(PICTURE)


def with_content(format, result, content):
    """Put it where the docs say."""
    match format:
        case "anthropic":
            result["content"][0]["content"] = content
        case "bedrock":
            result["content"][0]["toolResult"]["content"] = content
        case "gemini":
            next(iter(result["parts"][0].values())).update(content)
        case "ollama":
            result.update(content)
        case "openai-responses":
            result["output"] = content
        case _:
            result["content"] = content


def test_a_screenshot_comes_back_with_its_text_as_a_valid_result(dialect):
    script = Script(dialect).user("Look.").call("screenshot", {}, "Taken at noon.", image=PICTURE)
    if PICTURE not in text_of(script.messages):
        pytest.skip("a result of this dialect holds no image")
    compactor, view, ref = stubbed(script)
    assert compactor.recall(ref) == "Taken at noon."
    content = compactor.run_tool_with_images(view, "recall", {"ref": ref})
    assert "Taken at noon." in text_of(content)
    again = Script(dialect).user("Look.").call("recall", {}, "Taken at noon.").messages
    before = count_tokens(again)
    with_content(view.report.format, again[-1], content)
    dialect.check(again)
    assert 400 < count_tokens(again) - before < 500  # The price of 640 by 480 pixels, not of its base64.


def test_images_that_do_not_fit_can_be_asked_for_by_their_labels():
    script = Script(ANTHROPIC).user("Look.").call("screenshots", {}, lines(3), image=png(1000, 1000))
    script.messages[-1]["content"][0]["content"] += [ANTHROPIC.image(PICTURE), ANTHROPIC.image(OTHER)]
    compactor, view, ref = stubbed(script, store="store")

    def recalled(**arguments):
        return compactor.run_tool_with_images(view, "recall", {"ref": ref, **arguments})

    text, *images = recalled()
    assert len(images) == 1 and "Images given: the first 1" in text["text"]
    assert recalled(pattern="image 3:")[1:] == [ANTHROPIC.image(OTHER)]
    assert recalled(lines="1") == lines(1)


def test_media_in_a_tools_json_gets_a_label_and_the_rest_stays_exact():
    sound, digest = base64.b64encode(bytes(range(256)) * 4).decode(), "ab12" * 16
    blocks = [
        {"type": "image", "mimeType": "image/jpeg", "data": PICTURE},
        {"type": "audio", "mimeType": "audio/wav", "data": sound},
        {"type": "file", "data": digest},
    ]
    output = json.dumps(blocks, indent=2).replace("/", "\\/")
    compactor, view, ref = stubbed(Script(CHAT).user("Go.").call("fetch", {}, output))
    text = compactor.run_tool(view, "recall", {"ref": ref})
    data = ["[image 1: image/png, 3 kB, not shown as text]", "[audio: 1 kB, not shown as text]", digest]
    assert [block["data"] for block in json.loads(text)] == data and text.count("\n") == output.count("\n")
    assert PICTURE[:40] not in compactor.query(ref, "select * from result")
    assert compactor.recall(ref, max_tokens=0) == output


def test_the_images_of_folded_steps_come_with_the_lines_of_their_messages():
    script = Script(ANTHROPIC).user("What is this?", PICTURE).work(20)
    compactor = Compactor(budget=9000, layers=["fold"])
    compactor.compact(script.messages)
    view = compactor.compact(script.call("screenshot", {}, "Taken at noon.", image=OTHER).work(20).messages)
    ref = view.report.ref

    def recalled(**arguments):
        return compactor.run_tool_with_images(view, "recall", {"ref": ref, **arguments})

    assert recalled(pattern="message 1:")[1:] == [ANTHROPIC.image(PICTURE)]
    text, image = recalled(pattern="message 43:|at noon")
    numbered = compactor.recall(ref, pattern="at noon")
    assert image == ANTHROPIC.image(OTHER) and text["text"].endswith(f"not shown as text]\n{numbered}")
    assert recalled(pattern="at noon") == numbered


def test_a_record_of_images_of_version_1_is_read():
    case = json.loads((ROOT / "tests" / "fixtures" / "images-1.json").read_text())
    service, owner = service_of(Compactor()), Owner("", "fixture")
    service.store.put(owner, case["originals"], case["records"])
    text, images, _ = service.run_tool([owner], "recall", {"ref": "3ce54428381a"})
    assert text.startswith("Taken at noon.\n[image 1:") and images == [("image/png", png(size=30))]


def test_a_session_that_brings_a_shrunk_log_can_recall_its_images():
    script = Script(ANTHROPIC).user("Look.").call("screenshot", {}, "Taken at noon.", image=PICTURE)
    _, shrunk, ref = stubbed(script, store="store")
    service = Service(Config(budget=50_000, store="store"))
    store_request(service, ANTHROPIC.body(shrunk.messages))
    answer = service.run_tool(service.reached_by(LOCAL_SCOPE, "one"), "recall", {"ref": ref})
    assert "Taken at noon." in answer.text and [image.data for image in answer.images] == [PICTURE]
