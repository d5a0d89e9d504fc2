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

/** A text in which each JSON string is as it reads. */
function unescaped(text) {
  if (!text.includes("\\")) return text;
  return text.replace(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"?/g, (string) => {
    try {
      return `"${JSON.parse(string)}"`;
    } catch {
      return string; // JSON has no such string, so its backslashes mean something else.
    }
  });
}

/** A piece's text as it reads. A call's arguments are JSON, unless its tool takes free text. */
function textOf(piece) {
  return piece.kind === "call" && /^\s*\{/.test(piece.text) ? unescaped(piece.text) : piece.text;
}

/** `spans` has the start and the end of each stretch to point out, in order. */
function withMarks(text, spans) {
  const marks = spans.map(([start, end], at) => [text.slice(spans[at - 1]?.[1] ?? 0, start), html("mark", text.slice(start, end))]);
  return [marks, text.slice(spans.at(-1)?.[1] ?? 0)];
}

/** A text as far as a limit, with a button for the rest. It is whole if a `marked` span lies beyond that. */
function textBlock(text, limit, marked = []) {
  let end = Math.min(text.length, limit.characters);
  if (end < text.length && /[\ud800-\udbff]/.test(text[end - 1])) end += 1; // The cut would split a character.
  if (limit.lines < end) end = text.slice(0, end).split("\n", limit.lines).join("\n").length;
  if (marked.at(-1)?.[1] > end) end = text.length;
  const pre = html("pre");
  const show = (length) => refill(pre, withMarks(text.slice(0, length), marked));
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
  const text = textOf(piece);
  const start = sought ? text.indexOf(sought) : -1;
  const unshown = `About ${pluralize(piece.unshown ?? 0, "token")} of media or encrypted content, which is not shown.`;
  return [
    text && textBlock(text, limit, start < 0 ? [] : [[start, start + sought.length]]),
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
function pieceRows(conversation, numbers, { found = null, more = () => null, isWhole = false } = {}) {
  const row = (at) => {
    const piece = conversation.pieces[at];
    const isFound = at === found?.piece;
    const summary = [pieceHeading(conversation, piece), html("code", excerpt(textOf(piece)))];
    const content = () => html("div", more(at), pieceText(piece, isWhole ? WHOLE : LONG, isFound && found.text));
    return html("li", disclosure("details.row", summary, content, isWhole || isFound));
  };
  const first = isWhole ? numbers.length : Math.max(PAGE_LENGTH, numbers.indexOf(found?.piece) + 1);
  return longList("ol.plain", numbers, row, { first });
}
