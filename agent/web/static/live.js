// Keeps the page current: the server says that something changed, and the page is fetched again and merged in.

import { morph } from "./morph.js";

const main = document.querySelector("main");
const offline = document.querySelector("#offline");
const stamps = new WeakMap();
let latest = Promise.resolve();
let queued = false;
let events;

export async function fetchPage(url) {
  const response = await fetch(url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { page, problem: response.ok ? null : (page.querySelector("#reason") ?? page.body).textContent };
}

// One at a time, so that an old page never lands on a newer one. Calls that come meanwhile share the next.
export function refresh() {
  if (!queued) {
    queued = true;
    latest = latest.then(reload).catch(() => (offline.hidden = false));
  }
  return latest;
}

async function reload() {
  queued = false;
  const { page } = await fetchPage(location.href);
  morph(main, page.querySelector("main"));
  document.title = page.title;
  offline.hidden = true;
  main.dispatchEvent(new Event("refreshed"));
  loadParts(main);
}

function loadParts(root) {
  for (const part of root.querySelectorAll("[data-load]")) {
    if (stamps.get(part) !== part.dataset.stamp && !part.closest("details:not([open])")) loadPart(part);
  }
}

async function loadPart(part) {
  const { stamp, load } = part.dataset;
  stamps.set(part, stamp);
  const { page, problem } = await fetchPage(load).catch(() => ({ problem: "The server does not answer." }));
  if (stamps.get(part) !== stamp) return;
  if (problem) {
    stamps.delete(part);
    part.replaceChildren(Object.assign(document.createElement("p"), { className: "note", textContent: problem }));
  } else {
    morph(part, page.body);
    loadParts(part);
  }
}

// A browser allows a server six connections, so only the tabs in view hold one.
function listen() {
  events?.close();
  if (document.hidden || !main.dataset.events) return;
  events = new EventSource(main.dataset.events);
  events.onmessage = refresh;
  events.onerror = () => (offline.hidden = false);
}

export function keepCurrent() {
  document.addEventListener("visibilitychange", listen);
  main.addEventListener("toggle", (event) => loadParts(event.target), true);
  listen();
  loadParts(main);
}
