// Making elements. A string always becomes a text node, so nothing from a transcript is ever parsed as markup.

// Characters that would be invisible, or would reorder the text around them.
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;
const PAGE_LENGTH = 50; // Items that a long list starts with.
const STEP = 200; // Items that it adds at a time.

function visible(text) {
  const spelt = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replaceAll("\r\n", "\n").replace(CONTROL, spelt);
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false && value !== "";
}

function nodes(children) {
  const present = children.flat(Infinity).filter(isPresent);
  return present.map((child) => (child instanceof Node ? child : visible(String(child))));
}

/** Attributes come first, if there are any. One whose value is a function is a listener. */
function filled(element, classes, content) {
  if (classes.length) element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  for (const node of nodes(content)) element.append(node);
  return element;
}

/** As in `html("p.note", {id: "first"}, "Some text")`. */
function html(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElement(tag), classes, content);
}

function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

/** Replace what an element holds. If the focus was in it, the same control gets it again. */
function refill(element, ...content) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren();
  for (const node of nodes(content)) element.append(node);
  if (!focused) return;
  const isSame = (other) => (focused.id ? other.id === focused.id : focused.href && other.href === focused.href);
  [...element.querySelectorAll("[id], a")].find(isSame)?.focus({ preventScroll: true });
}

function card(title, ...content) {
  return html("section.card", title && html("h2", title), content);
}

/** A `details` whose content is made when it is first opened. */
function disclosure(selector, summary, makeContent, isOpen = false) {
  const details = html(selector, html("summary", summary));
  const fill = () => details.children.length === 1 && details.append(...nodes([makeContent()]));
  details.addEventListener("toggle", fill);
  if (isOpen) {
    details.open = true;
    fill();
  }
  return details;
}

/** A list that makes only its `first` and `last` items, with a button between them for the others. */
function longList(selector, items, makeItem, { first = PAGE_LENGTH, last = 0 } = {}) {
  const make = (from, to) => items.slice(from, to).map((item, at) => makeItem(item, from + at));
  const end = items.length - last;
  if (first + 5 >= end) return html(selector, make(0, items.length));

  let shown = first;
  const label = () => {
    if (end - shown <= STEP) return `Show ${number(end - shown)} more`;
    return `Show ${STEP} more, of ${number(end - shown)}`;
  };
  const button = html("button", { click: showMore }, label());
  const gap = html("li.gap", button);
  function showMore() {
    const more = make(shown, Math.min(end, shown + STEP));
    shown += more.length;
    gap.before(...more);
    if (shown < end) button.textContent = label();
    else gap.remove();
    more[0].tabIndex = -1;
    more[0].focus();
  }
  return html(selector, make(0, first), gap, make(end, items.length));
}

/** On a phone each row becomes a block, in which each cell shows its column's title. */
function table(titles, rows) {
  const head = html("tr", titles.map((title) => html("th", { scope: "col" }, title)));
  const row = (cells) => html("tr", cells.map((cell, at) => html("td", { "data-title": titles[at] }, cell)));
  return html("table.rows", html("thead", head), html("tbody", rows.map(row)));
}

/** The address of a view. All that a view depends on is in it, so that it survives a reload. */
function address(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => isPresent(value)))}`;
}

function link(place, ...content) {
  return html("a", { href: address(place) }, content);
}
