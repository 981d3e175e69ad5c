// Small helpers for making and finding elements.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @type {(className: string, content: Node | string, action: () => void) => HTMLButtonElement} */
export const button = (className, content, action) =>
  Object.assign(make("button", className, content), { type: "button", onclick: action });

/** @type {(name: string) => SVGElement} */
function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

/** @type {(name: string, label: string, action: () => void) => HTMLButtonElement} */
export const iconButton = (name, label, action) =>
  Object.assign(button("icon", icon(name), action), { title: label, ariaLabel: label });

/** @type {(label: string, text: () => string) => HTMLButtonElement} */
export function copyButton(label, text) {
  const element = iconButton("copy", label, async () => {
    // The Clipboard API is absent from a page that is served over plain HTTP to another machine.
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(text());
    } else {
      const field = document.body.appendChild(make("textarea", "", text()));
      field.select();
      document.execCommand("copy");
      field.remove();
    }
    element.replaceChildren(icon("done"));
    setTimeout(() => element.replaceChildren(icon("copy")), 1500);
  });
  return element;
}

/**
 * Makes a field grow with its text, and Enter send it. On a touch screen, Enter starts a line.
 * @type {(field: HTMLTextAreaElement, send: () => void) => () => void}
 */
export function makeComposer(field, send) {
  const fit = () => {
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight + field.offsetHeight - field.clientHeight}px`;
  };
  field.oninput = fit;
  field.onkeydown = (event) => {
    if (
      event.key !== "Enter" ||
      event.shiftKey ||
      event.isComposing ||
      matchMedia("(hover: none) and (pointer: coarse)").matches
    )
      return;
    event.preventDefault();
    send();
  };
  return fit;
}

/** @type {(text: string) => void} */
export function showStatus(text) {
  byId("status", HTMLElement).textContent = text;
}

/** @type {(error: unknown) => string} */
export const explain = (error) => (error instanceof Error ? error.message : String(error));
