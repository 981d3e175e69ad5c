// Shows Markdown. The server turns it into HTML that can run nothing and fetch nothing.

import { call } from "./api.js";
import { copyButton, make } from "./dom.js";

/** The milliseconds between two requests, while a reply streams. */
const PAUSE = 100;

/** @type {Map<HTMLElement, string>} */
const waiting = new Map();
let isRendering = false;

/** @type {(element: HTMLElement, text: string) => Promise<void>} */
export async function showMarkdown(element, text) {
  waiting.set(element, text);
  if (isRendering) return;
  isRendering = true;
  // All the turns of a conversation go in one request.
  await null;
  while (waiting.size > 0) {
    const batch = [...waiting];
    waiting.clear();
    const answer = call("markdown", { texts: batch.map(([, text]) => text) }).then((response) => response.json());
    /** @type {{ html?: string[] }} */
    const { html } = await answer.catch(() => ({}));
    for (const [index, [element, text]] of batch.entries()) {
      element.classList.toggle("plain", !html);
      if (html) fill(element, html[index]);
      else element.textContent = text;
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
  }
  isRendering = false;
}

/**
 * Leaves alone the blocks that have not changed, so that a selection in them survives.
 * @type {(element: HTMLElement, html: string) => void}
 */
function fill(element, html) {
  const fresh = Object.assign(make("div", ""), { innerHTML: html });
  for (const link of fresh.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  for (const pre of fresh.querySelectorAll("pre")) {
    const language = pre.firstElementChild?.className.replace("language-", "") ?? "";
    const copy = copyButton("Copy code", () => pre.textContent);
    const block = make("div", "code", make("div", "note", make("span", "", language), copy));
    pre.replaceWith(block);
    block.append(pre);
  }
  const [old, blocks] = [[...element.childNodes], [...fresh.children]];
  const changed = blocks.findIndex((block, index) => !block.isEqualNode(old[index] ?? null));
  const kept = changed < 0 ? blocks.length : changed;
  for (const node of old.slice(kept)) node.remove();
  element.append(...blocks.slice(kept));
}
