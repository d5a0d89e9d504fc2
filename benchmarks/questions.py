"""After a long conversation, is the evidence for a question still in view?

    pip install . -r benchmarks/requirements.txt
    python benchmarks/questions.py EXAM... [--budget 32k] [--only A,B] [--embedder MODEL]

An exam is a chat's folder in BEAM (Tavakoli et al., arXiv 2510.27246; github.com/mohammadtavakoli78/BEAM), the JSON
file of LoCoMo (Maharana et al., ACL 2024; github.com/snap-research/locomo), or a JSON file such as

    {"log": "session.jsonl", "questions": [{"question": "Why ...?", "evidence": [["one wording", "another"], ...]}]}

where the log's path starts from the exam's folder, and each fact that the answer needs has a list of quotations.

The conversation is replayed. "Held" is the share of the facts that are in view when the next turn is only "Go on", and
"asked" when it is the question. Tokens are o200k's. ctxfold is not told that, and goes by its own estimate.
"""

import json
import re
import sqlite3
from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from chat import as_chat
from contenders import PEERS
from rs_bpe.bpe import openai

from ctxfold import Compactor, Config
from ctxfold._agents.readers import open_log
from ctxfold._core.data import Json
from ctxfold._replay import Prepare, Recording, Strategy, choose
from ctxfold._replay.needs import text_of
from ctxfold._replay.play import play

_NO_ANSWER = 5  # LoCoMo's category for questions that the conversation does not answer.
_BEAM_LABEL = "->->"  # What follows it in a message is its authors' bookkeeping.
_SHORTEST_SENTENCE = 5  # Words. Shorter ones recur by chance.
_KEPT_BY_RETRIEVAL = 6  # Messages.


class Question(NamedTuple):
    text: str
    facts: list[list[str]]


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("exams", metavar="EXAM", nargs="+", type=Path)
    parser.add_argument("--budget", default="32k")
    parser.add_argument("--only", metavar="A,B", default="ctxfold,recency")
    parser.add_argument("--embedder", metavar="MODEL", help="for ctxfold; it needs the embed extra")
    arguments = parser.parse_args()

    config = Config(budget=arguments.budget, counter=openai.o200k_base().count)
    reading = [_ctxfold("ctxfold", embedder=arguments.embedder), Strategy("retrieval", _retrieval)]
    others = [_ctxfold("no-recall", auto_recall=0), *choose(["recency"], config), *PEERS]
    known = {strategy.name: strategy for strategy in (*reading, *others)}
    exams = [exam for path in arguments.exams for exam in _exams(path, config)]
    print(f"{sum(len(questions) for _, questions in exams)} questions\n{'':24}   held  asked   bill")
    for name in arguments.only.split(","):
        held, asked, cost, uncompacted = [], [], 0.0, 0.0
        for recording, questions in exams:
            prepare = known[name].start(recording)
            run = play(recording, Strategy(name, lambda _, prepare=prepare: prepare))
            cost, uncompacted = cost + run.cost, uncompacted + run.uncompacted_cost
            shown = unasked = _shown(recording, prepare, "Go on.")
            for question in questions:
                if known[name] in reading:  # The others do not look at what a turn says.
                    shown = _shown(recording, prepare, question.text)
                held.append(_share(question, unasked))
                asked.append(_share(question, shown))
        print(f"{name:24}{mean(held):7.1%}{mean(asked):7.1%}{cost / uncompacted:7.2f}", flush=True)


def _ctxfold(name: str, **settings: object) -> Strategy:
    def start(recording: Recording) -> Prepare:
        compactor = Compactor(budget=recording.budget, **settings)
        return lambda request: compactor.prepare(request, **recording.options).request

    return Strategy(name, start)


def _retrieval(recording: Recording) -> Prepare:
    """For a chat: the last few messages, and as many of BM25's matches for the newest as fit. It ignores the cache."""
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE said USING fts5(text, tokenize=porter)")

    def size(messages: list[Json]) -> int:
        return sum(recording.count(message["content"]) + 4 for message in messages)

    def prepare(request: Json) -> Json:
        messages = request["messages"]
        if size(messages) <= recording.budget:
            return request
        [(indexed,)] = index.execute("SELECT count(*) FROM said")
        older, recent = messages[:-_KEPT_BY_RETRIEVAL], messages[-_KEPT_BY_RETRIEVAL:]
        rows = [(at, older[at]["content"]) for at in range(indexed, len(older))]
        index.executemany("INSERT INTO said (rowid, text) VALUES (?, ?)", rows)
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", recent[-1]["content"]))
        found, spare = [], recording.budget - size(recent) - 10
        for (at,) in index.execute("SELECT rowid FROM said(?) ORDER BY rank", [words or '""']):
            spare -= size([older[at]])
            if spare < 0:
                break
            found.append(at)
        return {
            "messages": [{"role": "user", "content": "\n".join(older[at]["content"] for at in sorted(found))}, *recent]
        }

    return prepare


def _exams(path: Path, config: Config) -> Iterator[tuple[Recording, list[Question]]]:
    if path.is_dir():
        yield _beam(path, config)
    elif isinstance(data := json.loads(path.read_text()), list):
        yield from (_locomo(sample, config) for sample in data)
    else:
        questions = [Question(item["question"], item["evidence"]) for item in data["questions"]]
        with (path.parent / data["log"]).open("rb") as file:
            yield as_chat(path.name, open_log(file), config), questions


def _locomo(sample: Json, config: Config) -> tuple[Recording, list[Question]]:
    """The first speaker is the user, and each session opens with its date."""
    conversation = sample.get("conversation", sample)
    user = conversation["session_1"][0]["speaker"]
    messages, said = [], {}
    for session in (key for key in conversation if re.fullmatch(r"session_\d+", key)):
        date = f"({conversation[session + '_date_time']}) "
        for turn in conversation[session]:
            said[turn["dia_id"]] = turn.get("text") or turn["clean_text"]
            role = "user" if turn["speaker"] == user else "assistant"
            messages.append({"role": role, "content": f"{date}{turn['speaker']}: {said[turn['dia_id']]}"})
            date = ""
    questions = []
    for item in sample["qa"]:
        facts = [[said[id]] for id in re.findall(r"D\d+:\d+", str(item["evidence"])) if id in said]
        if facts and item["category"] != _NO_ANSWER:
            questions.append(Question(item["question"], facts))
    return Recording("LoCoMo", {"messages": messages}, {"format": "openai-chat"}, config), questions


def _beam(folder: Path, config: Config) -> tuple[Recording, list[Question]]:
    """BEAM's labels name whole messages, so every sentence of such a message counts as a fact."""
    batches = json.loads((folder / "chat.json").read_text())
    given = [message for batch in batches for exchange in batch["turns"] for message in exchange]
    said = {message["id"]: message["content"].partition(_BEAM_LABEL)[0].strip() for message in given}
    questions = []
    for item in chain(*json.loads((folder / "probing_questions" / "probing_questions.json").read_text()).values()):
        ids = map(int, re.findall(r"\b\d+\b", str(item.get("source_chat_ids"))))
        sentences = (sentence for id in set(ids) for sentence in re.split(r"(?<=[.?!]) |\n", said.get(id, "")))
        if facts := [[sentence] for sentence in sentences if len(sentence.split()) >= _SHORTEST_SENTENCE]:
            questions.append(Question(item["question"], facts))
    messages = [{"role": message["role"], "content": said[message["id"]]} for message in given]
    return Recording("BEAM", {"messages": messages}, {"format": "openai-chat"}, config), questions


def _shown(recording: Recording, prepare: Prepare, turn: str) -> str:
    """All the text in view after one more turn, apart from that turn's own."""
    given = recording.request
    view = prepare(given.rebuilt([*given.messages, {"role": "user", "content": turn}])[1])
    messages = recording.reader().read(recording.open(view)).history.messages
    return _flat(" ".join(map(text_of, messages))).replace(_flat(turn), "")


def _share(question: Question, shown: str) -> float:
    return mean(any(_flat(quotation) in shown for quotation in fact) for fact in question.facts)


def _flat(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    main()
