"""The one tokenizer, and that everything which matches words agrees on their forms."""

import pytest

from ctxfold._stores import search_index
from ctxfold._text.reducers.choosing import mentioned
from ctxfold._text.relevance import matching
from ctxfold._text.words import opening, stems, terms

FORMS = [
    ("configure", "configuration"),
    ("retry", "retries"),
    ("deployed", "deploying"),
    ("make", "making"),
    ("key", "keys"),
    ("connected", "connections"),
]


@pytest.mark.parametrize("forms", [*FORMS, *(forms[::-1] for forms in FORMS)])
def test_every_matcher_takes_the_forms_of_a_word_for_one(forms):
    asked, written = forms
    texts = ["first line", "second line", f"about {written.title()} here", "last line"]

    assert stems(asked) == stems(written) == search_index.stems([written])[0]
    assert opening(stems(asked)[0]) in written
    assert matching({asked: 1}, texts) == {2}
    assert mentioned(texts, [asked]) == [2]


def test_an_identifier_is_found_by_its_pieces_and_a_hash_is_not():
    assert terms("retryLimit") >= terms("retry limits")
    assert terms("test_s3_upload") >= terms("S3 uploads")
    assert terms("9fe12ab7") == {"9fe12ab7"}


def test_part_of_a_word_or_of_a_number_is_no_match():
    texts = ["support report", "order 170", "port", "order 17"]

    assert matching({"port": 1}, texts) == {2}
    assert matching({"17": 1}, texts) == {3}
    assert mentioned(texts, ["port 17"]) == [2, 3]


def test_text_without_spaces_is_found_by_pairs_of_characters():
    assert matching({"退款政策": 1}, ["发货时间", "我们的退款政策是三十天", "联系客服"]) == {1}
