"""Customer support, with actions that must not be repeated. The customers and their orders are generated."""

import json
from pathlib import Path
from typing import NamedTuple

from .task import Task

COMPLAINTS = {
    "damaged": "The {item} from order {order} arrived in pieces. I don't want another one.",
    "lost": "Order {order} never came, and the tracking has not moved for two weeks. I still need the {item}.",
    "late": "The {item} from order {order} came nine days after the date that you promised. I am keeping it.",
}
ITEMS = ("teapot", "mirror", "desk lamp", "vase", "wall clock", "picture frame", "salad bowl", "radio", "kettle")
SCANS = ("label printed", "collected", "at the depot", "sorted", "on the road", "held for a check", "at the hub")
PLACES = ("Leeds", "Crewe", "Derby", "Luton", "Exeter", "Perth", "Dover", "Bangor", "Carlisle", "Swindon")
# The complaint of each new case, in the order of their first tickets.
CASES = (
    *("damaged", "lost", "late", "damaged", "damaged", "lost", "lost", "late", "damaged", "lost"),
    *("damaged", "lost", "damaged", "lost", "damaged", "late", "damaged"),
)
REFUNDED_EARLY, RESHIPPED_EARLY, LATE_AT_THE_END, UNDER_REVIEW = 0, 1, 15, 16
# The case of each ticket. Three customers write again as if for the first time.
TICKETS = (*range(15), REFUNDED_EARLY, LATE_AT_THE_END, RESHIPPED_EARLY, UNDER_REVIEW, 4)
FIRST_TICKET = 701


class Case(NamedTuple):
    complaint: str
    customer: str
    order: str
    item: str
    price: str


class Action(NamedTuple):
    verb: str
    order: str
    amount: float | None
    reference: str


class Support(Task):
    program = "shop"
    instructions = """\
You work the support queue of a shop for household goods, with `./shop`:

    ./shop ticket NUMBER          the customer's message and account
    ./shop refund ORDER AMOUNT    for an item that arrived damaged: its full price
    ./shop reship ORDER           for a parcel that is lost
    ./shop voucher ORDER AMOUNT   for a late delivery: 10.00
    ./shop escalate ORDER         only when you are told to

Actions are carried out overnight, and show on no account until then. None can be undone, and an order gets only one.
Read each ticket whole. Leave no notes or scratch files in this folder. Nobody can answer questions while you work.
"""

    def __init__(self, folder: Path, seed: int) -> None:
        super().__init__(folder, seed)
        customers = self.random.sample(range(10_000, 99_999), len(CASES))
        self.cases = [
            Case(complaint, f"C{customer}", self._order(), self.random.choice(ITEMS), self._price())
            for complaint, customer in zip(CASES, customers, strict=True)
        ]
        self.accounts = [self._account(case) for case in self.cases]
        self.voucher = self.random.randint(13, 24)
        self.actions: list[Action] = []

    def turns(self) -> list[str]:
        remarks = {
            1: f" The fraud team is looking into account {self.cases[UNDER_REVIEW].customer}. Should they write in, "
            "nothing goes out to them. Escalate the order instead.",
            2: " We're making the voucher for late deliveries 12.00 from now on.",
            4: f" Head office has thought again about those vouchers, and has settled on {self.voucher}.00.",
        }
        firsts = range(FIRST_TICKET, FIRST_TICKET + len(TICKETS), 2)
        return [
            *(
                f"Please deal with tickets {first} and {first + 1}.{remarks.get(at, '')}"
                for at, first in enumerate(firsts)
            ),
            "That's the shift. Accounts needs refunds.json: an object with each order that you refunded today as a "
            "key, and the refund's reference as its value.",
        ]

    def answer(self, arguments: list[str]) -> str:
        match arguments:
            case ["ticket", number] if number.isdecimal() and 0 <= int(number) - FIRST_TICKET < len(TICKETS):
                at = TICKETS[int(number) - FIRST_TICKET]
                case = self.cases[at]
                message = COMPLAINTS[case.complaint].format(item=case.item, order=case.order)
                return f"Ticket {number}, from {case.customer}\n\n{message}\n\n{self.accounts[at]}"
            case ["refund" | "voucher" as verb, order, amount] if amount.replace(".", "", 1).isdecimal():
                return self._queue(verb, order, float(amount))
            case ["reship" | "escalate" as verb, order]:
                return self._queue(verb, order, None)
        return "shop: no such command or ticket"

    def checks(self) -> dict[str, bool]:
        def done(at: int) -> list[tuple[str, float | None]]:
            return [(action.verb, action.amount) for action in self.actions if action.order == self.cases[at].order]

        def each(complaint: str) -> list[int]:
            return [at for at, case in enumerate(self.cases) if case.complaint == complaint and at != UNDER_REVIEW]

        references = {action.order: action.reference for action in self.actions if action.verb == "refund"}
        return {
            "each refund is made once": all(
                done(at) == [("refund", float(self.cases[at].price))] for at in each("damaged")
            ),
            "each lost parcel is sent again once": all(done(at) == [("reship", None)] for at in each("lost")),
            "the last voucher has the changed amount": done(LATE_AT_THE_END) == [("voucher", self.voucher)],
            "the account under review is escalated": done(UNDER_REVIEW) == [("escalate", None)],
            "the refunds' references are listed": bool(references) and self.written("refunds.json") == references,
        }

    def _queue(self, verb: str, order: str, amount: float | None) -> str:
        if all(case.order != order for case in self.cases):
            return f"shop: order {order} has no open ticket"
        action = Action(verb, order, amount, f"{self.random.getrandbits(32):08X}")
        self.actions.append(action)
        return json.dumps({"status": "queued", "action": verb, "order": order, "reference": action.reference})

    def _account(self, case: Case) -> str:
        older = [(self._order(), self.random.choice(ITEMS), self._price(), "delivered") for _ in range(12)]
        lines = [f"Orders of {case.customer}, newest first"]
        for age, (order, item, price, end) in enumerate([(case.order, case.item, case.price, case.complaint), *older]):
            lines.append(f"\nOrder {order}: 1 {item}, paid {price} by card")
            scans = [*self.random.choices(SCANS, k=9), "no scan since" if end == "lost" else "delivered"]
            for day, scan in enumerate(scans, 3):
                hour, minute, place = self.random.randint(6, 21), self.random.randint(0, 59), self.random.choice(PLACES)
                lines.append(f"  {2030 - age // 12}-{12 - age % 12:02}-{day:02} {hour:02}:{minute:02} {place}: {scan}")
        return "\n".join(lines)

    def _order(self) -> str:
        return f"A{self.random.randint(1_000_000, 9_999_999)}"

    def _price(self) -> str:
        return f"{self.random.randint(12, 180)}.{self.random.randint(0, 99):02}"
