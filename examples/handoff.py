"""A second agent follows the first one's ledger, over a channel that loses a message."""

import json
from pathlib import Path

from ctxfold import Compactor
from ctxfold.handoff import OutOfSync, Receiver, Sender

messages = json.loads(Path(__file__).with_name("session.json").read_text(encoding="utf-8"))["messages"]
compactor = Compactor()  # In two processes, give each the same store=.
sender, receiver = Sender(compactor, "invoices"), Receiver(compactor, "invoices")

ends = [at for at, message in enumerate(messages) if message["role"] == "assistant"] + [len(messages)]
for number, end in enumerate(ends, 1):
    message = sender.follow(messages[:end])
    if number == 2:
        continue  # Lost.
    try:
        receiver.receive(message)
    except OutOfSync as error:
        print(f"Mending: {error}")
        receiver.receive(sender.checkpoint())

print(receiver.render())  # This goes into the second agent's prompt.
*_, newest = receiver.state["latest_steps"].values()
print(receiver.recall(newest["ref"], max_tokens=200))
