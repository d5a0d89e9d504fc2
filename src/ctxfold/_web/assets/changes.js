// What left a view beside what stood in for it, and what a replayed agent then lacked.

/** Some agents end each request with a notice that the next one lacks. That is no change worth a mark. */
function isChanged(request) {
  return Boolean(request.changes?.some((change) => change.how !== "agent" || change.original.length > 1));
}

function titleOf(change) {
  return `${CHANGES[change.how] ?? change.how}${change.on_arrival ? " as it arrived" : ""}`;
}

/** An earlier clip of the same part can follow the original, and is not counted again. */
function partsOf(change) {
  return change.is_of_one_part ? change.original.slice(0, 1) : change.original;
}

/** As in "Cleared: 12 parts". */
function summaryOf(conversation, request) {
  const counts = new Map();
  for (const change of request.changes) {
    // A fold's original from the store is one text, of any number of parts.
    const isCounted = request.view || change.is_of_one_part;
    counts.set(titleOf(change), (counts.get(titleOf(change)) ?? 0) + (isCounted ? partsOf(change).length : 0));
  }
  return [...counts].map(([title, count]) => (count ? `${title}: ${pluralize(count, "part")}` : title)).join(". ");
}

function reasonOf(request, change) {
  if (change.layer === "guard" && change.on_arrival) return "larger than one result may be";
  if (change.layer === "recall") return "the user's new message refers to it";
  return request.reason ?? "";
}

function causeOf(timeline, request, change) {
  if (!change.layer) {
    const isOurs = !["agent", "provider"].includes(change.how);
    return facts(isOurs && timeline.name && `By the strategy ${timeline.name}`, isOurs && request.reason && `Reason: ${request.reason}`);
  }
  const purpose = LAYERS[change.layer];
  const reason = reasonOf(request, change);
  const did = request.layers[change.layer];
  return facts(
    html("span", "Layer ", html("strong", change.layer), purpose && `, which ${purpose}`),
    reason && `Reason: ${reason}`,
    did && `On this request it ${did}`,
  );
}

/** Gives, for a piece that stands in for something, a link to the change that last put it there. */
function originalLinks(requests, index, place) {
  const found = new Map();
  for (let at = index; isPresent(at); at = requests[at].after) {
    for (const [change, { stand_in: standIn }] of (requests[at].changes ?? []).entries()) {
      for (const piece of standIn) if (!found.has(piece)) found.set(piece, { request: at + 1, change: change + 1 });
    }
  }
  return (piece) => found.has(piece) && link({ ...place, ...found.get(piece) }, "See the original");
}

/** Some pieces in a box, with a button that shows them whole and without it. `makeContent` is told which is wanted. */
function side(title, conversation, numbers, makeContent, offer = "Read it whole") {
  const size = numbers.length > 0 && html("span.size", pluralize(tokensOf(conversation, numbers), "token"));
  const box = html("div.scroll", { tabindex: 0, role: "group", "aria-label": title }, makeContent(false));
  const isLong = ({ text }) => text.length > SHORT.characters || text.split("\n").length > SHORT.lines;
  const hasMore = numbers.length > 1 || numbers.some((at) => isLong(conversation.pieces[at]));
  const button = html("button.quiet", { click: toggle, "aria-expanded": "false" }, offer);
  function toggle() {
    const isWhole = box.classList.toggle("whole");
    refill(box, makeContent(isWhole));
    button.textContent = isWhole ? "Show less" : offer;
    button.setAttribute("aria-expanded", isWhole);
  }
  return html("div", html("div.spread.over", html("h3", title, size), hasMore && button), box);
}

function sides(conversation, change, place, { found, more }) {
  const blocks = (numbers, isWhole) => {
    const block = (at) => {
      const options = { sought: at === found?.piece && found.text, more: numbers === change.original && more(at) };
      return pieceBlock(conversation, conversation.pieces[at], isWhole ? WHOLE : LONG, options);
    };
    return numbers.map(block);
  };
  const isShort = change.original.length <= 1 || change.is_of_one_part;
  const offer = isShort ? undefined : `Open all ${pluralize(change.original.length, "part")}`;
  const originals = (isWhole) => (isShort ? blocks(change.original, isWhole) : pieceRows(conversation, change.original, { found, more, isWhole }));
  const standIns = (isWhole) => (change.stand_in.length ? blocks(change.stand_in, isWhole) : html("p.note", "Nothing."));
  if (change.how === "recalled") {
    const stored = (ref) => html("p", IS_FILE ? `ref ${ref}` : link({ ...ownerOf(place), ref }, `The original under ref ${ref}`));
    return [
      side("Where it is from", conversation, change.original, (isWhole) => [originals(isWhole), change.elsewhere.map(stored)], offer),
      side("What came back", conversation, change.stand_in, standIns),
    ];
  }
  return [
    side("The original", conversation, partsOf(change), change.original.length ? originals : () => html("p.note", "Nothing."), offer),
    side("What the model saw instead", conversation, change.stand_in, standIns),
  ];
}

/** Why a fold's count of messages differs from the number of parts that left the view with it. */
function countNote(conversation, change) {
  if (!["checkpoint", "snipped"].includes(change.how) || change.original.length < 2) return null;
  const earlier = change.original.some((at) => conversation.pieces[at].group === "checkpoint");
  return html(
    "p.note.counts",
    `${pluralize(change.original.length, "part")} left the view on this request. A message has a part for each text, call or result.`,
    earlier && " The count of messages includes those that had left earlier, since what stood in for them is replaced too.",
  );
}

/** The changes of one request. The one that the address names is open, or else the first. */
function changeList(conversation, timeline, index, place) {
  const request = timeline.requests[index];
  const more = originalLinks(timeline.requests, index, basePlace(place, timeline));
  const miss = timeline.misses?.[Number(place.miss) - 1];
  const found = miss?.removal && { piece: miss.removal.piece, text: miss.text };
  const chosen = Number(place.change ?? 1) - 1;

  const item = (change, at) => {
    const original = conversation.pieces[change.original[0]];
    const call = conversation.pieces[original?.call];
    const sizes = [partsOf(change), change.stand_in].map((numbers) => number(tokensOf(conversation, numbers)));
    const size = change.how === "recalled" ? `${sizes[1]} tokens` : `${sizes.join(" → ")} tokens`;
    const summary = [html("strong", titleOf(change)), html("span.size", size)];
    if (change.is_of_one_part) summary.push(html("code", excerpt(call ? `${call.name ?? ""} ${textOf(call)}` : textOf(original))));
    const content = () => [
      causeOf(timeline, request, change),
      countNote(conversation, change),
      html("div.sides", sides(conversation, change, place, { found, more })),
    ];
    const details = disclosure("details.row.change", summary, content, at === chosen);
    if (at === chosen && place.change) details.firstChild.classList.add("target");
    return html("li", details);
  };
  return longList("ol.plain", request.changes, item, { first: Math.max(12, chosen + 1) });
}

/** `misses` are numbers in the timeline's list. */
function missList(timeline, misses, place) {
  const item = (at) => {
    const { request, kind, text, is_cut: isCut, removal } = timeline.misses[at];
    let cause = "No change removed it.";
    if (removal) {
      const change = timeline.requests[removal.request - 1].changes[removal.change];
      const there = { ...place, request: removal.request, change: removal.change + 1, miss: at + 1 };
      cause = [link(there, `${titleOf(change)} at request ${number(removal.request)}`), change.layer && `, by ${change.layer}`];
    }
    return html(
      "li.miss",
      html("span", link({ ...place, request }, `Request ${number(request)}`)),
      html("span.soft", MISSES[kind]),
      html("code", text.trim(), isCut && "…"),
      html("span", cause),
    );
  };
  return longList("ol.lines", misses, item, { first: 20 });
}
