// A request's page: what changed on it, and its view as the model saw it.

function requestLinks(timeline, index, place) {
  const { requests } = timeline;
  const step = (id, text, to) => {
    if (to < 0 || to >= requests.length) return html("span.button", { id, tabindex: -1, role: "link", "aria-disabled": "true" }, text);
    return html("a.button", { id, href: address({ ...place, request: to + 1 }) }, text);
  };
  const hasViews = Boolean(requests[index].view);
  return [
    hasViews && step("previous", "← Previous", index - 1),
    hasViews && step("next", "Next →", index + 1),
    step("previous-change", "← Previous change", requests.findLastIndex((request, at) => at < index && isChanged(request))),
    step("next-change", "Next change →", requests.findIndex((request, at) => at > index && isChanged(request))),
  ];
}

function viewCard(conversation, timeline, index, place) {
  const view = viewOf(timeline.requests, index);
  const originalOf = originalLinks(timeline.requests, index, place);
  const frame = conversation.messages[timeline.requests[index].frame];
  const list = html("div");

  function fill(isWhole) {
    const limit = isWhole ? WHOLE : SHORT;
    const piece = (at) => pieceBlock(conversation, conversation.pieces[at], limit, { more: originalOf(at) });
    const message = (at, position) => {
      return html("li.message", html("span.position", position + 1), html("div", conversation.messages[at].map(piece)));
    };
    refill(list, longList("ol.plain", view, message, isWhole ? { first: view.length } : { first: 3, last: 25 }));
  }

  fill(false);
  const inFull = html("input", { type: "checkbox", change: (event) => fill(event.target.checked) });
  const fixed = [swatch("fixed", "System prompt and tools"), html("span.size", pluralize(tokensOf(conversation, frame), "token"))];
  return card(
    "What the model saw",
    html("p.note.spread", pluralize(view.length, "message"), html("label", inFull, " Show everything in full")),
    frame.length > 0 && disclosure("details.row", fixed, () => pieceRows(conversation, frame)),
    list,
  );
}

async function requestView(given) {
  const conversation = await loadConversation(given);
  const timeline = timelineOf(conversation, given);
  const place = basePlace(given, timeline);
  const index = Number(given.request) - 1;
  if (!timeline.requests[index] && !IS_FILE) await catchUp(conversation, place);
  const request = timeline.requests[index];
  if (!request) throw new Error(`This conversation has no request ${given.request}.`);

  const name = requestName(request, index);
  const count = html("span.soft");
  const links = html("nav.buttons", { "aria-label": "Other requests" });
  const tokens = request.view && stackedChart(conversation, timeline, place, { selected: index, height: 170 });
  const misses = [...(timeline.misses?.keys() ?? [])].filter((at) => timeline.misses[at].request === index + 1);
  let drawn = conversation.known;
  function fill() {
    refill(count, request.view && ` of ${number(timeline.requests.length)}`);
    refill(links, requestLinks(timeline, index, place));
  }

  fill();
  return {
    title: `${name}, ${conversation.title}`,
    content: [
      crumbs(link(place, excerpt(conversation.title, 80))),
      html("h1", name, count),
      facts(
        sizeChange(request),
        request.reason && `compacted: ${request.reason}`,
        request.shadow !== undefined && `sent unchanged in shadow mode; a view would have had ${pluralize(request.shadow, "token")}`,
        request.is_side && "on the side, and not a step of the agent's",
        request.model,
        request.time && when(request.time),
      ),
      strategyLinks(conversation, timeline, { ...place, request: index + 1 }),
      card(null, links, tokens?.element),
      misses.length > 0 && card("What it missed", missList(timeline, misses, place)),
      request.changes && card("What changed", changeList(conversation, timeline, index, given)),
      request.view && viewCard(conversation, timeline, index, place),
    ],
    async follow() {
      await catchUp(conversation, place);
      if (!isSameRequest(timeline.requests[index], request)) return show();
      if (drawn === conversation.known) return;
      drawn = conversation.known;
      fill();
      tokens?.redraw();
    },
  };
}
