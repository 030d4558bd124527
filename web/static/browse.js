// A queue's list: the box that ticks every row, and a search that goes on step by step.

const ticks = () => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll("#rows [name=id]")]);

function showTicks() {
  const all = document.getElementById("tick-all");
  if (!(all instanceof HTMLInputElement)) return;
  const ticked = ticks().filter((box) => box.checked).length;
  all.checked = ticked > 0 && ticked === ticks().length;
  all.indeterminate = ticked > 0 && !all.checked;
}

// This captures, so that whoever else hears the change finds the rows ticked.
addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.id === "tick-all") {
    for (const box of ticks()) box.checked = target.checked;
  }
  showTicks();
}, { capture: true });

/**
 * Returns an element that the page is known to have.
 * @param {string} selector
 * @param {ParentNode} [within]
 */
const part = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/**
 * Adds what one more step found to the page.
 * @param {HTMLElement} progress
 * @param {Document} step
 */
function absorb(progress, step) {
  const backward = progress.hasAttribute("data-backward");
  const list = part("#rows tbody");
  list[backward ? "prepend" : "append"](...step.querySelectorAll("#rows tbody tr"));
  part("#rows").hidden = list.childElementCount === 0;
  showTicks();
  part("#search-report").replaceWith(part("#search-report", step));

  const onward = `#pager [rel=${backward ? "prev" : "next"}]`;
  const href = step.querySelector(onward)?.getAttribute("href");
  if (href) part(onward).setAttribute("href", href);
  else part(onward).remove();
  progress.dataset.unfinished = part("#progress", step).dataset.unfinished ?? "";
}

/**
 * Takes steps until the page is full, the queue ends or signal says to stop. It returns a few words on how it ended.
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
      absorb(progress, step);
    }
  } catch {
    return signal.aborted ? "Cancelled." : "Stopped, as the server cannot be reached.";
  }
  if (part("#rows").hidden) part("#none").hidden = false;
  return "";
}

/** @param {HTMLElement} progress */
async function run(progress) {
  const button = part("button", progress), bar = part("progress", progress), state = part("#search-state");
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
