// The home of a store.

function conversationItem(row) {
  const figure = (title, value) => html("span.figure", html("small", title), isPresent(value) ? value : "–");
  return html(
    "li.conversation",
    html(
      "div",
      link(ownerOf(row), excerpt(row.title, 140)),
      facts(
        row.agent,
        row.folder,
        row.is_side && "on the side",
        !row.agent && row.scope && `scope ${row.scope}`,
        row.last_used > 0 && when(row.last_used),
      ),
    ),
    figure("Requests", row.requests > 0 && number(row.requests)),
    figure("Tokens in view", row.size && number(row.size)),
    figure("Compactions", number(row.compactions)),
    figure(row.shadowed ? "Would save" : "Saved", row.saving),
  );
}

function storeView(first) {
  const [about, list] = [html("div"), html("div")];
  let shown = null;

  function fill(home) {
    if (JSON.stringify(home) === shown) return;
    shown = JSON.stringify(home);
    refill(about, facts(pluralize(home.conversations.length, "conversation"), home.saving));
    const nothing = "Nothing yet. Start an agent with ctxfold run, and its conversation appears here.";
    const options = { first: Math.max(PAGE_LENGTH, list.querySelectorAll(".conversation").length) };
    refill(list, home.conversations.length ? longList("ol.lines", home.conversations, conversationItem, options) : html("p.note", nothing));
  }

  fill(first);
  return {
    title: "Conversations",
    content: [html("h1", "Conversations"), about, card(null, list)],
    follow: async () => fill(await loadHome()),
  };
}
