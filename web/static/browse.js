// A queue's list: the checkbox that selects every row, and a search that continues step by step.

const checkboxes = () => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll("#rows [name=id]")]);

function updateSelectAll() {
  const all = document.getElementById("tick-all");
  if (!(all instanceof HTMLInputElement)) return;
  const selected = checkboxes().filter((box) => box.checked).length;
  all.checked = selected > 0 && selected === checkboxes().length;
  all.indeterminate = selected > 0 && !all.checked;
}

// This runs in the capture phase, so that other listeners see the rows already selected.
addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.id === "tick-all") {
    for (const box of checkboxes()) box.checked = target.checked;
  }
  updateSelectAll();
}, { capture: true });

/**
 * Returns an element that the page is known to have.
 * @param {string} selector
 * @param {ParentNode} [within]
 */
const element = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/**
 * Adds what one more step found to the page.
 * @param {HTMLElement} progress
 * @param {Document} step
 */
function appendStep(progress, step) {
  const backward = progress.hasAttribute("data-backward");
  const list = element("#rows tbody");
  list[backward ? "prepend" : "append"](...step.querySelectorAll("#rows tbody tr"));
  element("#rows").hidden = list.childElementCount === 0;
  updateSelectAll();
  element("#search-report").replaceWith(element("#search-report", step));

  const nextLink = `#pager [rel=${backward ? "prev" : "next"}]`;
  const href = step.querySelector(nextLink)?.getAttribute("href");
  if (href) element(nextLink).setAttribute("href", href);
  else element(nextLink).remove();
  progress.dataset.unfinished = element("#progress", step).dataset.unfinished ?? "";
}

/**
 * Fetches steps until the page is full, the queue ends or signal aborts. It returns a short status text.
 * @param {HTMLElement} progress
 * @param {AbortSignal} signal
 */
async function search(progress, signal) {
  try {
    while (progress.dataset.unfinished) {
      const response = await fetch(progress.dataset.unfinished, { redirect: "manual", signal });
      if (response.type === "opaqueredirect") return "Stopped, as you are signed out.";
      const step = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!response.ok) return `Stopped. ${step.getElementById("problem")?.textContent ?? `The server answered ${response.status}.`}`;
      appendStep(progress, step);
    }
  } catch {
    return signal.aborted ? "Cancelled." : "Stopped, as the server cannot be reached.";
  }
  if (element("#rows").hidden) element("#none").hidden = false;
  return "";
}

/** @param {HTMLElement} progress */
async function run(progress) {
  const button = element("button", progress);
  const bar = element("progress", progress);
  const state = element("#search-state");
  const cancel = new AbortController();
  Object.assign(button, { hidden: false, textContent: "Cancel the search", onclick: () => cancel.abort() });
  bar.hidden = false;
  state.textContent = "Searching…";
  state.textContent = await search(progress, cancel.signal);
  bar.hidden = true;
  Object.assign(button, { hidden: !progress.dataset.unfinished, textContent: "Keep searching", onclick: () => run(progress) });
}

const unfinished = document.querySelector("[data-unfinished]");
if (unfinished instanceof HTMLElement) run(unfinished);

export {};
