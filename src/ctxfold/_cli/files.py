"""The commands that rewrite a file."""

from argparse import Namespace

from .._compactor import Compactor
from .._formats.request import open_request
from .._pure import count_tokens, should_compact, validate
from .setup import check_output, config_from, opened, write_output
from .terminal import tell


def compact(arguments: Namespace) -> None:
    """Make a conversation fit a budget, storing whatever is removed."""
    config = config_from(arguments)
    compactor = Compactor(config)
    check_output(arguments)
    with opened(arguments) as log:
        options = {**log.options, "scope": arguments.scope, "conversation": arguments.conversation}
        forced = arguments.force or arguments.focus
        if not forced and not should_compact(log.request, config, **log.options):
            write_output(arguments, log.source.text)
            tokens = count_tokens(log.request, config, **log.options)
            reason = open_request(log.request, log.format).off_limits or "it fits (--force compacts it anyway)"
            tell(f"{tokens:,} tokens, unchanged: {reason}")
            log.warnings += (f"{problem} (--force repairs it)" for problem in validate(log.request, format=log.format))
            return
        if forced or log.needs_checkpoint:
            view = compactor.compact(log.request, focus=arguments.focus, **options)
        else:
            view = compactor.prepare(log.request, **options)
        write_output(arguments, log.source.text if view.request == log.request else log.compacted(view))
        tell(f"{view.report}\noriginals are in {config.store}")


def restore(arguments: Namespace) -> None:
    """Give back the original of a compacted file."""
    compactor = Compactor(config_from(arguments))
    check_output(arguments)
    with opened(arguments) as log:
        text = log.restored(lambda view: compactor.restore(view, format=log.format, scope=arguments.scope))
        write_output(arguments, text)
