// The plan's editor. Live updates pass it by, so it holds the revision that it was opened on.

import { fetchPage } from "./live.js";

const place = () => document.querySelector("#editor");
const shownRevision = () => document.querySelector("#plan").dataset.revision;

const moves = {
  add(button) {
    const item = document.getElementById(button.dataset.template).content.firstElementChild.cloneNode(true);
    button.parentElement.querySelector("[data-items]").append(item);
    item.querySelector("textarea").focus();
  },
  remove(button, item) {
    item.closest(".list").lastElementChild.focus();
    item.remove();
  },
  // It is the neighbour that moves, so that the button keeps the focus.
  up: (_, item) => item.previousElementSibling?.matches(":enabled") && item.after(item.previousElementSibling),
  down: (_, item) => item.nextElementSibling && item.before(item.nextElementSibling),
  cancel: closeEditor,
};

export function closeEditor() {
  place().replaceChildren();
  document.querySelector("#edit-plan").focus();
}

export function editedPlan(form, button) {
  const field = (step, name) => step.querySelector(`[data-field=${name}]`).value;
  const checks = (part) => [...part.querySelectorAll("[data-field=check]")].map((box) => box.value.trim()).filter(Boolean);
  const steps = [...form.querySelectorAll("[data-step]")].map((step) => ({
    id: step.dataset.step,
    goal: field(step, "goal"),
    success: field(step, "success"),
    checks: checks(step),
  }));
  const hosts = form.elements.hosts.value.split(/[\s,]+/).filter(Boolean);
  return {
    revision: button.name === "overwrite" ? shownRevision() : form.dataset.revision,
    plan: { steps, hosts, checks: checks(form.querySelector("#plan-wide")) },
  };
}

export function offerEditor(complain) {
  const main = document.querySelector("main");
  main.addEventListener("click", async ({ target }) => {
    if (target.dataset.do) moves[target.dataset.do](target, target.closest("[data-item]"));
    if (!target.dataset.edit) return;
    const { page, problem } = await fetchPage(target.dataset.edit);
    if (problem) return complain(problem);
    place().replaceChildren(page.querySelector("form"));
    place().querySelector("textarea:enabled, .add-step").focus();
  });
  main.addEventListener("refreshed", () => {
    const form = place()?.firstElementChild;
    form?.classList.toggle("stale", Number(form.dataset.revision) < Number(shownRevision()));
  });
}
