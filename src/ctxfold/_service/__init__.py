"""The service: the only place where the engine, a store and a model meet.

This file is its face. `Compactor`, the proxy, replay and the adapters use what is exported here, and nothing behind it.
"""

from .archive.originals import bare as bare
from .archive.originals import heading as heading
from .ask import Ask as Ask
from .handoffs import REQUESTS_KEY as REQUESTS_KEY
from .handoffs import Handoff as Handoff
from .journal.briefs import Brief as Brief
from .journal.journal import Entry as Entry
from .journal.journal import Sent as Sent
from .journal.journal import acting_layers as acting_layers
from .journal.journal import last_step as last_step
from .journal.journal import with_earlier as with_earlier
from .journal.overview import Overview as Overview
from .journal.overview import saving_in_short as saving_in_short
from .journal.overview import saving_in_words as saving_in_words
from .journal.overview import status_line as status_line
from .journal.overview import total_of as total_of
from .journal.saving import Outline as Outline
from .journal.sessions import PlacedRequest as PlacedRequest
from .journal.sessions import RequestOrigin as RequestOrigin
from .journal.sessions import tool_names as tool_names
from .journal.tally import Billing as Billing
from .lookup.recall import Lines as Lines
from .lookup.tools import Answer as Answer
from .lookup.tools import Reach as Reach
from .lookup.tools import Tool as Tool
from .lookup.tools import offered_tools as offered_tools
from .mcp import McpTools as McpTools
from .mcp import conversations_held as conversations_held
from .meter import Meter as Meter
from .notes.flush import Noted as Noted
from .pairs import mended as mended
from .pairs import problems as problems
from .prepared import Footing as Footing
from .prepared import Prepared as Prepared
from .recovery import Attempts as Attempts
from .recovery import may_cure as may_cure
from .service import Service as Service
from .telemetry import trace_forwarded as trace_forwarded
from .training import Choices as Choices
from .training import choices as choices
