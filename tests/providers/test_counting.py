"""The estimate against o200k, and exact counters."""

import base64
import json
import random
import string
import struct
import uuid

import pytest
from support.dialects import ANTHROPIC, CHAT
from support.histories import Script

from ctxfold import Compactor, InvalidInput, count_tokens


def drawn(alphabet, size, gap=" "):
    return lambda rng: gap.join("".join(rng.choices(alphabet, k=size)) for _ in range(2000 // size))


def span(first, last):
    return [chr(code) for code in range(first, last + 1)]


SAMPLES = {
    "chinese": lambda rng: "我们昨晚发现订单服务在高峰期频繁超时，排查后确认是连接池耗尽。请先扩容，再补上监控告警。",
    "traditional": lambda rng: "我們昨晚發現訂單服務在尖峰時段頻繁逾時，排查後確認是連線池耗盡。請先擴充，再補上監控。",
    "classical": lambda rng: "北冥有鱼，其名为鲲。鲲之大，不知其几千里也；化而为鸟，其名为鹏。怒而飞，其翼若垂天之云。",
    "japanese": lambda rng: "昨夜、注文サービスが混雑時に何度もタイムアウトしました。接続プールの枯渇が原因です。",
    "korean": lambda rng: "어젯밤 주문 서비스가 혼잡한 시간에 자주 멈췄습니다. 연결 풀이 고갈된 것이 원인이었습니다.",
    "russian": lambda rng: "Прошлой ночью служба заказов часто не отвечала: закончились свободные соединения.",
    "rare han": drawn(span(0x4E00, 0x9FFF), 20),
    "han extension": drawn(span(0x20000, 0x2A6D0), 20),
    "rare hangul": drawn(span(0xAC00, 0xD7A3), 4),
    "emoji": drawn(span(0x1F300, 0x1F64F), 10),
    "spaced emoji": drawn([*span(0x1F900, 0x1F9FF), "👩‍👩‍👧", "🇯🇵", "❤️", "👍🏽"], 1),
    "json": lambda rng: json.dumps([{"id": n, "ok": n % 3 == 0, "v": [rng.random(), None]} for n in range(50)]),
    "escaped json": lambda rng: json.dumps({"text": "连接池耗尽" * 40, "inner": json.dumps({"a": ["b\n"] * 40})}),
    "digits": drawn(string.digits, 2000),
    "numbers": drawn(string.digits, 4, ","),
    "hashes": drawn("0123456789abcdef", 40, "\n"),
    "uuids": lambda rng: "\n".join(str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(60)),
    "lower ids": drawn(string.ascii_lowercase, 12),
    "mixed ids": drawn(string.ascii_letters + string.digits, 24, "\n"),
    "upper ids": drawn(string.ascii_uppercase + string.digits, 6, ", "),
    "base64": lambda rng: base64.b64encode(rng.randbytes(2000)).decode(),
}


def tokens(content, **settings):
    return count_tokens([{"role": "user", "content": content}], **settings) - 4 - count_tokens([], **settings)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_estimate_is_not_below_o200k(name, o200k):
    for seed in range(1, 4):
        text = SAMPLES[name](random.Random(seed))
        assert o200k(text) <= tokens(text) <= 2.2 * o200k(text)


def test_a_model_family_scales_the_estimate():
    request = {"messages": Script().user("Go.").work(5).messages}
    plain = count_tokens(request)
    assert count_tokens(request, model="gpt-5") == plain
    assert count_tokens({**request, "model": "claude-sonnet-4-5"}) == pytest.approx(1.4 * plain, abs=1)


def test_the_system_prompt_and_tools_count_wherever_they_are_given():
    body = ANTHROPIC.body([ANTHROPIC.user("Hi.")])
    apart = count_tokens(body["messages"], system=body["system"], tools=body["tools"])
    assert count_tokens(body) == apart > count_tokens(body["messages"]) + 20


def test_any_callable_counts_exactly():
    assert tokens("one two three", counter=str.split) == 3
    assert tokens("one two three", counter=len) == 13
    with pytest.raises(InvalidInput, match="must return a number"):
        tokens("text", counter=str.upper)


def test_a_tiktoken_encoding_counts_text_that_spells_a_special_token():
    tiktoken = pytest.importorskip("tiktoken")
    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding("bytes", pat_str=r"(?s).+", mergeable_ranks=ranks, special_tokens={"<|end|>": 256})
    assert tokens("a <|end|>\ud83d", counter=encoding) == 9 + 3


def test_a_hugging_face_tokenizer_counts_past_its_own_truncation(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    description = {
        "version": "1.0",
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "added_tokens": [],
        "model": {"type": "WordLevel", "vocab": {"?": 0, "word": 1}, "unk_token": "?"},
    }
    (file := tmp_path / "tokenizer.json").write_text(json.dumps(description))
    assert tokens("word " * 50, counter=f"hf:{file}") == 50
    assert tokens("word " * 50, counter=tokenizers.Tokenizer.from_file(str(file))) == 50


@pytest.mark.parametrize(
    "header",
    [
        b"GIF89a" + struct.pack("<HH", 1400, 700),
        b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x11\x08" + struct.pack(">HH", 700, 1400),
        b"RIFF\0\0\0\0WEBPVP8X" + bytes(8) + (1399).to_bytes(3, "little") + (699).to_bytes(3, "little"),
        b"RIFF\0\0\0\0WEBPVP8 " + bytes(10) + struct.pack("<HH", 1400, 700),
        b"RIFF\0\0\0\0WEBPVP8L" + bytes(5) + struct.pack("<I", 1399 | 699 << 14),
    ],
)
def test_image_sizes_are_read_from_their_headers(header):
    assert tokens([ANTHROPIC.image(base64.b64encode(header + bytes(30)).decode())]) == 50 * 25


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
@pytest.mark.parametrize("kind", ["png", "jpeg", "x-bmp", "x-icon"])  # With these the data starts at each offset.
def test_a_large_image_in_a_data_url_costs_by_its_size(kind, encode):
    data = b"\xff\xd8\xff\xc0" + struct.pack(">HBHH", 17, 8, 1400, 1960) + bytes(400_000)
    url = f"data:image/{kind};base64,{encode(data).decode()}"
    assert tokens([{"type": "image_url", "image_url": {"url": url}}]) == 50 * 70


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n", b"\xff\xd8\xff\xe0\0\0", b"GIF89a" + bytes(9), b'<svg width="1" height="1"></svg>']
)
def test_an_image_of_unknown_size_costs_as_much_as_one_that_is_held_elsewhere(data):
    assert tokens([ANTHROPIC.image(base64.b64encode(data).decode())]) == 1600


def test_a_document_costs_by_its_pages_and_is_cleared_like_a_result():
    data = base64.b64encode(b"%PDF-1.4 /Type /Pages" + b" /Type /Page " * 3).decode()
    document = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}
    assert tokens([document]) == tokens([{"type": "file", "file": {"file_data": data}}]) == 3 * 2300
    messages = [{"role": "user", "content": [document]}, *Script(ANTHROPIC).work(4).messages]
    compactor = Compactor(budget=8000)
    view = compactor.prepare(messages)
    assert "document: 6,900 tokens removed" in view.messages[0]["content"][0]["text"]
    assert compactor.restore(view.messages) == messages


@pytest.mark.parametrize(
    ("settings", "body", "budget"),
    [
        ({"window": "200k"}, {}, 180_000),
        ({"window": 8000}, {}, 6000),
        ({"window": 200_000}, {"max_tokens": 32_000}, 168_000),
        ({"window": 200_000, "reserve": 1000}, {"max_tokens": 32_000}, 199_000),
        ({"model": "gpt-5"}, {}, 272_000),
        ({}, {"model": "openai/gpt-4o"}, 108_000),
        ({"model": "my-own", "budget": 900}, {}, 900),
    ],
)
def test_the_budget(settings, body, budget):
    assert Compactor(**settings).prepare({"messages": [CHAT.user("Hi.")], **body}).report.budget == budget


def test_tools_that_change_between_requests_are_counted_anew():
    def described(doc):
        def lookup(order: int):
            raise NotImplementedError

        lookup.__doc__ = doc
        return lookup

    compactor, messages = Compactor(budget=50_000), Script().user("Where is order 17?").messages
    tool = {"name": "lookup", "description": "Finds an order."}

    def counted(tools):
        tokens = compactor.prepare(messages, tools=tools).report.tokens_after
        assert tokens == Compactor(budget=50_000).prepare(messages, tools=tools).report.tokens_after
        return tokens

    before = counted([tool])
    tool["description"] *= 50
    assert counted([tool]) > before + 100
    assert counted([described("Finds an order." * 50)]) > counted([described("Finds an order.")]) + 100
