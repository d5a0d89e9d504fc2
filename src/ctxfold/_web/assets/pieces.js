// Showing the text of a message's parts.

const SHORT = { characters: 700, lines: 8 };
const LONG = { characters: 60_000, lines: 2000 }; // A browser takes seconds to lay out much more.
const WHOLE = { characters: Infinity, lines: Infinity };

function labelOf(conversation, piece) {
  if (piece.mark) return MARKS[piece.mark] ?? piece.mark;
  switch (piece.kind) {
    case "text":
      return SPEAKERS[piece.role];
    case "thinking":
      return "Reasoning";
    case "call":
      return `Call to ${piece.name ?? "a tool"}`;
    case "result": {
      const tool = piece.name ?? conversation.pieces[piece.call]?.name;
      return `${piece.failed ? "Failed result" : "Result"}${tool ? ` of ${tool}` : ""}`;
    }
    case "tool":
      return `Tool ${piece.name}`;
    case "summary":
      return "Provider's summary";
    case "original":
      return "Original";
    case "lost":
      return "Lost from the store";
    default:
      return `${SPEAKERS[piece.role]}: ${piece.name ?? "other content"}`;
  }
}

function tokensOf(conversation, numbers) {
  return numbers.reduce((sum, at) => sum + conversation.pieces[at].tokens, 0);
}

/** A text as far as a limit, with a button for the rest. `marked` is the start and the end of a span to point out. */
function textBlock(text, limit, marked = null) {
  let end = Math.min(text.length, limit.characters);
  if (end < text.length && /[\ud800-\udbff]/.test(text[end - 1])) end += 1; // The cut would split a character.
  if (limit.lines < end) end = text.slice(0, end).split("\n", limit.lines).join("\n").length;
  if (marked && marked[1] > end) end = text.length;
  const pre = html("pre");
  const show = (length) => {
    if (!marked) return refill(pre, text.slice(0, length));
    return refill(pre, text.slice(0, marked[0]), html("mark", text.slice(...marked)), text.slice(marked[1], length));
  };
  if (text.length - end < 80) end = text.length; // The button would take more room than it saves.
  show(end);
  if (end === text.length) return pre;

  let isWhole = false;
  const offer = `Show all ${number(text.length)} characters`;
  const button = html("button.quiet", { click: toggle, "aria-expanded": "false" }, offer);
  function toggle() {
    isWhole = !isWhole;
    show(isWhole ? text.length : end);
    button.textContent = isWhole ? "Show less" : offer;
    button.setAttribute("aria-expanded", isWhole);
  }
  return [pre, button];
}

function pieceText(piece, limit, sought = "") {
  // In a call's arguments the text is escaped, as JSON.
  const spelling = sought && [sought, JSON.stringify(sought).slice(1, -1)].find((one) => piece.text.includes(one));
  const start = spelling ? piece.text.indexOf(spelling) : -1;
  const unshown = `About ${pluralize(piece.unshown ?? 0, "token")} of media or encrypted content, which is not shown.`;
  return [
    piece.text && textBlock(piece.text, limit, start < 0 ? null : [start, start + spelling.length]),
    piece.unshown > 0 && html("p.note", unshown),
  ];
}

function pieceHeading(conversation, piece) {
  return [swatch(piece.group, labelOf(conversation, piece)), html("span.size", pluralize(piece.tokens, "token"))];
}

/** A piece with its text in sight. `more` goes at the end of its heading. */
function pieceBlock(conversation, piece, limit, { sought = "", more = null } = {}) {
  const heading = html("div.heading", pieceHeading(conversation, piece), more);
  return html(`div.piece.${piece.group}`, heading, pieceText(piece, limit, sought));
}

/** Pieces on a line each, which opens. One of them may be `found`, and is then open. `more` gives a piece's link. */
function pieceRows(conversation, numbers, { found = null, more = () => null } = {}) {
  const row = (at) => {
    const piece = conversation.pieces[at];
    const isFound = at === found?.piece;
    const summary = [pieceHeading(conversation, piece), html("code", excerpt(piece.text))];
    const content = () => html("div", more(at), pieceText(piece, LONG, isFound && found.text));
    return html("li", disclosure("details.row", summary, content, isFound));
  };
  return longList("ol.plain", numbers, row, { first: Math.max(PAGE_LENGTH, numbers.indexOf(found?.piece) + 1) });
}
