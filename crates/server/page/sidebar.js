// The list of conversations, which on a phone slides in.

import { button, byId, iconButton, make } from "./dom.js";
import { all } from "./history.js";

/** @import { Conversation } from "./history.js" */

const menu = byId("menu", HTMLElement);

/** @type {(isShown: boolean) => void} */
export function showMenu(isShown) {
  document.body.classList.toggle("has-menu", isShown);
  menu.ariaExpanded = String(isShown);
  if (isShown) byId("new", HTMLElement).focus();
}

/** @type {(current: string, open: (it: Conversation) => void, discard: (it: Conversation) => void) => void} */
export function listConversations(current, open, discard) {
  const entries = all().map((conversation) => {
    const title = conversation.turns[0].content.trim().slice(0, 80);
    const link = button("title", title, () => open(conversation));
    link.ariaCurrent = String(conversation.id === current);
    const bin = iconButton("delete", `Delete “${title}”`, () => confirm(`Delete “${title}”?`) && discard(conversation));
    return make("li", "entry", link, bin);
  });
  byId("conversations", HTMLElement).replaceChildren(...entries);
}

menu.onclick = () => showMenu(true);
byId("veil", HTMLElement).onclick = () => showMenu(false);
