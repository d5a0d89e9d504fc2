"""The clear layer, which turns old results and media into stubs, and shed, which does so to save bytes."""

from collections.abc import Iterator

from .._core import markers
from .._core.data import readable, well_formed
from .._core.edits import Replace
from .._core.history import Kind, Spot
from .._core.report import some
from .actions import Action, actions
from .checkpoint.wants import matches, wants
from .clip import one_line
from .draft import Draft, Proposal
from .tail import tail_start

_WORTHWHILE = 100  # Tokens. A stub takes about half of this.
_SPENT, _OUTPUT, _RECORD, _FAILURE = range(4)  # The order in which results go.
_BATCH = 0.2  # Of its own trigger: the least that is worth a break of the cache.
_SHED_TO = 0.6  # Of the limits, so that the next screenshot does not break the cache again.


def clear(draft: Draft) -> Proposal:
    """Stub what lies before the tail, least missed first, until the view is down to the target."""
    if not draft.due:
        return _early(draft)
    excess, edits = draft.used - draft.target, []
    for spot, action in _candidates(draft, tail_start(draft)) if excess > 0 else ():
        edit = stub(draft, spot, action)
        if (freed := draft.size_of(spot).tokens - draft.terms.count(edit.text)) > 0:
            edits.append(edit)
            if (excess := excess - freed) <= 0:
                break
    return Proposal(
        edits, f"cleared {some(len(edits), 'old result')}" if edits else "nothing needs clearing before the tail"
    )


def _early(draft: Draft) -> Proposal:
    """Above a threshold of its own, or when the cache has expired, stub the chosen kinds from the oldest on."""
    config = draft.terms.config
    if config.clear_trigger is None or draft.terms.forced:
        return Proposal((), "no compaction is due")
    threshold = draft.amount(config.clear_trigger)
    if draft.used <= threshold and not draft.terms.cache_expired:
        return Proposal((), "under its own trigger")
    edits: list[Replace] = []
    freed, end = 0, tail_start(draft)
    for action in (action for step in draft.steps if step.end <= end for action in actions(step, config)):
        if draft.used - freed <= draft.amount(config.clear_target):
            break
        spot, call = action.pair.result, action.pair.call
        if spot and ("failure" if action.failed else action.kind) in config.clear_kinds and _open(draft, spot):
            edit = stub(draft, spot, action)
        elif (
            config.clear_arguments and action.kind == "write" and action.path and call.slot >= 0 and _open(draft, call)
        ):
            edit = _without_arguments(draft, spot := call, action)
        else:
            continue
        if (gain := draft.size_of(spot).tokens - draft.terms.count(edit.text)) > 0:
            edits.append(edit)
            freed += gain
    if freed < _BATCH * threshold:
        return Proposal((), "too little to clear for a break of the cache")
    return Proposal(edits, f"cleared {some(len(edits), 'old result')}")


def shed(draft: Draft) -> Proposal:
    """Stub the oldest media, in the tail too, when the view has too many bytes or images."""
    if not draft.heavy:
        return Proposal((), "within the limits on bytes and images")
    config, (_, size, images), edits = draft.terms.config, draft.size, []
    for spot in draft.spots(draft.start):
        # The newest step's media have not been seen yet, so they go only if they must.
        share = _SHED_TO if spot.at < draft.steps[-1].start else 1
        held = draft.size_of(spot)
        too_large = size + draft.fixed.bytes > share * config.max_bytes and held.bytes > len(spot.part.text) + 500
        needed = too_large or (images > share * config.max_images and held.images)
        if (
            needed
            and not spot.part.rigid
            and spot.part.kind in (Kind.RESULT, Kind.MEDIA)
            and (spot.part.extra_bytes or spot.part.images)
        ):
            edits.append(stub(draft, spot))
            size, images = size - held.bytes + 500, images - held.images
    return Proposal(edits, f"cleared {some(len(edits), 'attachment')}")


def stub(draft: Draft, spot: Spot, action: Action | None = None) -> Replace:
    """The edit that leaves only what a part was, its outcome and size, and its ref."""
    part, message = spot.part, draft.history.messages[spot.at]
    what = action.brief if action else part.name or "result"
    outcome = f"failed with {one_line(action.error, 160)!r}, " if action and action.failed else "ok, " if action else ""
    images = f"{part.images} images, " if part.kind is Kind.RESULT and part.images else ""
    text = f"{markers.mark('cleared', message.ref(spot.slot), part.id)} {what}: {outcome}{images}"
    text += f"{message.sizes[spot.slot].tokens:,} tokens removed. {draft.hint(message.ref(spot.slot))}"
    return Replace(at=spot.at, slot=spot.slot, text=text.rstrip())


def _without_arguments(draft: Draft, call: Spot, action: Action) -> Replace:
    """The edit that leaves a write its path and its other short arguments."""
    ref = draft.history.messages[call.at].ref(call.slot)
    note = f"{markers.mark('cleared', ref, call.part.id)} Long arguments removed. {draft.hint(ref)}".rstrip()
    short = {key: value for key, value in action.arguments.items() if key != "note" and len(readable(value)) <= 200}
    return Replace(at=call.at, slot=call.slot, text=well_formed(readable({"note": note, **short})))


def _open(draft: Draft, spot: Spot) -> bool:
    """Whether a part may be cleared, and is worth it."""
    edit = draft.edit_of(spot)
    settled = spot.part.rigid or (isinstance(edit, Replace) and not edit.keeps_media)
    return not settled and draft.size_of(spot).tokens > _WORTHWHILE and not draft.protected(spot.at)


def _candidates(draft: Draft, end: int) -> Iterator[tuple[Spot, Action | None]]:
    """Duplicates and superseded reads, then media and the output of commands, then files and records, then failures."""
    # A checkpoint keeps the best of the last two, and a stub keeps none of them.
    last = _OUTPUT if "fold" in draft.terms.config.layers else 2 * _FAILURE
    ranked: list[tuple[int, Spot, Action | None]] = []
    wanted = _wanted(draft)
    repeated: set[str] = set()
    renewed: set[tuple[str, str]] = set()
    for step in reversed(draft.steps):
        for action in reversed(actions(step, draft.terms.config)):
            if spot := action.pair.result:
                superseded = action.kind == "read" and bool(renewed & {(action.path, ""), (action.path, action.range)})
                duplicate = spot.part.text in repeated and not spot.part.images
                record = action.kind in ("read", "other") and not spot.part.images
                rank = _FAILURE if action.failed else _RECORD if record else _OUTPUT
                rank = _SPENT if superseded or duplicate else rank + _FAILURE * (spot[:2] in wanted)
                ranked.append((rank, spot, action))
                if not draft.edit_of(spot):
                    repeated.add(spot.part.text)
                    if not action.failed and (action.kind == "read" or action.content is not None):
                        renewed.add((action.path, action.range))
        ranked += [(_OUTPUT, orphan, None) for orphan in step.orphans]
    ranked += [(_OUTPUT, spot, None) for spot in draft.spots(draft.start, end) if spot.part.kind is Kind.MEDIA]
    for _, spot, cause in sorted((item for item in ranked if item[0] <= last), key=lambda item: (item[0], item[1][:2])):
        if spot.at < end and _open(draft, spot):
            yield spot, cause


def _wanted(draft: Draft) -> set[tuple[int, int]]:
    """The results that the focus or the plan's next items are about."""
    if not (queries := wants(draft)):
        return set()
    pairs = [(call, result) for step in draft.steps for call, result in step.pairs if result]
    texts = [f"{call.part.text[:200]}\n{result.part.text}" for call, result in pairs]
    return {pairs[at][1][:2] for at in matches(queries, texts)}
