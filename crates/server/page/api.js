// Calls to the server. Paths are relative, so that the page also works under a proxy's prefix.

import { setting } from "./settings.js";

/**
 * @typedef {{ predicted_n: number, predicted_per_second: number }} Timings
 * @typedef {{ content?: string, reasoning_content?: string }} Delta
 * @typedef {{ choices: { delta: Delta, finish_reason: string | null }[], timings?: Timings }} Chunk
 */

export class Refusal extends Error {
  /** @param {{ code: number, message: string }} error */
  constructor({ code, message }) {
    super(code === 401 ? "This server needs an API key. Enter it in the settings." : message);
    this.code = code;
  }
}

/** @type {(path: string, body?: object, signal?: AbortSignal) => Promise<Response>} */
export async function call(path, body, signal) {
  const headers = new Headers(setting("key") ? { Authorization: `Bearer ${setting("key")}` } : {});
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.error ?? { code: response.status, message: `The server answered ${response.status}.` });
}

/**
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* streamChat(request, signal) {
  const response = await call("v1/chat/completions", { ...request, stream: true }, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Refusal(chunk.error);
      yield chunk;
    }
  }
  throw new Error("The connection ended before the reply did.");
}
