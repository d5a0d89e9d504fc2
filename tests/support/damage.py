"""Ways to damage the files of a store."""

import os

from ctxfold import CtxfoldError

ROUNDS = int(os.environ.get("TEST_DAMAGE_ROUNDS", "4"))


def answer(call, *arguments, **keywords):
    try:
        return call(*arguments, **keywords)
    except CtxfoldError:
        return None


def flip(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]


def cut(data, rng):
    return data[: rng.randrange(len(data))]


def delete(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + data[at + rng.choice([1, 1, 7, 300, 5000]) :]


def lose_a_line(data, rng):
    kept = data.splitlines(True)
    del kept[rng.randrange(len(kept))]
    return b"".join(kept)


def flip_in_a_line(data, rng):
    """Short lines, and the fields that open a line, get their share."""
    kept = data.splitlines(True)
    at, size = rng.randrange(len(kept)), rng.choice([150, 10**9])
    kept[at] = flip(kept[at][:size], rng) + kept[at][size:]
    return b"".join(kept)


def flip_what_is_used(data, rng):
    """Most of a SQLite file is free space."""
    damaged = bytearray(data)
    for at in rng.choices([at for at, byte in enumerate(data) if byte], k=rng.choice([1, 5, 40])):
        damaged[at] ^= 1 << rng.randrange(8)
    return bytes(damaged)


HARMS = {
    "*.jsonl": [flip, flip_in_a_line, flip_in_a_line, cut, delete, lose_a_line],
    "*.txt": [flip, cut, delete, None],
    "index.sqlite": [flip_what_is_used, flip_what_is_used, cut, delete],
    "search.sqlite": [flip_what_is_used, flip_what_is_used, cut, delete],
}


def harm(root, pattern, rng):
    path, how = rng.choice(sorted(root.rglob(pattern))), rng.choice(HARMS[pattern])
    if how is None:
        path.unlink()
    elif data := path.read_bytes():
        path.write_bytes(how(data, rng))


def change(root, pattern, old, new):
    paths = [path for path in sorted(root.rglob(pattern)) if old in path.read_bytes()]
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes().replace(old, new))
