import { MARK, redirect } from "../common/redirect.mjs";

const MOST_OUTPUT = 32000;
const USUAL_RESERVE = 20000;

export default async function () {
  redirect();
  let compaction;

  return {
    async config(config) {
      compaction = config.compaction;
    },
    async "chat.headers"({ model: { limit } }, { headers }) {
      const output = Math.min(limit.output, MOST_OUTPUT) || MOST_OUTPUT;
      const reserve = compaction?.reserved ?? Math.min(USUAL_RESERVE, output);
      headers[MARK] = String(Math.max(0, limit.input ? limit.input - reserve : limit.context - output));
    },
  };
}
