"""The commands that rewrite a file."""

from argparse import Namespace
from dataclasses import replace

from .._agents.log import Log
from .._compactor import Compactor
from .._core.checks import without_password
from .._formats.request import open_request
from .._pure import count_tokens, should_compact, validate
from .._settings.config import Config
from .setup import check_output, config_from, opened, write_output
from .terminal import tell


def compact(arguments: Namespace) -> None:
    """Make a conversation fit a budget, storing whatever is removed."""
    config = config_from(arguments)
    check_output(arguments)
    with opened(arguments) as log:
        log.check_writable()
        config = for_a_file(config, log)
        options = {**log.options, "scope": arguments.scope, "conversation": arguments.conversation}
        forced = arguments.force or arguments.focus
        if not forced and not should_compact(log.request, config, **log.options):
            write_output(arguments, log.source.text)
            tokens = count_tokens(log.request, config, **log.options)
            reason = open_request(log.request, log.format).off_limits or "it fits (--force compacts it anyway)"
            tell(f"{tokens:,} tokens, unchanged: {reason}")
            log.warnings += (f"{problem} (--force repairs it)" for problem in validate(log.request, format=log.format))
            return
        compactor = Compactor(config)
        if forced or log.needs_checkpoint:
            view = compactor.compact(log.request, focus=arguments.focus, **options)
        else:
            view = compactor.prepare(log.request, **options)
        changed = view.request != log.request
        write_output(arguments, log.compacted(view) if changed else log.source.text)
        tell(f"{view.report}\noriginals are in {without_password(config.store)}" if changed else view.report)


def for_a_file(config: Config, log: Log) -> Config:
    """The settings, less what a view that is saved in this file cannot have."""
    if log.needs_checkpoint and config.checkpoint_role != "user":
        log.warnings.append(f"checkpoint_role is ignored: in a {log.name} log the checkpoint is a user message")
        config = replace(config, checkpoint_role="user")
    # Recalled passages are for one request. In a file they would stay for good, inside the user's own message.
    return replace(config, auto_recall=0)


def restore(arguments: Namespace) -> None:
    """Give back the original of a compacted file."""
    compactor = Compactor(config_from(arguments))
    check_output(arguments)
    with opened(arguments, checked=False) as log:  # Whatever was compacted must come back.
        text = log.restored(lambda view: compactor.restore(view, format=log.format, scope=arguments.scope))
        write_output(arguments, text)
