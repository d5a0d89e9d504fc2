"""Adapters for agent frameworks. Each is a module with an extra of its own, and none has any policy."""

__all__: list[str] = []
