"""Fit the estimate's prices to o200k, and print the module that holds them.

    python benchmarks/fit_estimate.py TYPICAL OTHER > src/ctxfold/_providers/estimate_table.py

Each argument is a folder of text files. The fit keeps the estimate tight on TYPICAL (agents' transcripts as plain
text), and above the true count on both folders and on generated ids, hashes and numbers. Needs scipy and rs-bpe.
"""

import base64
import json
import random
import string
import sys
import uuid
from pathlib import Path

import numpy as np
from rs_bpe.bpe import openai
from scipy import optimize, sparse

from ctxfold._providers.counting import features

UNIT = 64
RUNS = (b"ccc", b"cccc", b"vvv", b"999", b"UUU", b"pppp", b"    ")
SAMPLE = 3000
O200K = openai.o200k_base()


def samples(folder):
    for path in sorted(Path(folder).iterdir()):
        text = path.read_text(errors="replace")
        yield from (text[at : at + SAMPLE] for at in range(0, len(text) - SAMPLE // 2, SAMPLE))


def generated(rng):
    lower, upper, digits = string.ascii_lowercase, string.ascii_uppercase, string.digits
    alphabets = [lower, upper, digits, lower + digits, upper + digits, lower + upper, lower + upper + digits]
    alphabets += ["0123456789abcdef", "0123456789ABCDEF", string.punctuation, string.printable, "01", "ACGT"]
    for gap in ("", " ", "\n", ", ", "-", '", "', "\t", "_", ".", "  "):
        for alphabet in alphabets:
            for size in (1, 2, 4, 7, 12, 32):
                yield gap.join("".join(rng.choices(alphabet, k=size)) for _ in range(SAMPLE // size))
        yield gap.join(str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(80))
        yield gap.join(str(round(rng.uniform(-999, 999), rng.randrange(9))) for _ in range(400))
        yield gap.join(base64.b64encode(rng.randbytes(57)).decode() for _ in range(40))
    for indent, gaps in ((None, None), (None, (",", ":")), (2, None)):
        for keys in ("abxy", ("id", "name", "ok", "tags")):
            rows = [dict(zip(keys, (i, f"n{i}", i % 2 == 0, [i % 7, None]), strict=True)) for i in range(60)]
            yield json.dumps(rows, indent=indent, separators=gaps)
    yield bytes(rng.choices(range(32), k=SAMPLE)).decode()


def row(text):
    """A sample's features, and the part of its count that they must explain, both as shares of that count."""
    pairs, shape, beyond = features(text)
    counts = [*np.bincount(np.frombuffer(pairs, np.uint8), minlength=256), *(shape.count(run) for run in RUNS)]
    return np.array([*counts, -beyond]) / O200K.count(text)


def limits(first, second):
    """The least and most that a pair may cost, which keep pairs that the samples seldom show within reason."""
    kinds = "llllllUU9 npppx*"
    pair = kinds[first] + kinds[second]
    if "*" in pair:  # Scripts are priced apart.
        return 0, 0 if pair == "**" else 0.7
    if "x" in pair or (pair != "99" and "9" in pair):  # These always end a token.
        return 0.5, 2
    return {"ll": 0.02, "  ": 0.03, "nn": 0.25, "pp": 0.07, "99": 0.33}.get(pair, 0.1), 2


def main(typical, other):
    # Samples, the margin wanted above the true count, and the weight of falling short of it.
    groups = [(samples(typical), 1.04, 7), (samples(other), 1.03, 6), (generated(random.Random(0)), 1.05, 8)]
    tables = [np.array([row(text) for text in texts]) for texts, _, _ in groups]
    table = np.vstack(tables)
    need = np.concatenate([margin + t[:, -1] for t, (_, margin, _) in zip(tables, groups, strict=True)])
    short = np.concatenate([np.full(len(t), weight / len(t)) for t, (_, _, weight) in zip(tables, groups, strict=True)])
    tight = tables[0][:, :-1].mean(0) + 0.15 * tables[1][:, :-1].mean(0) + 0.05 * tables[2][:, :-1].mean(0)
    bounds = [limits(*divmod(pair, 16)) for pair in range(256)] + [(0, 2)] * len(RUNS) + [(0, None)] * len(table)
    fit = optimize.linprog(
        np.concatenate([tight, short]),
        A_ub=-sparse.hstack([sparse.csr_matrix(table[:, :-1]), sparse.eye(len(table))]),
        b_ub=-need,
        bounds=bounds,
        method="highs-ipm",
    )
    prices = [round(price * UNIT) for price in fit.x[: 256 + len(RUNS)]]
    print('"""Prices for the estimate, in parts of a token. Written by `benchmarks/fit_estimate.py`."""\n')
    print(f"UNIT = {UNIT}")
    print("# A row for the class of a byte, and a column for the class of the next.\nPAIRS = bytes.fromhex(")
    for at in range(0, 256, 16):
        print(f'    "{bytes(prices[at : at + 16]).hex(" ")}"')
    print(f")\nRUNS = {tuple((run, price) for run, price in zip(RUNS, prices[256:], strict=True) if price)!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
