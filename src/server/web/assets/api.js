import { readEvents } from "./events.js";

const UNREACHABLE = "The server cannot be reached.";
const CUT_SHORT = "The connection closed before the reply had ended.";
const TIMEOUT_MS = 10_000;

/** The API key is missing or wrong. */
export class KeyError extends Error {}

/** The server's routes. Each failure is an Error whose message is meant for the user. */
export class Api {
  key = "";

  async json(path) {
    const response = await this.#fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.json();
  }

  /** It needs no key, so a bad one must not stop it. */
  async metrics() {
    const response = await fetch("metrics", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(await reasonFor(response));
    return response.text();
  }

  /** Yields the chunks of a streamed reply. */
  async *stream(path, body, signal) {
    const response = await this.#fetch(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...body, stream: true }),
      signal,
    });
    try {
      for await (const data of readEvents(response)) {
        if (data === "[DONE]") return;
        const chunk = JSON.parse(data);
        if (chunk.error) throw new Error(chunk.error.message);
        yield chunk;
      }
    } catch (error) {
      // That is how fetch reports a broken connection.
      if (!(error instanceof TypeError)) throw error;
    }
    throw new Error(CUT_SHORT);
  }

  async #fetch(path, options) {
    const headers = { ...options.headers };
    if (this.key) headers.Authorization = `Bearer ${asHeaderBytes(this.key)}`;
    const response = await fetch(path, { ...options, headers }).catch((cause) => {
      throw new Error(UNREACHABLE, { cause });
    });
    if (response.status === 401) {
      throw new KeyError(this.key ? "The API key is wrong." : "This server needs an API key.");
    }
    if (!response.ok) throw new Error(await reasonFor(response));
    return response;
  }
}

/** fetch sends one byte for each character of a header, and the server expects UTF-8. */
const asHeaderBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/** A proxy's error has no JSON body. */
async function reasonFor(response) {
  const body = await response.json().catch(() => null);
  const status = `${response.status} ${response.statusText}`.trim();
  return body?.error?.message ?? `The server answered ${status}.`;
}
