"""The commands that rewrite a file."""

from argparse import Namespace

from .._compactor import Compactor
from .._pure import count_tokens, should_compact, validate
from .setup import check_output, config_from, opened, write_output
from .terminal import tell


def compact(arguments: Namespace) -> None:
    """Make a conversation fit a budget, storing whatever is removed."""
    config = config_from(arguments)
    compactor = Compactor(config)
    check_output(arguments)
    with opened(arguments) as log:
        options = {"format": log.format, "scope": arguments.scope, "conversation": arguments.conversation}
        if arguments.force or arguments.focus:
            view = compactor.compact(log.request, focus=arguments.focus, **options)
        elif should_compact(log.request, config, format=log.format):
            view = compactor.prepare(log.request, **options)
        else:
            write_output(arguments, log.source.text)
            tokens = count_tokens(log.request, config, format=log.format)
            tell(f"{tokens:,} tokens: it fits, so it is unchanged (--force compacts it anyway)")
            log.warnings += (f"{problem} (--force repairs it)" for problem in validate(log.request, format=log.format))
            return
        write_output(arguments, log.compacted(view))
        tell(f"{view.report}\noriginals are in {config.store}")


def restore(arguments: Namespace) -> None:
    """Give back the original of a compacted file."""
    compactor = Compactor(config_from(arguments))
    check_output(arguments)
    with opened(arguments) as log:
        text = log.restored(lambda view: compactor.restore(view, format=log.format, scope=arguments.scope))
        write_output(arguments, text)
