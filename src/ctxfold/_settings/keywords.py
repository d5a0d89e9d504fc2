"""The settings as typed keywords, since a type checker cannot derive those from a dataclass.

`docs/generate.py` writes the class from `groups.py`. A keyword's type is its field's, widened by the text that someone
would type, such as "32k" or "25%".
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from .._core.protocols import Reducer, Store
from .._core.report import Event
from .groups import CheckpointRole, ClipMode, Identifiers, Language, LayerName, ResultKind, StaleThinking, Timing
from .presets import Preset


class Settings(TypedDict, total=False):
    # generated: keywords
    budget: int | str | None
    window: int | str | None
    model: str | None
    reserve: int | str | None
    max_bytes: int | str
    max_images: int | str
    counter: Any
    trigger: float | str
    headroom: int | str
    trigger_turns: int | str | None
    min_messages: int | str
    cooldown_turns: int | str
    target: float | str
    timing: Timing
    cost_target: int | str
    cache_read: float | str
    cache_write: float | str
    cache_ttl: float | str
    layers: Sequence[LayerName] | str
    max_result: float | str
    clip: ClipMode
    clear_trigger: float | str | None
    clear_target: float | str
    clear_kinds: Sequence[ResultKind] | str
    clear_arguments: bool | str
    history_turns: int | str | None
    history_messages: int | str | None
    focus_reminder: int | str | None
    stale_thinking: StaleThinking
    tail: float | str
    tail_messages: int | str
    tail_turns: int | str
    roles: Mapping[str, str] | str
    pin: Callable[[Any], object] | None
    tool_kinds: Mapping[str, str] | str
    reducers: Mapping[str, Reducer]
    tool_output: Callable[[Any], object] | None
    plan_steps: int | str
    redact: Callable[[str], str] | None
    user_share: float | str
    checkpoint_role: CheckpointRole
    language: Language
    continuation: str | None
    recall_hint: str | None
    stub_paths: bool | str
    ranker: str | os.PathLike[str] | None
    recent_files: int | str | None
    file_tokens: int | str
    read_file: Callable[[str], str | None] | None
    auto_recall: float | str
    embedder: str | Callable[[list[str]], Any] | None
    across_conversations: bool | str
    summarizer: str | Callable[..., Any] | None
    summarizer_url: str | None
    fallback_summarizer: str | Callable[..., Any] | None
    summary_template: str | os.PathLike[str]
    summary_instructions: str | None
    summary_share: float | str
    summary_window: int | str | None
    summary_on_prefix: bool | str
    summary_audit: bool | str
    summary_retries: int | str
    identifiers: Identifiers
    identifier_instructions: str | None
    background: bool | str
    timeout: float | str
    memory: str | os.PathLike[str] | None
    memory_summarizer: str | Callable[..., Any] | None
    memory_lead: int | str
    successors: bool | str
    store: str | os.PathLike[str] | Store | None
    cache_bytes: int | str
    overflow_patterns: Sequence[str] | str
    notify: bool | str
    actor: str
    on_event: Callable[[Event], object] | None
    preset: Preset | None
    # end
