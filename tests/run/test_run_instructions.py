"""Whatever a real agent tells its model still reaches the model under `ctxfold run`, after two folds.

Only the planted words are looked for, so these tests can be run on any release of an agent.
"""

from itertools import chain, pairwise

import pytest
from support import planted
from support.planting import word
from support.upstream import Reply, Upstream

pytestmark = pytest.mark.real_parts
AGENTS = [
    planted.PlantedClaudeCode,
    planted.PlantedSonnet,
    planted.PlantedSubAgent,
    planted.PlantedCodex,
    planted.PlantedCodeMode,
    planted.PlantedPi,
    planted.PlantedOpenCode,
    planted.PlantedGeminiCli,
    planted.PlantedOpenClaw,
    planted.PlantedOpenClawTerminal,
    planted.PlantedMini,
]
SHARDS = 18
# The tokens that ctxfold's budget leaves for the shards, which come to more than twice as many.
ROOM = 16_000


def counting(agent):
    """Much of each step is in its call, which only a fold takes away. Its result competes for the checkpoint's room."""
    for shard in range(SHARDS):
        rows = " ".join(f"row {row} of shard {shard}" for row in range(400))
        command = f"echo {rows} | wc -w; seq -f 'Shard {shard} holds the item that is numbered %g.' 60"
        yield Reply(f"Shard {shard}.", agent.shell(command))


def converse(kind, folder, budget=0):
    """The agent, and the requests of its conversation from the one that has every word."""
    requests = []

    def model(request):
        if reply := agent.aside(request):
            return reply
        agent.heard = request.data
        if reply := next(opening, None):
            return reply
        requests.append(request)
        return next(rest, Reply("Done."))

    with Upstream(model) as upstream:
        agent = kind(folder, upstream.url)
        agent.launched, agent.budget = bool(budget), budget
        opening, rest = agent.early(), chain(counting(agent), agent.late())
        agent.run(f"Count the rows of each shard. {agent.say('task')}")
    assert len(requests) > SHARDS, agent.errors
    return agent, requests


def missing(agent, request):
    return [place for place in agent.places if word(place).encode() not in request.data]


def folds(requests):
    """How often steps left the conversation. Clearing a result leaves its message in place."""
    return sum(len(later.messages) <= len(earlier.messages) for earlier, later in pairwise(requests))


@pytest.mark.parametrize("kind", AGENTS, ids=lambda kind: kind.__name__.removeprefix("Planted"))
def test_every_planted_word_outlasts_two_folds(kind, tmp_path):
    agent, alone = converse(kind, tmp_path / "alone")
    assert not folds(alone)
    assert missing(agent, alone[-1]) == [], "the agent itself does not send these, so the places are out of date"

    agent, folded = converse(kind, tmp_path / "under", budget=len(alone[0].data) // 4 + ROOM)
    assert missing(agent, folded[0]) == [], "these did not arrive before the first fold"
    assert folds(folded) >= 2
    assert b"row 399 of shard 0 " in alone[-1].data and b"row 399 of shard 0 " not in folded[-1].data
    assert not (lost := missing(agent, folded[-1])), f"lost: {', '.join(lost)}"
