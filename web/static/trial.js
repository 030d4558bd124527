// Shows the result of a jq expression as it is typed. It asks for the page that
// the form would lead to, and takes the result and the message from that.

const debounce = 200;

const form = /** @type {HTMLFormElement} */ (document.getElementById("trial"));
const result = /** @type {HTMLElement} */ (document.getElementById("result"));
const input = /** @type {HTMLElement} */ (document.getElementById("input"));

let timer = 0;
let latest = new AbortController();

/** @param {string} text */
function showError(text) {
  result.replaceChildren(Object.assign(document.createElement("p"), { className: "remark errored trial-error", textContent: text }));
}

/**
 * @param {Response} response
 * @param {Document} page
 */
function show(response, page) {
  const freshResult = page.getElementById("result");
  const freshInput = page.getElementById("input");
  if (response.type === "opaqueredirect") {
    showError("You are signed out. Reload the page to sign in.");
  } else if (!freshResult || !freshInput) {
    showError(page.getElementById("problem")?.textContent ?? `The server answered ${response.status}.`);
  } else {
    result.replaceChildren(...freshResult.childNodes);
    // A message that stays the same keeps its scroll position.
    if (!input.isEqualNode(freshInput)) input.replaceChildren(...freshInput.childNodes);
    history.replaceState(null, "", response.url);
  }
}

/** @param {AbortSignal} signal ends when the form changes, after which this answer is stale */
async function fetchResult(signal) {
  const query = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  try {
    const response = await fetch(`${form.action}?${query}`, { redirect: "manual", signal });
    const text = await response.text();
    if (!signal.aborted) show(response, new DOMParser().parseFromString(text, "text/html"));
  } catch {
    if (!signal.aborted) showError("The server cannot be reached.");
  }
  if (!signal.aborted) result.ariaBusy = "false";
}

/** @param {number} wait in milliseconds */
function fetchAfter(wait) {
  clearTimeout(timer);
  latest.abort();
  latest = new AbortController();
  result.ariaBusy = "true";
  timer = setTimeout(fetchResult, wait, latest.signal);
}

form.addEventListener("input", () => fetchAfter(debounce));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  fetchAfter(0);
});

export {};
