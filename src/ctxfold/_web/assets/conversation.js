// A conversation's page: its tokens over requests, its changes and its misses.

/** What names one timeline in an address. */
function basePlace(place, timeline) {
  return { ...ownerOf(place), strategy: timeline.name };
}

function crumbs(...links) {
  return html("nav.crumbs", { "aria-label": "Where this is" }, link({}, IS_FILE ? "Comparison" : "Conversations"), links);
}

/** Links to the same view under each strategy. */
function strategyLinks(conversation, timeline, place) {
  const tab = ({ name }, at) => {
    const href = address({ ...place, strategy: name });
    return html("a", { id: `strategy-${at}`, href, "aria-current": name === timeline.name && "page" }, swatch(strategyColour(at), name));
  };
  return timeline.name && html("nav.tabs", { "aria-label": "Strategy" }, conversation.timelines.map(tab));
}

/** A request that was not stored has no number, and is known by the length of its history. */
function requestName(request, index) {
  return request.view ? `Request ${number(index + 1)}` : `After message ${number(request.length)}`;
}

function sizeChange(request) {
  if (request.before === undefined) return request.view ? pluralize(request.tokens, "token") : "";
  return `${number(request.before)} → ${number(request.tokens)} tokens`;
}

/** `update` only adds rows, so that the list stays as the reader has opened it, with the focus where it was. */
function changedRequests(conversation, timeline, place) {
  const element = html("div");
  let shown = [];
  const item = ([index, request]) => {
    const layers = [...new Set(request.changes.map((change) => change.layer))].filter(Boolean);
    const reason = request.reason ?? reasonOf(request, request.changes[0]);
    return html(
      "li.changed-request",
      html("span", link({ ...place, request: index + 1 }, requestName(request, index))),
      html("span", summaryOf(conversation, request)),
      html("span.soft", [layers.join(", "), reason].filter(Boolean).join(": ")),
      html("span.size", sizeChange(request)),
    );
  };
  function update() {
    const changed = [...timeline.requests.entries()].filter(([, request]) => isChanged(request));
    const continues = shown.length > 0 && isSameRequest(shown.at(-1), changed[shown.length - 1]);
    if (continues) element.firstChild.append(...changed.slice(shown.length).map(item));
    else if (changed.length) refill(element, longList("ol.lines", changed, item, { first: 15, last: 10 }));
    else refill(element, html("p.note", "Nothing has been changed. The model saw all that the agent sent."));
    shown = changed;
  }
  return { element, update };
}

function compactionTable(events) {
  const row = (event) => [when(event.time), event.reason, number(event.tokens_before), number(event.tokens_after)];
  return table(["When", "Reason", "Tokens before", "Tokens after"], events.map(row));
}

function missCard(timeline, place) {
  const note = "Text that the agent went on to use, or that the user had typed, and that was not in view.";
  if (!timeline.misses.length) return card("Misses", html("p.note", "None. Every name, quoted line, recent step and user turn was in view."));
  return card(pluralize(timeline.misses.length, "miss", "misses"), html("p.note", note), missList(timeline, [...timeline.misses.keys()], place));
}

async function conversationView(given) {
  const conversation = await loadConversation(given);
  const timeline = timelineOf(conversation, given);
  const place = basePlace(given, timeline);
  const hasViews = () => Boolean(timeline.requests[0]?.view);
  const tokens = hasViews() ? stackedChart(conversation, timeline, place) : null;
  const [about, stored] = [html("div"), html("div")];
  const changes = changedRequests(conversation, timeline, place);
  let drawn = conversation.known;

  function fill() {
    const lost = conversation.unreadable > 0 && `${pluralize(conversation.unreadable, "request")} cannot be shown, as the store has lost an earlier one`;
    refill(about, facts(conversation.facts, !IS_FILE && hasViews() && pluralize(timeline.requests.length, "request"), lost));
    if (conversation.compactions && !hasViews()) {
      const note = "Its requests were not stored, so only what was removed can be shown. ctxfold run and ctxfold serve with --local or --record store every request.";
      refill(stored, card("Compactions", html("p.note", note), conversation.compactions.length > 0 && compactionTable(conversation.compactions)));
    }
    changes.update();
  }

  fill();
  return {
    title: conversation.title,
    content: [
      crumbs(),
      html("h1", IS_FILE ? conversation.title : excerpt(conversation.title, 140)),
      about,
      strategyLinks(conversation, timeline, place),
      tokens ? card("Tokens in view", html("p.note", "Choose a request to read it as the model saw it."), tokens.element) : stored,
      card("Changes", changes.element),
      timeline.misses && missCard(timeline, place),
    ],
    async follow() {
      await catchUp(conversation, place);
      if (hasViews() !== Boolean(tokens)) return show();
      if (drawn !== conversation.known) tokens?.redraw();
      drawn = conversation.known;
      fill();
    },
  };
}
