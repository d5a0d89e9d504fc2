"""A scope's notes: what is worth knowing in a later conversation.

`flush.py` decides when they are written, `writing.py` gets their text, and `kept.py` has them in the store and in
the user's files. `recalling.py` offers them to a new turn.
"""
