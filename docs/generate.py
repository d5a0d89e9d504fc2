"""Write what is derived from the code: the tables of settings, their typed keywords, and the example's view.

    python docs/generate.py

Each part replaces what lies between `<!-- generated: NAME -->` and `<!-- end -->` in its page, or between
`# generated: NAME` and `# end` in Python.
"""

import ast
import inspect
import json
import re
from dataclasses import MISSING, fields
from pathlib import Path

from ctxfold import Compactor
from ctxfold._settings import groups

DOCS = Path(__file__).parent
HEADINGS = {
    groups.BudgetSettings: "[Size](counting.md)",
    groups.TimingSettings: "[Timing](compaction.md#when-a-compaction-starts)",
    groups.LayerSettings: "[Layers](compaction.md#layers)",
    groups.TailSettings: "[The tail](compaction.md#the-tail)",
    groups.ContentSettings: "[Content](../guides/keeping.md)",
    groups.CheckpointSettings: "[The checkpoint](compaction.md#the-checkpoint)",
    groups.RecallSettings: "[Automatic recall](../guides/recall.md)",
    groups.SummarySettings: "[Summaries](../guides/summaries.md)",
    groups.ConversationSettings: "[Notes](../guides/recall.md#notes) and [Conversation](../guides/conversation.md)",
    groups.ServiceSettings: "[Storing and watching](../guides/stores.md)",
    groups.PresetSettings: "[Presets](presets.md)",
}


def shown_default(value):
    if value in (None, MISSING, "", ()):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return ", ".join(value)
    if isinstance(value, str):
        return value
    return f"{value:,}"


def table(heading, about, settings):
    rows = [f"| `{each.name}` | {shown_default(each.default)} | {each.metadata['doc']} |" for each in settings]
    return "\n".join([f"### {heading}", "", about, "", "| Setting | Default | Meaning |", "|---|---|---|", *rows])


def settings():
    return "\n\n".join(table(heading, group.__doc__, fields(group)) for group, heading in HEADINGS.items())


def keyword_type(held):
    """What may be given for a field of this type. Numbers, switches, lists and tables of words may be given as text."""
    given = re.sub(r"^tuple\[(\w+), \.\.\.\]", r"Sequence[\1]", held)
    return re.sub(r"^(int|float|bool|Sequence\[\w+\]|Mapping\[str, str\])", r"\1 | str", given)


def keywords():
    classes = [ast.parse(inspect.getsource(group)).body[0] for group in HEADINGS]
    declared = [node for group in classes for node in group.body if isinstance(node, ast.AnnAssign)]
    return "\n".join(f"    {node.target.id}: {keyword_type(ast.unparse(node.annotation))}" for node in declared)


def first_marked(kind, **settings):
    """The first message of this kind that ctxfold writes for the example."""
    session = json.loads((DOCS.parent / "examples" / "session.json").read_text(encoding="utf-8"))
    for message in Compactor(**settings).prepare(session).messages:
        if re.match(rf"\[ctxfold:\S+ {kind} ", message["content"] or ""):
            return f"````text\n{message['content']}\n````"
    raise LookupError(f"the example's view has no message that is marked {kind}")


PARTS = {
    "settings": ("reference/settings.md", settings),
    "keywords": ("../src/ctxfold/_settings/keywords.py", keywords),
    "stub": ("how-it-works.md", lambda: first_marked("cleared", budget=16_000, target=0.7)),
    "checkpoint": ("how-it-works.md", lambda: first_marked("checkpoint", budget=1800)),
}


def current(name):
    """The file of this part, and the text that the file should have."""
    path, write = PARTS[name]
    opening, closing = f"<!-- generated: {name} -->\n", "<!-- end -->"
    if path.endswith(".py"):
        opening, closing = f"    # generated: {name}\n", "    # end"
    before, rest = (DOCS / path).read_text(encoding="utf-8").split(opening)
    _, after = rest.split(closing, 1)
    return DOCS / path, f"{before}{opening}{write()}\n{closing}{after}"


if __name__ == "__main__":
    for name in PARTS:
        page, text = current(name)
        page.write_text(text, encoding="utf-8")
