"""Reading usage off a whole reply."""

from types import SimpleNamespace

import pytest

from ctxfold._formats.usage import Reported, report_in
from ctxfold._providers.prices import Tokens


@pytest.mark.parametrize("reply", [dict, SimpleNamespace])
def test_ollamas_reply_says_how_much_the_cache_had(reply):
    reported = report_in(reply(prompt_eval_count=900, prompt_eval_cached_count=700, eval_count=5))
    assert reported == Reported(900, billed=Tokens.reported(200, 700, 0, 0, 5))
    assert report_in(reply(prompt_eval_count=900, eval_count=5)) == Reported(900)
