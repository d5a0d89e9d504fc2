"""The packer, which chooses for checkpoints, recall and reducers."""

import random

import pytest

from ctxfold._text.pack import Item, Packing, pack, pack_in_order, rarities, rarity


def test_the_most_worth_for_each_token_goes_first():
    dense, large, thin = Item(10, 5), Item(30, 9), Item(10, 1)
    assert pack([large, thin, dense], 40) == {dense, large}
    assert pack([large, thin, dense], 39) == {dense, thin}


def test_a_lower_tier_goes_first_whatever_it_is_worth():
    binding, precious = Item(10, 0.1, tier=0), Item(1, 100, tier=1)
    assert pack([precious, binding], 10) == {binding}


def test_an_item_comes_with_what_it_needs_or_not_at_all():
    heading = Item(5)
    correction = Item(10, 1, needs=[heading])
    rule = Item(10, 50, needs=[heading, correction])
    assert pack([heading, rule, correction], 25) == {heading, rule, correction}
    assert pack([heading, rule, correction], 24) == {heading, correction}
    assert pack([heading], 100) == set()


def test_a_new_word_comes_before_one_that_has_been_shown():
    first, again, other = (Item(10, worth, words={word}) for worth, word in [(1, "fig"), (1, "fig"), (0.97, "yew")])
    assert pack([first, again, other], 20) == {first, other}


def test_what_is_worth_too_little_stays_out_even_with_room():
    packing, telling, empty = Packing({"fig": 1, "the": 0.01}), Item(10, 1, words={"fig"}), Item(10, 1, words={"the"})
    packing.add([telling, empty], 100, least=0.002)
    assert packing.chosen == {telling} and packing.spent == 10


def test_ranked_things_keep_their_order_and_a_large_one_is_passed_over():
    assert pack_in_order(["abc", "too long", "de", "f"], len, 5) == ["abc", "de"]


def test_rarity_falls_from_one_as_more_texts_have_a_word():
    found = rarities([{"fig", "the"}, {"yew", "the"}, {"yew", "the"}])
    assert 1 == found["fig"] > found["yew"] > found["the"] > 0 == rarity(0, 0)


@pytest.mark.parametrize("seed", range(20))
def test_no_choice_is_over_its_limit_or_lacks_what_it_needs(seed):
    rng = random.Random(seed)
    items = [Item(rng.randrange(20), rng.random(), rng.randrange(3), rng.sample("abcdefgh", 2)) for _ in range(60)]
    for item in items:
        item.needs = rng.sample(items, rng.choice([0, 0, 1, 2]))
    packing, limit = Packing(), rng.randrange(50, 400)
    packing.add(items, limit)
    for freed in (0, 30):
        spent = packing.spent
        packing.give_back(freed)
        assert sum(item.cost for item in packing.chosen) == packing.spent <= min(limit, spent - freed)
        assert packing.chosen and all(set(item.needs) <= packing.chosen for item in packing.chosen)


def test_a_long_chain_of_needs_is_not_followed_past_the_limit():
    followed = []

    class Needs(list):
        def __iter__(self):
            followed.append(1)
            return super().__iter__()

    items = [Item(10, 1, needs=Needs())]
    for _ in range(2000):
        items.append(Item(10, 1, needs=Needs(items[-1:])))
    assert pack(reversed(items), 50) == set(items[:5]) and len(followed) < 10 * len(items)
