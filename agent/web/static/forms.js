// Sends forms as JSON. One that is refused says why and keeps its text.

import { closeEditor, editedPlan } from "./editor.js";
import { refresh } from "./live.js";

const toast = document.querySelector("#toast");

// The proposal that the person has read. One that a live update slips in is refused once, so that it is noticed.
const shownProposal = () => document.querySelector(".approval [name=seen]")?.value;
let readProposal = shownProposal();

export function complain(message, form) {
  const beside = form?.isConnected && form.querySelector(".problem");
  (beside || toast.firstElementChild).textContent = message;
  toast.hidden = Boolean(beside) || !message;
}

function fieldsOf(form, button) {
  const fields = {};
  for (const [name, value] of new FormData(form, button)) {
    fields[name] = form.querySelector(`[name=${name}][data-list]`) ? [...(fields[name] ?? []), value] : value;
  }
  return form.matches(".approval") ? { ...fields, seen: readProposal } : fields;
}

async function post(url, fields) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(fields) });
    const isJson = response.headers.get("Content-Type") === "application/json";
    return isJson ? await response.json() : { error: await response.text() };
  } catch {
    return { error: "The server does not answer. Your text is kept; is `agent ui` still running?" };
  }
}

async function whileBusy(form, button, work) {
  const label = button.textContent;
  const boxes = form.querySelectorAll("textarea, input");
  const setBusy = (busy) => {
    form.ariaBusy = busy ? "true" : null;
    button.textContent = (busy && button.dataset.busy) || label;
    for (const box of boxes) box.readOnly = busy;
  };
  setBusy(true);
  return work.finally(() => setBusy(false));
}

async function submit(form, button) {
  const { post: url, confirm: question } = { ...form.dataset, ...button.dataset };
  if (form.ariaBusy || (question && !confirm(question))) return;
  const isPlan = form.parentElement.id === "editor";
  complain("", form);
  const reply = await whileBusy(form, button, post(url, (isPlan ? editedPlan : fieldsOf)(form, button)));
  if (!reply.error) {
    form.reset();
    form.closest("[data-closes]")?.removeAttribute("open");
  }
  if (reply.go) return location.assign(reply.go);
  await refresh();
  readProposal = shownProposal();
  if (reply.error) complain(reply.error, form);
  else if (isPlan) closeEditor();
}

export function handleForms() {
  toast.lastElementChild.addEventListener("click", () => (toast.hidden = true));
  document.querySelector("main").addEventListener("refreshed", () => (readProposal ??= shownProposal()));
  document.addEventListener("submit", (event) => {
    event.preventDefault();
    const form = event.target;
    if ("go" in form.dataset) location.search = new URLSearchParams(new FormData(form));
    else submit(form, event.submitter);
  });
  document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
    if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) {
      target.form.querySelector("button:not([type])").click();
    }
  });
}
