import { readFile } from "node:fs/promises";

import { MARK, redirect } from "../common/redirect.mjs";

const USUAL_RESERVE = 16384;
const STATUS_EVERY = 1000; // Milliseconds.

export default function (pi) {
  redirect();

  pi.on("before_provider_headers", ({ headers }, { model, sessionManager }) => {
    const compaction = pi.getSettings().compaction;
    const ofModel = compaction?.modelOverrides?.[`${model?.provider}/${model?.id}`];
    const reserve = ofModel?.reserveTokens ?? compaction?.reserveTokens ?? USUAL_RESERVE;
    headers[MARK] = String(Math.max(0, (model?.contextWindow ?? 0) - reserve));
    headers["x-ctxfold-session"] = sessionManager.getSessionId();
  });

  // The footer has a place for each extension, so this takes none from the user's.
  let timer;
  pi.on("session_start", (_, { hasUI, ui }) => {
    const show = () => readFile(process.env.CTXFOLD_STATUS, "utf8").then((line) => ui.setStatus("ctxfold", line.trim()));
    // The proxy may not have written the file yet.
    if (hasUI) timer = setInterval(() => show().catch(() => {}), STATUS_EVERY).unref();
  });
  pi.on("session_shutdown", () => clearInterval(timer));

  pi.registerMcpServer("ctxfold", {
    url: process.env.CTXFOLD_TOOLS,
    headers: { Authorization: `Bearer ${process.env.CTXFOLD_RUN}` },
    exposure: "direct",
  });
}
