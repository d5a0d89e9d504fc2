"""Write session.json: a scripted agent mends a small invoicing program. Its tools really run.

python examples/record_session.py > examples/session.json
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = {
    "money.py": '''"""Amounts are whole cents."""


def parse(text):
    """'12.50' becomes 1250."""
    return int(float(text) * 100)


def show(cents):
    return f"{cents // 100}.{cents % 100:02}"
''',
    "invoice.py": '''"""Totals for each customer, from a file of orders."""

import csv
import sys
from collections import Counter

import money

BULK_QUANTITY = 20
BULK_DISCOUNT_PERCENT = 5


def line_total(order):
    cents = money.parse(order["unit_price"]) * int(order["quantity"])
    if int(order["quantity"]) > BULK_QUANTITY:
        cents -= cents * BULK_DISCOUNT_PERCENT // 100
    return cents


def totals(path, verbose=False):
    owed = Counter()
    with open(path, newline="") as file:
        for order in csv.DictReader(file):
            try:
                owed[order["customer_id"]] += (cents := line_total(order))
            except ValueError as error:
                print(f"ERROR {order['order_id']} skipped: {error}")
                continue
            if verbose:
                print(order["order_id"], order["customer_id"], money.show(cents))
    return owed


if __name__ == "__main__":
    for customer, cents in sorted(totals("orders.csv", "-v" in sys.argv).items()):
        print(customer, money.show(cents))
''',
    "test_invoice.py": """import unittest

import invoice
import money


class Totals(unittest.TestCase):
    def test_no_cent_is_lost(self):
        self.assertEqual([money.parse(text) for text in ("19.99", "4.35")], [1999, 435])

    def test_twenty_items_are_bulk(self):
        self.assertEqual(invoice.line_total({"unit_price": "1.00", "quantity": "20"}), 1900)
""",
}


def orders():
    rng = random.Random(7)
    yield "order_id,customer_id,sku,unit_price,quantity\n"
    for number in range(1, 401):
        price = f"{rng.randint(1, 90)}.{rng.randint(0, 99):02}" if number != 217 else '"1,204.50"'
        yield f"ORD-{number:04},CUS-{rng.randint(1, 30):02},SKU-{rng.randint(100, 999)},{price},{rng.randint(1, 30)}\n"


class Session:
    def __init__(self, folder):
        self.folder = folder
        self.messages = [{"role": "system", "content": "You maintain a shop's invoicing program. Check your work."}]

    def says(self, role, text):
        self.messages.append({"role": role, "content": text})

    def call(self, text, name, arguments, output):
        id = f"call{len(self.messages):05}"
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        self.messages.append({"role": "assistant", "content": text, "tool_calls": [call]})
        self.messages.append({"role": "tool", "tool_call_id": id, "content": output.replace(f"{self.folder}/", "")})

    def bash(self, text, command):
        done = subprocess.run(f"{command} 2>&1", shell=True, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        status = f"Exit code {done.returncode}\n" if done.returncode else ""
        self.call(text, "bash", {"command": command}, status + done.stdout or "(no output)")

    def read(self, text, path):
        self.call(text, "read_file", {"path": path}, (self.folder / path).read_text())

    def edit(self, text, path, old, new):
        before = (self.folder / path).read_text()
        assert before.count(old) == 1
        (self.folder / path).write_text(before.replace(old, new))
        self.call(text, "edit_file", {"path": path, "old_string": old, "new_string": new}, f"Edited {path}.")

    def plan(self, done):
        steps = ["Stop losing cents", "Discount orders of exactly 20", "Bill the skipped order", "Check the totals"]
        todos = [{"content": step, "status": "completed" if n < done else "pending"} for n, step in enumerate(steps)]
        self.call(None, "todo_write", {"todos": todos}, "Saved.")


def record(s):
    tests = "python3 -B -m unittest"
    s.says("user", "Customers say that our invoices are slightly off. Find out why. Never edit orders.csv.")
    s.bash("I'll look around first.", "wc -l *")
    s.read(None, "invoice.py")
    s.read(None, "money.py")
    s.bash("Now the tests.", tests)
    s.bash("And a whole run, to see real figures.", "python3 -B invoice.py -v")
    s.bash("One order is skipped.", "grep -n -B12 -A12 ORD-0217 orders.csv")
    s.says("assistant", "Three causes: floats lose a cent, 20 items miss the discount, and ORD-0217 is never billed.")
    s.says("user", "Fix all three. Keep amounts in whole cents, and use only the standard library.")
    s.plan(0)
    s.bash("I'll keep today's totals to compare with.", "python3 -B invoice.py | tee before.txt")
    s.edit("Decimal parses exactly.", "money.py", "int(float(text) * 100)", "int(Decimal(text) * 100)")
    s.bash(None, tests)
    s.edit("I forgot the import.", "money.py", 'cents."""\n', 'cents."""\n\nfrom decimal import Decimal\n')
    s.bash(None, tests)
    s.edit("Next, the discount.", "invoice.py", "> BULK_QUANTITY", ">= BULK_QUANTITY")
    s.bash(None, tests)
    s.plan(2)
    s.bash("Which orders does the discount now reach?", "grep ',20$' orders.csv")
    s.bash(None, "python3 -B invoice.py")
    s.edit("That price has a thousands separator.", "money.py", "Decimal(text)", 'Decimal(text.replace(",", ""))')
    s.read(None, "money.py")
    s.bash(None, "python3 -B invoice.py | diff before.txt -")
    s.plan(4)
    s.says("assistant", "All three are fixed and the tests pass. The totals from before the change are in before.txt.")
    s.says("user", "Which customers were affected by the discount? List their orders so that I can write to them.")
    s.bash(None, "grep ',20$' orders.csv | cut -d, -f2 | sort -u")
    affected = s.messages[-1]["content"].split()
    for customer in affected:
        s.bash(None, f"grep {customer} orders.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for path, text in {**FILES, "orders.csv": "".join(orders())}.items():
            (folder / path).write_text(text)
        record(session := Session(folder))
    json.dump({"messages": session.messages}, sys.stdout, indent=1)
    print()
