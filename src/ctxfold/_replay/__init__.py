"""Playing recordings request by request through strategies, and scoring what each would have sent.

The scoring judges the engine, so it has its own idea of a name, a quoted line and a sentence.
"""

from .as_recorded import Cost as Cost
from .estimate import Estimate as Estimate
from .estimate import estimate as estimate
from .figures import summary as summary
from .play import Playthrough as Playthrough
from .play import play as play
from .recording import Recording as Recording
from .strategies import Prepare as Prepare
from .strategies import Strategy as Strategy
from .strategies import choose as choose
