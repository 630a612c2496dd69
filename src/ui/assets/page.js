// @ts-check
// Keeps the page current, and adds what HTML alone cannot do. The server renders everything.

// Tabs poll, because a browser gives one host six connections, and a stream for each tab would use them up.
const PAUSE_MS = 750;
const DEADLINE_MS = 10_000;
const COPIED_MS = 1500;

let lastHtml = "";
let lastAnswer = new Date();
let newestRequest = 0;
/** @type {Element | null} The name in a list from which the panel was opened. */
let opener = null;

/** @param {Node} node */
function keyOf(node) {
  const key = node instanceof Element ? node.id || node.getAttribute("data-key") : "";
  return `${node.nodeName} ${key ?? ""}`;
}

/**
 * Makes `shown` look like `wanted` and keeps its nodes, so that scroll position, focus and selection stay.
 * @param {Node} shown
 * @param {Node} wanted
 */
function morph(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (!(shown instanceof Element && wanted instanceof Element)) {
    shown.nodeValue = wanted.nodeValue;
    return;
  }
  // A tab that comes back from the background keeps its diff until the server has read it again.
  if (wanted.hasAttribute("data-pending")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // These two are the reader's, and not the server's.
    if (name === "open" || name === "data-copied" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const spare = Map.groupBy(shown.childNodes, keyOf);
  const children = [...wanted.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  let next = shown.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/** @param {string} html */
function show(html) {
  const wanted = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement;
  const href = focused?.getAttribute("href");
  document.title = wanted.title;
  for (const id of ["top", "contact", "page"]) {
    const [old, fresh] = [document.getElementById(id), wanted.getElementById(id)];
    if (old && fresh) morph(old, fresh);
  }
  if (focused === document.activeElement && href === focused?.getAttribute("href")) return;
  // The row or the cell that had the focus has moved to another place.
  const moved = href ? document.querySelector(`#page a[href="${CSS.escape(href)}"]`) : focused;
  if (moved instanceof HTMLElement) moved.focus({ preventScroll: true });
}

async function refresh() {
  const request = ++newestRequest;
  let html = "";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(DEADLINE_MS) });
    // After a restart the token is wrong, and the answer is a refusal in plain text.
    if (response.headers.get("content-type")?.startsWith("text/html")) html = await response.text();
  } catch {
    // The alert below tells the reader.
  }
  if (request !== newestRequest) return;
  const alert = html
    ? ""
    : `fleetgate ui does not answer. What you see is from ${lastAnswer.toLocaleString()}. ` +
      "If it has stopped, start it again and open the new address.";
  const offline = document.getElementById("offline");
  if (offline && offline.textContent !== alert) offline.textContent = alert;
  if (!html) return;
  if (html !== lastHtml) show(html);
  [lastHtml, lastAnswer] = [html, new Date()];
}

/** @param {string} query */
async function go(query) {
  history.replaceState(null, "", location.pathname + (query === "?" ? "" : query));
  await refresh();
  document.getElementById("cluster")?.scrollTo(0, 0);
}

async function closePanel() {
  const place = opener?.isConnected ? opener : document.querySelector(".cells [aria-current]");
  const href = place?.getAttribute("href") ?? "";
  await go("?");
  // Closing redraws the cells, which may replace the one that was open.
  const target = place?.isConnected ? place : document.querySelector(`.cells a[href="${CSS.escape(href)}"]`);
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  opener = null;
}

/** @param {Element} button */
async function copy(button) {
  const code = button.previousElementSibling;
  if (!code) return;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.setAttribute("data-copied", "");
    setTimeout(() => button.removeAttribute("data-copied"), COPIED_MS);
  } catch {
    // The browser has refused, so leave the command selected for the reader to copy.
    getSelection()?.selectAllChildren(code);
  }
}

/**
 * The cell that a key leads to.
 * @param {HTMLAnchorElement} cell
 * @param {string} key
 */
function neighbour(cell, key) {
  const cells = [...(cell.parentElement?.querySelectorAll("a") ?? [])];
  const at = cells.indexOf(cell);
  const perRow = cells.filter((other) => other.offsetTop === cells[0]?.offsetTop).length;
  /** @type {Record<string, number>} */
  const moves = {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - perRow,
    ArrowDown: at + perRow,
    Home: 0,
    End: cells.length - 1,
  };
  return cells[moves[key] ?? -1];
}

document.addEventListener("click", async (event) => {
  const target = event.target;
  if (!(target instanceof Element) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.matches(".copy")) return copy(target);
  const query = target.closest("a[href^='?']")?.getAttribute("href");
  if (!query) return;
  event.preventDefault();
  if (query === "?") return closePanel();
  opener = target.closest(".cells") ? null : target.closest("a");
  await go(query);
  // A name in a list may be far from its panel in the order of the Tab key.
  if (!target.closest(".cells")) document.getElementById("close")?.focus({ preventScroll: true });
});

document.addEventListener("keydown", (event) => {
  const target = event.target;
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
  const isPanelOpen = document.getElementById("cluster") !== null;
  if (event.key === "Escape" && isPanelOpen) closePanel();
  const filter = document.getElementById("q");
  const isCell = target instanceof HTMLAnchorElement && target.matches(".cells a");
  const next = isCell ? neighbour(target, event.key) : undefined;
  if (next) {
    event.preventDefault();
    next.focus();
    if (isPanelOpen) go(next.search);
  } else if (event.key === "/" && filter && filter !== target) {
    event.preventDefault();
    filter.focus();
  }
});

document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || !target.form) return;
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(target.form)) {
    if (value) query.set(name, String(value));
  }
  go(`?${query}`);
});

document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("visibilitychange", refresh);

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  if (!document.hidden) await refresh();
}

export {};
