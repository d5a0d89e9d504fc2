"""Answering ctxfold's own tools, out of the client's sight.

A round is one request to the model and its reply. A round that calls only ctxfold's tools is answered here, and
followed by another. `Rounds` is the one implementation, and the others serve it:

- `toolbox.py` declares the tools and answers their calls.
- `on_demand.py` adds those that reach a client's tools when there are too many, which `catalogue.py` ranks.
- `splice.py` makes one reply of several rounds, for the client.
- `past.py` stores the rounds, and puts them back into later requests, for the model.
- `clients.py` drives it through an SDK's client, as `_proxy/handler.py` does through the proxy.
- `dialect.py` says what those need of an API. `chat.py`, `messages.py` and `responses.py` give it.
"""
