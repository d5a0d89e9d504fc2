// Runs inside an agent, and sends its requests for a model to the launch's proxy.
// The agent's plugin marks those requests with a header. All others go on as they were.
import { createHash } from "node:crypto";
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

// The mark's value is the size at which the agent compacts by itself.
export const MARK = "x-ctxfold-compacts-at";

const INSTALLED = Symbol.for("ctxfold.redirect");
const names = new Map();

export function redirect() {
  // An agent can load its plugins again.
  if (globalThis[INSTALLED]) return;
  globalThis[INSTALLED] = true;

  globalThis.fetch = new Proxy(globalThis.fetch, {
    apply(fetch, self, [input, options]) {
      const headers = new Headers(options?.headers ?? input?.headers);
      // A request that is signed for AWS cannot be changed.
      if (!headers.has(MARK) || headers.get("authorization")?.startsWith("AWS4-")) return fetch(input, options);
      const url = new URL(input.url ?? input);
      const ours = `${process.env.CTXFOLD_PROXY}/${nameOf(url.origin)}${url.pathname}${url.search}`;
      return fetch(input.url ? new Request(ours, input) : ours, options);
    },
  });

  // The proxy speaks only HTTP, which an agent falls back to.
  globalThis.WebSocket = new Proxy(globalThis.WebSocket, {
    construct(WebSocket, [url, options], target) {
      if (options?.headers?.[MARK] !== undefined) throw new Error("ctxfold takes HTTP, not WebSocket");
      return Reflect.construct(WebSocket, [url, options], target);
    },
  });
}

// Add a server to the launch's table, which _run/upstreams.py describes.
function nameOf(origin) {
  if (!names.has(origin)) {
    const name = createHash("sha256").update(origin).digest("hex").slice(0, 16);
    const folder = join(process.env.CTXFOLD_FOLDER, "upstreams");
    const draft = join(folder, `.${process.pid}`);
    writeFileSync(draft, JSON.stringify({ url: origin }));
    renameSync(draft, join(folder, name));
    names.set(origin, name);
  }
  return names.get(origin);
}
