"""A request and its reply: what to send, what to send after a refusal, and what the reply teaches.

Nothing here opens a connection or imports a web package. The proxy drives `Exchange`, `Opening` and `Watcher` from its
server. A wrapped client drives the same three through `sending.py`, which `Compactor.call` uses too.
"""
