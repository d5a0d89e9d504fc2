import { MARK, redirect } from "../common/redirect.mjs";

const USUAL_RESERVE = 16384;

export default function (pi) {
  redirect();

  pi.on("before_provider_headers", ({ headers }, { model, sessionManager }) => {
    const compaction = pi.getSettings().compaction;
    const ofModel = compaction?.modelOverrides?.[`${model?.provider}/${model?.id}`];
    const reserve = ofModel?.reserveTokens ?? compaction?.reserveTokens ?? USUAL_RESERVE;
    headers[MARK] = String(Math.max(0, (model?.contextWindow ?? 0) - reserve));
    headers["x-ctxfold-session"] = sessionManager.getSessionId();
  });

  pi.registerMcpServer("ctxfold", {
    url: process.env.CTXFOLD_TOOLS,
    headers: { Authorization: `Bearer ${process.env.CTXFOLD_RUN}` },
    exposure: "direct",
  });
}
