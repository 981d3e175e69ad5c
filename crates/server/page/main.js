// The open conversation, and the reply that is being written.

import { call, Refusal, streamChat } from "./api.js";
import { byId, explain, makeComposer, showStatus } from "./dom.js";
import { blank, load, remove, save } from "./history.js";
import { openSettings, requestFields, setting, showDefaults, startSettings } from "./settings.js";
import { listConversations, showMenu } from "./sidebar.js";
import { questionView, replyView } from "./turn.js";

/** @import { Conversation, Turn } from "./history.js" */

const [picker, draft] = [byId("model", HTMLSelectElement), byId("draft", HTMLTextAreaElement)];
const [turns, scroller, stopButton] = ["turns", "scroller", "stop"].map((id) => byId(id, HTMLElement));

let conversation = blank("");
/** @type {AbortController | null} */
let writing = null;
let followsEnd = true;

/** @param {Conversation} next */
function open(next) {
  stop();
  conversation = load(next.id) ?? next;
  if ([...picker.options].some((option) => option.value === conversation.model)) picker.value = conversation.model;
  showMenu(false);
  show();
  draft.focus();
}

/** @param {Conversation} old */
function discard(old) {
  if (old.id === conversation.id) open(blank(picker.value));
  remove(old.id);
  showList();
}

function showList() {
  listConversations(conversation.id, open, discard);
  history.replaceState(null, "", conversation.turns.length > 0 ? `#${conversation.id}` : location.pathname);
}

function show() {
  /** @type {(turn: Turn, index: number) => HTMLElement} */
  const view = (turn, index) =>
    turn.role === "user"
      ? questionView(turn, (text) => answer(index, text))
      : replyView(turn, () => answer(index)).view;
  turns.replaceChildren(...conversation.turns.map(view));
  followsEnd = true;
  showList();
}

function stop() {
  writing?.abort();
}

/**
 * Answers the first `kept` turns and a new question, if there is one. Later exchanges stay in the old conversation.
 * @type {(kept: number, question?: string) => Promise<void>}
 */
async function answer(kept, question) {
  stop();
  const earlier = conversation.turns.slice(0, kept);
  if (conversation.turns.slice(kept + 1).some((turn) => turn.role === "user")) conversation = blank("");
  const own = Object.assign(conversation, { model: picker.value, turns: earlier });
  if (question) own.turns.push({ role: "user", content: question });
  const request = { ...requestFields(), model: own.model, messages: messages(own.turns) };
  showStatus("");
  save(own);
  show();

  /** @type {Turn} */
  const reply = { role: "assistant", content: "" };
  const index = own.turns.push(reply) - 1;
  const { view, update } = replyView(reply, () => answer(index));
  const controller = new AbortController();
  turns.append(view);
  // At once, since whoever stops a reply may go on to load or delete its conversation.
  controller.signal.onabort = () => {
    setWriting(null);
    update(false);
    save(own);
    showList();
  };
  setWriting(controller);
  update(true);
  draft.focus();
  try {
    await write(reply, streamChat(request, controller.signal), () => update(!controller.signal.aborted));
  } catch (error) {
    if (!controller.signal.aborted) reply.fault = explain(error);
  }
  controller.abort();
}

/** @param {Turn[]} said */
function messages(said) {
  const system = setting("system") ? [{ role: "system", content: setting("system") }] : [];
  return [...system, ...said.map(({ role, content, reasoning }) => ({ role, content, reasoning_content: reasoning }))];
}

/** @type {(reply: Turn, chunks: ReturnType<typeof streamChat>, update: () => void) => Promise<void>} */
async function write(reply, chunks, update) {
  let [started, tokens] = [0, 0];
  for await (const { choices, timings } of chunks) {
    const [{ delta, finish_reason }] = choices;
    reply.content += delta.content ?? "";
    if (delta.reasoning_content) reply.reasoning = (reply.reasoning ?? "") + delta.reasoning_content;
    if (finish_reason === "length")
      reply.fault = "The reply was cut short: it reached the limit of tokens or filled the context.";
    // Until the server's own figures come with the last chunk, each chunk counts as a token.
    started ||= performance.now();
    const seconds = (performance.now() - started) / 1000;
    reply.tokens = timings?.predicted_n ?? ++tokens;
    reply.speed = timings?.predicted_per_second ?? (seconds > 0.3 ? (tokens - 1) / seconds : 0);
    update();
  }
}

/** @param {AbortController | null} controller */
function setWriting(controller) {
  writing = controller;
  byId("send", HTMLElement).hidden = Boolean(controller);
  stopButton.hidden = !controller;
}

function send() {
  if (writing || !draft.value.trim()) return;
  const question = draft.value;
  draft.value = "";
  fitDraft();
  answer(conversation.turns.length, question);
}

/** @returns {Promise<boolean>} Whether a key is needed and none has been given. */
async function findModels() {
  try {
    /** @type {{ models: { name: string, capabilities?: string[] }[] }} */
    const { models } = await (await call("v1/models")).json();
    const chatting = models.filter((model) => model.capabilities?.includes("completion") ?? true);
    const chosen = picker.value || conversation.model;
    picker.replaceChildren(...chatting.map(({ name }) => new Option(name, name, false, name === chosen)));
    showStatus(chatting.length > 0 ? "" : "This server has no model to chat with.");
    findDefaults();
  } catch (error) {
    showStatus(explain(error));
    if (error instanceof Refusal && error.code === 503) setTimeout(findModels, 500);
    if (error instanceof Refusal && error.code === 401 && !setting("key")) return true;
  }
  return false;
}

/** A model that is not loaded has none to show yet. */
function findDefaults() {
  const props = call(`props?${new URLSearchParams({ model: picker.value, autoload: "false" })}`);
  props.then(async (answer) => showDefaults((await answer.json()).default_generation_settings.params)).catch(() => {});
}

const fitDraft = makeComposer(draft, send);
byId("composer", HTMLElement).onsubmit = (event) => {
  event.preventDefault();
  send();
};
byId("new", HTMLElement).onclick = () => open(blank(picker.value));
stopButton.onclick = () => {
  stop();
  draft.focus();
};
picker.onchange = findDefaults;
document.onkeydown = (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) {
    showMenu(false);
    stop();
  } else if ((event.ctrlKey || event.metaKey) && event.shiftKey && event.code === "KeyO") {
    event.preventDefault();
    open(blank(picker.value));
  }
};
// The view follows a growing reply, unless the reader has scrolled up.
let lastTop = 0;
scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
  followsEnd = isAtEnd || (followsEnd && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
};
new ResizeObserver(() => followsEnd && scroller.scrollTo(0, scroller.scrollHeight)).observe(turns);
addEventListener("storage", showList);
addEventListener("pagehide", stop);

startSettings(findModels);
open(load(location.hash.slice(1)) ?? conversation);
const needsKey = await findModels();
if (needsKey) openSettings("key");
