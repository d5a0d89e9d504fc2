"""Reading an original whole, or saying what is missing from it."""

from collections.abc import Collection

from ..._core.errors import Damaged, MissingRef
from ..._core.owner import Owner
from ..._stores.base import Store, UncheckedText
from . import damage, unchecked
from .originals import unlinked


def whole_original(store: Store, owner: Owner, ref: str, among: Collection[str] | None = None) -> str:
    """For a checkpoint, the steps of its own fold come first, and then those of each earlier one.

    A ref that is not `among` those given is missing, in the same words, so that nobody learns that it is stored.
    """
    ref = bare(ref)
    cause = absent(ref)
    if among is not None and ref not in among:
        raise MissingRef(cause)
    texts: list[str] = []
    link: str | None = ref
    while link:
        text = store.original(owner, link)
        if text is None:
            if texts:
                cause = f"ref {ref} is not whole: the store has lost its earlier steps, ref {link}. {damage.HEALING}"
            raise damage.missing(store, owner, [link], cause)
        if isinstance(text, UncheckedText):
            if (rest := unchecked.originals(store, owner, link)) is None:
                unsound = f"ref {link} does not agree with the store's records of it. {damage.HEALING}"
                raise Damaged(str(damage.missing(store, owner, [link], unsound)))
            return "\n".join([*texts, *rest])
        text, link = unlinked(link, text)
        texts.append(text)
    return "\n".join(texts)


def bare(ref: str) -> str:
    """A ref as it is stored, from one as it was typed."""
    return ref.strip().removeprefix("ref=").lower()


def absent(ref: str) -> str:
    """What is said of a ref that the store does not have."""
    return f"no original under ref {ref!r:.40}: it was collected, or is in another store or scope"
