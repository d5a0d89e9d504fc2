"""All that one service holds between requests."""

from typing import TYPE_CHECKING

from .._core.owner import Owner
from .._settings.config import Config
from .._settings.policy import policy, redaction_of
from .._stores import open_store
from .._text.ranker import DEFAULT, Ranker
from .archive.archive import Archive
from .archive.unfolding import Unfolder
from .journal.recorder import Recorder
from .journal.roles import Roles
from .journal.sessions import Sessions
from .journal.tally import Tally
from .limits import Limits
from .meter import Meter
from .state import States

if TYPE_CHECKING:
    from .lookup.meaning import Meaning
    from .summaries.summaries import Summaries


class Shared:
    """Threads share them."""

    def __init__(self, config: Config, keeps_usage: bool) -> None:
        redaction = redaction_of(config)
        self.config, self.policy = config, policy(config, redaction)
        self.meter = Meter(config, Ranker.load(config.ranker) if config.ranker else DEFAULT)
        self.store = open_store(config.store)
        self.archive = Archive(self.store, self.policy)
        self.unfolder = Unfolder(self.store, self.meter.reader, redaction)
        self.states = States()
        self.limits = Limits(self.store if keeps_usage else None)
        self.tally = Tally(config, self.store)
        self.sessions, self.roles = Sessions(self.store), Roles()
        self.recorder = Recorder(self.store, self.roles)
        self.keeps_usage = keeps_usage
        self.summaries: Summaries | None = None
        if config.summarizer:
            from .summaries import summaries  # It is slow to import.

            self.summaries = summaries.Summaries(config, self.policy, self.store, self.states)
        self.meaning: Meaning | None = None
        if config.embedder:
            from .lookup import meaning

            self.meaning = meaning.Meaning(config, self.store)

    def crosses_conversations(self, owner: Owner) -> bool:
        """Whether a scope's conversations reach each other. All that name no scope share one, and may be anybody's."""
        return self.config.across_conversations and bool(owner.scope)
