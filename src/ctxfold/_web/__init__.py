"""The page that shows what a model saw. `replay --html` writes it as one file, and `ctxfold ui` serves it.

Both have the same styles and script, in `assets/`. The script asks for *documents* of JSON by name: "home", and a
"conversation", whose shape `_replay/timeline.py` gives. In a file they are embedded (`replayed.py`), and a server
answers them from a store (`stored.py`).
No transcript text is ever put into markup: the script makes text nodes of it.
"""
