// A search, and the original that a hit opens.

const FIRST_HITS = 50; // That a store is asked for.
const LONGEST_MARK = 200; // Characters of a line that has none of the words.

function wordsOf(query) {
  return query.toLowerCase().split(/\s+/).filter(Boolean);
}

/** A line in the spelling that has all the words: as it stands, or with its escapes read. Null if neither has. */
function spellingWith(line, words) {
  const hasAll = (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => lower.includes(word));
  };
  return [line, unescaped(line)].find(hasAll) ?? null;
}

/** The start and end of each place where a text has the whole query, or else its words, or else parts of those. */
function spansOf(text, query) {
  const words = wordsOf(query).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const parts = query.match(/[\p{L}\p{N}]+/gu) ?? [];
  for (const pattern of [words.join("\\s+"), words.join("|"), parts.join("|")].filter(Boolean)) {
    const found = [...text.matchAll(new RegExp(pattern, "giu"))];
    if (found.length) return found.map((match) => [match.index, match.index + match[0].length]);
  }
  return [];
}

/** A store ranks its `most` best hits. In a file they are all the lines that have all the words, in order. */
async function search(query, most) {
  if (!IS_FILE) return fetched("search", { query, most });
  const words = wordsOf(query);
  const hits = [];
  for (const [at, { title }] of (await loadHome()).transcripts.entries()) {
    const conversation = String(at + 1);
    for (const [ref, piece] of (await loadConversation({ conversation })).pieces.entries()) {
      if (piece.mark) continue;
      const speaker = piece.kind === "call" ? labelOf(null, piece) : SPEAKERS[piece.role];
      for (const [index, line] of textOf(piece).split("\n").entries()) {
        const text = spellingWith(line, words);
        if (text) hits.push({ conversation, title, ref, line: index + 1, text, speaker });
      }
    }
  }
  return { hits, has_more: false };
}

function hitList(hits, query) {
  const item = (hit) => {
    const place = { ...ownerOf(hit), ref: hit.ref, line: hit.line, words: query };
    const where = link(place, hit.is_near ? `${excerpt(hit.title, 80)}, line ${number(hit.line)}` : `Line ${number(hit.line)}`);
    const text = around(hit.text, spansOf(hit.text, query)[0]?.[0] ?? 0);
    return html("li.hit", facts(where, hit.speaker), html("code", withMarks(text, spansOf(text, query))));
  };
  return longList("ol.lines", hits, item, { first: 10 });
}

/** A card for each conversation's matches, so that none crowds out another's, and then one for what is only near. */
function hitCards(hits, query) {
  const groups = new Map();
  for (const hit of hits.filter((one) => !one.is_near)) {
    const key = `${hit.scope} ${hit.conversation}`;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(hit);
  }
  const matches = (group) => {
    const title = [excerpt(group[0].title, 140), html("span.size", pluralize(group.length, "match", "matches"))];
    return card(title, hitList(group, query));
  };
  const near = hits.filter((hit) => hit.is_near);
  const note = "These lines lack some of your words as you typed them. They have a part of them, or something like them.";
  return [[...groups.values()].map(matches), near.length > 0 && card("Only near", html("p.note", note), hitList(near, query))];
}

async function searchView({ query }) {
  const searched = IS_FILE ? "Every message of the transcripts is searched." : "Only what has left a view is searched.";
  const results = html("div");

  async function fill(most) {
    const { hits, has_more: hasMore } = await search(query, most);
    const near = hits.filter((hit) => hit.is_near).length;
    const count = hits.length > near ? pluralize(hits.length - near, "match", "matches") : "No match";
    const lookFurther = () => fill(4 * most).catch((error) => results.prepend(html("p.bad", error.message)));
    refill(
      results,
      facts(hasMore ? `${count} among the best ${number(hits.length)} hits` : count, near > 0 && `${number(near)} only near`, searched),
      hasMore && html("button", { id: "further", click: lookFurther }, "Look for more"),
      hitCards(hits, query),
    );
  }

  await fill(FIRST_HITS);
  return { title: `Search for ${query}`, content: [crumbs(), html("h1", `Search for “${query}”`), results] };
}

async function originalView(place) {
  const { text, conversation } = await loadOriginal(place);
  const lines = text.split("\n");
  const index = Number(place.line) - 1;
  const stored = lines[index];
  let marked = [];
  if (stored !== undefined) {
    const query = place.words ?? "";
    lines[index] = spellingWith(stored, wordsOf(query)) ?? stored;
    const start = lines.slice(0, index).reduce((sum, line) => sum + line.length + 1, 0);
    const spans = spansOf(lines[index], query);
    if (!spans.length) spans.push([0, Math.min(stored.length, LONGEST_MARK)]);
    marked = spans.map((span) => span.map((at) => start + at));
  }
  return {
    title: "Original",
    content: [
      crumbs(link({ ...ownerOf(place), conversation }, "Its conversation")),
      html("h1", "Original"),
      facts(
        !IS_FILE && `ref ${place.ref}`,
        pluralize(lines.length, "line"),
        lines[index] !== stored && `line ${number(index + 1)} is shown with its escapes read`,
      ),
      card(null, textBlock(lines.join("\n"), LONG, marked)),
    ],
  };
}
