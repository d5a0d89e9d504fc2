"""Edits and originals: storing them, finding them again, and getting a history back from a view."""
