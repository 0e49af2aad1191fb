/**
 * A turn is a prompt and what has arrived of its reply, as plain data that can be stored.
 * Its times are in seconds since the request, as the browser saw them.
 */
export const newTurn = (prompt) => ({
  prompt,
  reply: "",
  reasoning: "",
  usage: null,
  first: null, // The time and token count of the first chunk with a token.
  elapsed: 0,
  ending: null, // A finish_reason, "stopped" or "error". Null while it runs.
  error: "",
});

/** Takes in a chunk of either route. */
export function addChunk(turn, chunk, elapsed) {
  const [choice] = chunk.choices;
  turn.reply += choice?.delta?.content ?? choice?.text ?? "";
  turn.reasoning += choice?.delta?.reasoning ?? "";
  turn.ending ??= choice?.finish_reason ?? null;
  turn.usage = chunk.usage ?? turn.usage;
  turn.elapsed = elapsed;
  const tokens = turn.usage?.completion_tokens;
  if (tokens > 0) turn.first ??= { elapsed, tokens };
}

/** The request for the last of `turns`, to a model whose task is "chat" or "completion". */
export function requestFor(turns, { task, model, contextLength, system, sampling }) {
  const { prompt } = turns.at(-1);
  const stream_options = { include_usage: true, continuous_usage_stats: true };
  const shared = { model, stream_options, ...sampling };
  if (task === "completion") {
    // The route's own default of 16 tokens would look like a fault.
    const max_tokens = Math.min(256, Math.floor(contextLength / 2));
    return { path: "v1/completions", body: { max_tokens, ...shared, prompt } };
  }
  // Templates insist that the roles alternate, so a turn without a reply is left out.
  const history = turns
    .filter((turn) => turn.reply)
    .flatMap((turn) => [
      { role: "user", content: turn.prompt },
      { role: "assistant", content: turn.reply },
    ]);
  const opening = system ? [{ role: "system", content: system }] : [];
  const messages = [...opening, ...history, { role: "user", content: prompt }];
  return { path: "v1/chat/completions", body: { ...shared, messages } };
}
