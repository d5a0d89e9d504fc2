// Showing the view that the address names, and following a store as it grows.

const LEAST_WAIT = 1000; // Milliseconds between two looks at the store.
const main = document.querySelector("main");
const status = document.getElementById("status");
const form = document.getElementById("search");
const KEPT_VIEWS = 30; // For Back and Forward.
const kept = new Map(); // By the id of an entry in the browser's history, the most recently shown last.
let showing = 0;
let current = null;

/** A view has a `title` and `content`. One that can change has `follow` too. */
async function viewFor(place) {
  if (place.query) return searchView(place);
  if (place.conversation && place.ref) return originalView(place);
  if (place.conversation && place.request) return requestView(place);
  if (place.conversation) return conversationView(place);
  const home = await loadHome();
  return IS_FILE ? comparisonView(home) : storeView(home);
}

/** Gives a function that puts the reader back where they are now. An element that leaves the page forgets its scroll. */
function bookmark() {
  const focused = document.activeElement;
  const boxes = [document.scrollingElement, ...main.querySelectorAll(".scroll")].map((box) => [box, box.scrollTop]);
  return () => {
    focused.focus({ preventScroll: true });
    for (const [box, top] of boxes) box.scrollTop = top;
  };
}

/** A new view opens at what its address points out, or else at the top. A control that is in sight keeps the focus. */
function startReading(isFirst) {
  scrollTo(0, 0);
  const target = main.querySelector(".target");
  const focused = document.activeElement;
  const keepsFocus = isFirst || (main.contains(focused) && focused.getBoundingClientRect().top < innerHeight);
  if (target) {
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  } else if (!keepsFocus) {
    filled(main.querySelector("h1"), [], [{ tabindex: -1 }]).focus({ preventScroll: true });
  }
  main.querySelector("pre mark")?.scrollIntoView({ block: "center" });
}

function keep(view) {
  if (!history.state) history.replaceState(`${performance.timeOrigin} ${showing}`, "");
  kept.delete(history.state);
  kept.set(history.state, view);
  if (kept.size > KEPT_VIEWS) kept.delete(kept.keys().next().value);
}

/** Show the view that the address names: made anew, unless it is given as the reader left it. */
async function show(earlier = null) {
  const turn = ++showing;
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  main.setAttribute("aria-busy", "true");
  const view = earlier ?? await viewFor(place).catch((error) => ({
    title: "Cannot be shown",
    content: [crumbs(), html("h1", "This cannot be shown"), card(null, html("p", error.message))],
    hasFailed: true,
  }));
  if (turn !== showing) return; // The reader has gone on meanwhile.

  if (current) current.goBack = bookmark();
  current = view;
  document.title = `${visible(excerpt(view.title, 80))} · ctxfold`;
  form.elements.query.value = place.query ?? place.words ?? "";
  refill(main, view.content);
  main.removeAttribute("aria-busy");
  if (earlier) view.goBack();
  else startReading(turn === 1);
  status.textContent = "";
  if (!IS_FILE && view.follow) follow(view, turn);
  if (!view.hasFailed) keep(view);
}

async function follow(view, turn) {
  while (turn === showing) {
    const started = performance.now();
    if (!document.hidden) {
      const trouble = await view.follow().then(() => "", (error) => error.message);
      const text = trouble || "Following new requests";
      if (turn === showing && status.textContent !== text) status.textContent = text;
      status.classList.toggle("bad", Boolean(trouble));
    }
    // A large store takes longer to read, and should not keep a core busy.
    const wait = Math.max(LEAST_WAIT, 10 * (performance.now() - started));
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}

// The browser tells of no change when the address stays the same, so that view is made anew here.
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const wanted = address({ query: form.elements.query.value.trim() });
  if (wanted === location.hash) show();
  else location.assign(wanted);
});
addEventListener("click", (event) => {
  if (event.target.closest("a")?.href !== location.href || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  show();
});
addEventListener("hashchange", () => show(kept.get(history.state)));
history.scrollRestoration = "manual";
show();
