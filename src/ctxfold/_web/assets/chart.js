// Tokens over requests. A chart is drawn at the size that it has on screen, so its labels stay legible on a phone.

const MARGIN = { left: 44, right: 8, top: 18, bottom: 38 };
const HEADROOM = 1.5; // Of the budget, among lines. A view that never shrinks would flatten all the others.

/** Round numbers from 0. */
function ticks(most, about) {
  const rough = Math.max(1, most / about);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * unit).find((one) => one >= rough);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, at) => at * step);
}

/**
 * The axes, and a cursor that the pointer and the arrow keys move. `read` gives what to draw, now and on `redraw`:
 * its `count` of requests, `most` tokens, `budget`, and `shapes(frame)`. `describe` gives what is said of a request.
 */
function chart({ read, describe, placeOf, selected = null, height = 260, widestCursor = Infinity }) {
  const readout = html("div.readout");
  const cursor = svg("rect.cursor");
  const label = "Tokens in view, request by request. Arrow keys choose a request, and Enter opens it.";
  const plot = html("div.plot", { id: selected !== null && "chart", role: "slider", tabindex: 0, "aria-label": label });
  let data, frame, current = selected;

  function select(index) {
    current = index;
    const shown = Math.min(current ?? Infinity, data.count - 1); // With no choice it follows the newest.
    const width = Math.min(widestCursor, Math.max(2, frame.x(1) - frame.x(0)));
    filled(cursor, [], [{ x: frame.x(shown + 0.5) - width / 2, width, y: MARGIN.top, height: frame.y(0) - MARGIN.top }]);
    const position = { "aria-valuenow": shown + 1, "aria-valuetext": `Request ${shown + 1}` };
    filled(plot, [], [{ "aria-valuemin": 1, "aria-valuemax": data.count, ...position }]);
    refill(readout, describe(shown));
  }

  function redraw() {
    data = read();
    const width = plot.clientWidth || 600;
    const inner = width - MARGIN.left - MARGIN.right;
    const x = (requests) => MARGIN.left + (inner * requests) / data.count;
    const y = (tokens) => height - MARGIN.bottom - ((height - MARGIN.top - MARGIN.bottom) * tokens) / data.most;
    frame = { x, y, inner };
    const level = (selector, tokens) => svg(selector, { x1: x(0), x2: x(data.count), y1: y(tokens), y2: y(tokens) });
    const grid = ticks(data.most, 5).map((tokens) => [
      level("line", tokens),
      svg("text.end", { x: x(0) - 6, y: y(tokens) + 4 }, SHORT_NUMBERS.format(tokens)),
    ]);
    const requests = ticks(data.count, inner / 80).slice(1).map((request) => {
      const isAtEdge = x(request - 0.5) > width - 20;
      return svg(isAtEdge ? "text.end" : "text.middle", { x: x(request - 0.5), y: height - 4 }, number(request));
    });
    const budget = data.budget <= data.most && [
      level("line.budget", data.budget),
      svg("text.budget", { x: x(0) + 4, y: y(data.budget) - 5 }, `budget ${number(data.budget)}`),
    ];
    refill(plot, svg("svg", { width, height, "aria-hidden": "true" }, grid, requests, data.shapes(frame), budget, cursor));
    select(current);
  }

  const within = (index) => Math.max(0, Math.min(data.count - 1, index));
  const pointedAt = (event) => {
    const share = (event.clientX - plot.getBoundingClientRect().left - MARGIN.left) / frame.inner;
    return within(Math.floor(share * data.count));
  };
  const open = (index) => location.assign(address(placeOf(index)));
  // A finger is too wide to hit one request, so it only moves the cursor, and the link under the chart opens it.
  let pointerType = "mouse";
  plot.addEventListener("pointermove", (event) => select(pointedAt(event)));
  plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && select(selected));
  plot.addEventListener("pointerdown", (event) => (pointerType = event.pointerType));
  plot.addEventListener("click", (event) => (pointerType === "mouse" ? open : select)(pointedAt(event)));
  plot.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const now = within(current ?? Infinity);
    const page = Math.ceil(data.count / 20);
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageDown: -page, PageUp: page, Home: -Infinity, End: Infinity };
    if (event.key === "Enter") open(now);
    else if (event.key in moves) select(within(now + moves[event.key]));
    else return;
    event.preventDefault();
  });

  redraw();
  let drawnWidth = 0;
  new ResizeObserver(() => {
    if (plot.clientWidth !== drawnWidth) redraw();
    drawnWidth = plot.clientWidth;
  }).observe(plot);
  return { element: html("div.chart", plot, readout), redraw };
}

function largest(values) {
  return values.reduce((most, value) => Math.max(most, value), 1);
}

/** With more requests than pixels, neighbours share a column. The largest stands for them, so no peak is hidden. */
function columns(sizes, frame) {
  const step = Math.ceil(sizes.length / frame.inner);
  const found = [];
  for (let start = 0; start < sizes.length; start += step) {
    const together = sizes.slice(start, start + step);
    const index = start + Math.max(0, together.indexOf(largest(together)));
    found.push({ start, end: start + together.length, index });
  }
  return found;
}

/** A conversation's tokens, split by kind, over a mark for each request that was changed or had a miss. */
function stackedChart(conversation, timeline, place, options = {}) {
  const placeOf = (index) => ({ ...place, request: index + 1 });
  const missed = new Set(timeline.misses?.map((miss) => miss.request - 1));

  function shapes(frame) {
    const { requests } = timeline;
    const shown = columns(requests.map((request) => request.tokens), frame);
    const edge = (groups) => shown.flatMap(({ start, end, index }) => {
      const y = frame.y(requests[index].split.slice(0, groups).reduce((sum, size) => sum + size, 0)).toFixed(1);
      return [`${frame.x(start).toFixed(1)},${y}`, `${frame.x(end).toFixed(1)},${y}`];
    });
    const bands = conversation.groups.map((group, at) => {
      return svg(`polygon.${group}`, { points: [...edge(at + 1), ...edge(at).reverse()].join(" ") });
    });
    const marks = (selector, below, has) => shown.map(({ start, end }) => {
      const isMarked = requests.slice(start, end).some((request, at) => has(request, start + at));
      const width = Math.max(2, Math.min(10, 0.7 * (frame.x(end) - frame.x(start))));
      const x = frame.x((start + end) / 2) - width / 2;
      return isMarked && svg(selector, { x, width, y: frame.y(0) + below, height: 7, rx: 1 });
    });
    return [bands, marks("rect.changed", 4, isChanged), marks("rect.missed", 13, (_, index) => missed.has(index))];
  }

  function read() {
    const peak = largest(timeline.requests.map((request) => request.tokens));
    const budget = timeline.requests.at(-1).budget ?? conversation.budget;
    const most = 1.04 * (budget < 2 * peak ? Math.max(peak, budget) : peak);
    return { count: timeline.requests.length, most, budget, shapes };
  }

  function describe(index) {
    const { requests } = timeline;
    const title = `Request ${number(index + 1)}`;
    const kinds = conversation.groups.map((group, at) => {
      const isUsed = requests.some((request) => request.split[at] > 0);
      return isUsed && swatch(group, GROUPS[group], html("span.size", number(requests[index].split[at])));
    });
    return [
      html("strong", html("a", { id: "chosen", href: address(placeOf(index)) }, title), `: ${pluralize(requests[index].tokens, "token")}`),
      kinds,
      requests.some(isChanged) && swatch("changed", "Changed"),
      missed.size > 0 && swatch("missed", "Missed something"),
    ];
  }

  return chart({ read, describe, placeOf, ...options });
}

/** A line for each strategy that played a transcript. */
function lineChart({ runs, budget }, place) {
  const peak = largest(runs.map((run) => largest(run.tokens)));
  const most = Math.min(HEADROOM * budget, 1.04 * (budget < 2 * peak ? Math.max(peak, budget) : peak));

  function shapes(frame) {
    const lines = runs.map(({ tokens }, at) => {
      const points = columns(tokens, frame).map(({ index }) => `${frame.x(index + 0.5)},${frame.y(tokens[index])}`);
      // A line of one point is drawn as a dot only if the point is given twice.
      return svg(`polyline.${strategyColour(at)}`, { points: [points[0], ...points].join(" ") });
    });
    return lines.reverse(); // The first strategy is on top.
  }

  const placeOf = (index, run = runs[0]) => ({ ...place, strategy: run.name, request: index + 1 });
  const describe = (index) => [
    html("strong", `Tokens at request ${number(index + 1)}`),
    runs.map((run, at) => swatch(strategyColour(at), run.name, html("span.size", number(run.tokens[index])))),
  ];
  const read = () => ({ count: runs[0].tokens.length, most, budget, shapes });
  return chart({ read, describe, placeOf, widestCursor: 1 });
}

function strategyColour(at) {
  return `strategy${at % 8}`;
}
