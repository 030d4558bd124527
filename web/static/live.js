// Keeps a page live: it fetches the page's own address again, as often as
// <main data-refresh> says, and changes only what differs. The server is the
// only place that renders HTML.

const fetchTimeout = 10_000;
const retryWait = 3000;
// A list stays as it is for this long after the pointer last moved over it.
const pointerGrace = 3000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const indicator = /** @type {HTMLElement} */ (document.getElementById("live-status"));
const outage = /** @type {HTMLElement} */ (document.getElementById("outage"));

let pointerMovedAt = -Infinity;

/**
 * Reports whether node is a list whose rows must not move, because the reader has selected some or is about to click one.
 * @param {Element} node
 */
function isSteady(node) {
  return node.hasAttribute("data-steady") &&
    (performance.now() - pointerMovedAt < pointerGrace || node.querySelector(":focus-visible, [type=checkbox]:checked") !== null);
}

/**
 * Reports whether node stays as it is: a form that shows an error, what was typed in an input, or the token that makes
 * a form count once.
 * @param {Element} node
 */
function isKept(node) {
  if (node instanceof HTMLFormElement) return node.querySelector(".form-error") !== null;
  return node instanceof HTMLInputElement && (node.type !== "hidden" || node.name === "token");
}

/** Reports whether the reader is in a dialog, is sending a form or has selected some of the page. */
function isBusy() {
  const selection = getSelection();
  return main.querySelector(":popover-open, form[aria-busy]") !== null ||
    (selection !== null && !selection.isCollapsed && selection.containsNode(main, true));
}

/**
 * Returns what two nodes must share for one to be updated into the other.
 * @param {Node} node
 */
function identity(node) {
  return node instanceof Element ? `${node.nodeName}#${node.getAttribute("id")}#${node.getAttribute("name")}` : node.nodeName;
}

/**
 * Updates old to match fresh. It may move nodes out of fresh.
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isKept(old) || isSteady(old) || old.isEqualNode(fresh)) return;
  if (old instanceof HTMLDetailsElement) fresh.toggleAttribute("open", old.open);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function updateChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map(Array.from(old.childNodes, (child) => [identity(child), []]));
  for (const child of [...old.childNodes].reverse()) unmatched.get(identity(child))?.push(child);
  const children = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(identity(child))?.pop();
    if (match) update(match, child);
    return match ?? child;
  });
  for (const removed of [...unmatched.values()].flat()) removed.remove();

  // A node that is moved loses the focus, so its siblings move around it.
  let next = old.firstChild;
  for (const child of children) {
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

/**
 * @param {string} word
 * @param {string} tone the state whose colour the word takes
 * @param {string} hint
 */
function show(word, tone, hint) {
  Object.assign(indicator, { hidden: false, textContent: word, className: `dot ${tone}`, title: hint });
  const warning = tone === "errored" ? `${hint} What you see may be out of date.` : "";
  // An alert is read aloud each time that it is written.
  if (outage.textContent !== warning) Object.assign(outage, { hidden: !warning, textContent: warning });
}

function showLive() {
  if (isBusy() || [...main.querySelectorAll("[data-steady]")].some(isSteady)) {
    show("Held", "delayed", "The part that you are using is not updated until you leave it.");
  } else {
    show("Live", "running", "This page keeps itself up to date.");
  }
}

/** Brings the page up to date, and reports whether that succeeded. */
async function refresh() {
  let response, page;
  try {
    response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(fetchTimeout) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    show("Offline", "errored", "The server cannot be reached.");
    return false;
  }
  if (response.type === "opaqueredirect") {
    show("Signed out", "errored", "You are signed out. Reload the page to sign in.");
    return false;
  }
  const fresh = page.getElementById("main");
  if (!response.ok || !fresh) {
    show("Stale", "errored", page.getElementById("problem")?.textContent ?? `The server answered ${response.status}.`);
    return false;
  }
  // A search that has grown too long to repeat stops the refreshing, and the last complete result stays.
  if (fresh.querySelector("[data-unfinished]")) main.dataset.refresh = "";
  else if (!isBusy()) update(main, fresh);
  showLive();
  return true;
}

async function follow() {
  showLive();
  let succeeded = true;
  while (main.dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, succeeded ? Number(main.dataset.refresh) : retryWait));
    while (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    succeeded = await refresh();
  }
  indicator.hidden = true;
}

main.addEventListener("pointermove", ({ target }) => {
  pointerMovedAt = target instanceof Element && target.closest("[data-steady]") ? performance.now() : -Infinity;
});

follow();

export {};
