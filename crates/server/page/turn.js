// One message, with its buttons.

import { button, copyButton, iconButton, make, makeComposer } from "./dom.js";
import { showMarkdown } from "./markdown.js";

/** @import { Turn } from "./history.js" */

/** @type {(turn: Turn, resend: (text: string) => void) => HTMLElement} */
export function questionView(turn, resend) {
  const edit = iconButton("edit", "Edit", () => {
    const field = Object.assign(make("textarea", "", turn.content), { ariaLabel: "Edited message" });
    const send = () => field.value.trim() && resend(field.value);
    const cancel = () => {
      view.replaceChildren(...shown);
      edit.focus();
    };
    const editor = make(
      "div",
      "editor",
      field,
      make("div", "buttons", button("", "Cancel", cancel), button("primary", "Send again", send)),
    );
    editor.onkeydown = (event) => {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      cancel();
    };
    view.replaceChildren(editor);
    makeComposer(field, send)();
    field.focus();
    field.selectionStart = field.value.length;
  });
  const shown = [
    make("div", "text plain", turn.content),
    make(
      "div",
      "actions",
      copyButton("Copy", () => turn.content),
      edit,
    ),
  ];
  const view = make("article", "turn user", ...shown);
  return view;
}

/** @type {(turn: Turn, regenerate: () => void) => { view: HTMLElement, update: (isBusy: boolean) => void }} */
export function replyView(turn, regenerate) {
  const [summary, thoughts] = [make("summary", ""), make("div", "plain")];
  const reasoning = make("details", "reasoning", summary, thoughts);
  const [text, fault, speed] = [make("div", "text"), make("p", "fault"), make("span", "note speed")];
  const buttons = [copyButton("Copy", () => turn.content), iconButton("again", "Regenerate", regenerate)];
  const view = make("article", "turn assistant", reasoning, text, fault, make("div", "actions", ...buttons, speed));

  /** @param {boolean} isBusy */
  const update = (isBusy) => {
    view.ariaBusy = String(isBusy);
    reasoning.hidden = !turn.reasoning;
    summary.textContent = isBusy && !turn.content ? "Thinking…" : "Reasoning";
    thoughts.textContent = turn.reasoning ?? "";
    fault.textContent = turn.fault ?? "";
    speed.textContent = turn.speed ? `${turn.speed.toFixed(1)} tokens/s · ${turn.tokens} tokens` : "";
    if (turn.content) showMarkdown(text, turn.content);
  };
  update(false);
  return { view, update };
}
