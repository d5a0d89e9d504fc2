// Where documents come from: this file, if they are embedded in it, or else the server.

const IS_FILE = Boolean(document.getElementById("home"));

function embedded(name) {
  const element = document.getElementById(name);
  if (!element) throw new Error("This file has no such transcript.");
  return JSON.parse(element.textContent);
}

async function fetched(name, query = {}) {
  const response = await fetch(`${name}?${new URLSearchParams(query)}`).catch(() => {
    throw new Error("ctxfold ui does not answer. If it was started again, open the address that it printed.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

let embeddedHome = null;

async function loadHome() {
  if (!IS_FILE) return fetched("home");
  embeddedHome ??= embedded("home");
  return embeddedHome;
}

/** What names a conversation in an address. */
function ownerOf(place) {
  return { conversation: place.conversation, scope: place.scope ?? "" };
}

let held = { key: null, conversation: null };

/** Only the last one is held, since a conversation has all of its text. */
async function loadConversation(place) {
  const key = address(ownerOf(place));
  if (held.key !== key) {
    const conversation = IS_FILE ? embedded(`conversation-${place.conversation}`) : await fetched("conversation", ownerOf(place));
    held = { key, conversation };
  }
  return held.conversation;
}

/** Add what the server has learnt since. `conversation.known` changes if there was anything. */
async function catchUp(conversation, place) {
  const known = conversation.known;
  const { pieces, messages, timelines, ...rest } = await fetched("conversation", { ...ownerOf(place), known });
  if (conversation.known !== known) return; // Another view has caught up meanwhile.
  const joined = (earlier, later) => (rest.continues ? earlier.concat(later) : later);
  Object.assign(conversation, rest, {
    pieces: joined(conversation.pieces, pieces),
    messages: joined(conversation.messages, messages),
  });
  conversation.timelines[0].requests = joined(conversation.timelines[0].requests, timelines[0].requests);
}

/** Where requests were not stored, the server sends them all again with each new one. */
function isSameRequest(one, other) {
  return one === other || JSON.stringify(one) === JSON.stringify(other);
}

function timelineOf(conversation, place) {
  const timeline = conversation.timelines.find(({ name }) => !place.strategy || name === place.strategy);
  if (!timeline) throw new Error(`This replay has no strategy named ${place.strategy}.`);
  return timeline;
}

/** The numbers of a view's messages. Each view is stored as new messages and stretches of an earlier view. */
function viewOf(requests, index) {
  const chain = [];
  for (let at = index; at !== null; at = requests[at].after) chain.push(requests[at].view);
  const view = [];
  for (const items of chain.reverse()) {
    // Most views open as the one before did. That stretch stays in place, so that a step costs only what it adds.
    const kept = Array.isArray(items[0]) && items[0][0] === 0 ? items[0][1] : 0;
    const spelt = (item) => (Array.isArray(item) ? view.slice(item[0], item[0] + item[1]) : [item]);
    const rest = items.slice(kept ? 1 : 0).flatMap(spelt);
    view.length = kept;
    for (const message of rest) view.push(message);
  }
  return view;
}

/** In a file, the number of a piece serves as its ref. */
async function loadOriginal(place) {
  if (!IS_FILE) return fetched("original", { ...ownerOf(place), ref: place.ref });
  const piece = (await loadConversation(place)).pieces[Number(place.ref)];
  if (!piece) throw new Error("This transcript has no such text.");
  return { text: textOf(piece), conversation: place.conversation };
}
