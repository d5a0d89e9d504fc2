"""The proxy: an agent in any language gets ctxfold by changing its base URL.

The proxy obeys three rules.

1. It has no policy of its own. Every view comes from the service.
2. What it has no reason to change, it passes on byte for byte, in both directions.
3. A fault of its own never costs the caller a request: the original goes upstream.

Importing this package loads no web framework. `server` does.
"""
