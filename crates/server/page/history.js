// Conversations in the browser's storage. Each has a key of its own, so that two tabs do not undo each other's work.

import { showStatus } from "./dom.js";

/**
 * @typedef {object} Turn
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [reasoning]
 * @property {number} [tokens]
 * @property {number} [speed] In tokens per second.
 * @property {string} [fault] Why a reply ended early.
 *
 * @typedef {{ id: string, updated: number, model: string, turns: Turn[] }} Conversation
 */

const PREFIX = "vicugna.chat.1.";

/** @type {(model: string) => Conversation} */
export const blank = (model) => ({
  id: crypto.getRandomValues(new Uint32Array(2)).join(""),
  updated: 0,
  model,
  turns: [],
});

/** @type {(id: string) => Conversation | null} */
export const load = (id) => JSON.parse(localStorage.getItem(PREFIX + id) ?? "null");

/**
 * The newest first.
 * @returns {Conversation[]}
 */
export function all() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  return keys.flatMap((key) => load(key.slice(PREFIX.length)) ?? []).sort((a, b) => b.updated - a.updated);
}

/**
 * If another tab has changed it meanwhile, both versions are kept.
 * @type {(conversation: Conversation) => void}
 */
export function save(conversation) {
  if ((load(conversation.id)?.updated ?? 0) > conversation.updated) conversation.id = blank("").id;
  conversation.updated = Date.now();
  try {
    localStorage.setItem(PREFIX + conversation.id, JSON.stringify(conversation));
  } catch {
    showStatus("The browser's storage is full, so this conversation is not saved. Delete an old one to make room.");
  }
}

/** @type {(id: string) => void} */
export const remove = (id) => localStorage.removeItem(PREFIX + id);
