// The settings dialog. Its form is the state, and the browser keeps a copy.

import { byId } from "./dom.js";

const STORAGE_KEY = "vicugna.settings";
const NUMBERS = ["temperature", "top_k", "top_p", "min_p", "max_tokens", "seed"];

const dialog = byId("settings", HTMLDialogElement);
const form = /** @type {HTMLFormElement} */ (dialog.firstElementChild);

/** @type {(name: string) => HTMLInputElement} */
const field = (name) => form[name];

/** @type {(name: string) => string} */
export const setting = (name) => field(name).value.trim();

/**
 * The fields of a request that the user has set.
 * @returns {Record<string, unknown>}
 */
export function requestFields() {
  const numbers = NUMBERS.filter(setting).map((name) => [name, Number(setting(name))]);
  const thinking = setting("thinking") ? { enable_thinking: setting("thinking") === "on" } : {};
  return { ...Object.fromEntries(numbers), chat_template_kwargs: thinking };
}

/** @type {(defaults: Record<string, number>) => void} */
export function showDefaults(defaults) {
  for (const name of NUMBERS.slice(0, 4)) field(name).placeholder = String(Number(defaults[name].toPrecision(5)));
}

/** @type {(focused?: string) => void} */
export function openSettings(focused = "system") {
  if (!dialog.open) dialog.showModal();
  field(focused).focus();
}

/** @type {(onClose: () => void) => void} */
export function startSettings(onClose) {
  const applyTheme = () => document.documentElement.setAttribute("data-theme", setting("theme"));
  for (const [name, value] of Object.entries(JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "{}"))) {
    if (field(name)) field(name).value = value;
  }
  applyTheme();
  form.oninput = () => {
    applyTheme();
    localStorage.setItem(STORAGE_KEY, JSON.stringify(Object.fromEntries(new FormData(form))));
  };
  dialog.onclose = onClose;
  byId("open-settings", HTMLElement).onclick = () => openSettings();
}
