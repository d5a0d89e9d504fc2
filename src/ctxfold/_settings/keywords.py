"""The settings as typed keywords, so that a type checker refuses one that is misspelt.

Python cannot derive this from `Config`, so a test keeps the two alike. The types here are wider, because a setting can
also be given as the text that someone would type, such as "32k" or "25%".
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from .._core.protocols import Reducer, Store
from .._core.report import Event

Number = int | str
Amount = float | str
Switch = bool | str
Path = str | os.PathLike[str]
Table = Mapping[str, str] | str
Provider = str | Callable[..., Any]


class Settings(TypedDict, total=False):
    """`groups.py` says what each one means."""

    preset: str | None

    budget: Number | None
    window: Number | None
    model: str | None
    reserve: Number | None
    max_bytes: Number
    max_images: Number
    counter: Any

    trigger: Amount
    headroom: Number
    trigger_turns: Number | None
    min_messages: Number
    cooldown_turns: Number
    target: Amount
    timing: str
    cost_target: Number
    cache_read: Amount
    cache_write: Amount
    cache_ttl: Amount

    layers: Sequence[str]
    max_result: Amount
    clip: str
    clear_trigger: Amount | None
    clear_target: Amount
    clear_kinds: Sequence[str]
    clear_arguments: Switch
    history_turns: Number | None
    history_messages: Number | None
    focus_reminder: Number | None
    stale_thinking: str

    tail: Amount
    tail_messages: Number
    tail_turns: Number

    roles: Table
    pin: Callable[[Any], object] | None
    tool_kinds: Table
    reducers: Mapping[str, Reducer]
    tool_output: Callable[[Any], object] | None
    plan_steps: Number
    redact: Callable[[str], str] | None

    user_share: Amount
    checkpoint_role: str
    language: str
    continuation: str | None
    recall_hint: str | None
    stub_paths: Switch
    ranker: Path | None
    recent_files: Number | None
    file_tokens: Number
    read_file: Callable[[str], str | None] | None

    auto_recall: Amount
    embedder: str | Callable[[list[str]], Any] | None
    across_conversations: Switch

    summarizer: Provider | None
    summarizer_url: str | None
    fallback_summarizer: Provider | None
    summary_template: Path
    summary_instructions: str | None
    summary_share: Amount
    summary_window: Number | None
    summary_on_prefix: Switch
    summary_audit: Switch
    summary_retries: Number
    identifiers: str
    identifier_instructions: str | None
    background: Switch
    timeout: Amount

    memory: Path | None
    memory_summarizer: Provider | None
    memory_lead: Number
    successors: Switch

    store: Path | Store | None
    cache_bytes: Number
    overflow_patterns: Sequence[str]
    notify: Switch
    actor: str
    on_event: Callable[[Event], object] | None
