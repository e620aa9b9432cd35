// Makes a part of the page match new HTML, and leaves alone what a person has typed, opened or selected.

export function morph(old, fresh) {
  const byKey = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [byKey.get(keyOf(node))?.shift(), node]);
  const kept = new Set();
  for (const node of [...byKey.values()].flat()) {
    if (holdsTyping(node)) kept.add(node);
    else node.remove();
  }
  let next = old.firstChild;
  for (const [match, node] of pairs) {
    while (kept.has(next)) next = next.nextSibling;
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? node, next);
    if (match) update(match, node);
  }
}

function holdsTyping(node) {
  const fields = node.querySelectorAll?.("textarea, input:not([type])") ?? [];
  return [...fields].some((field) => field.value !== field.defaultValue);
}

function keyOf(node) {
  return `${node.nodeName} ${node.id || node.dataset?.load || node.classList?.[0] || ""}`;
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("[data-keep], [aria-busy]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (!old.matches("[data-load]")) morph(old, fresh);
}
