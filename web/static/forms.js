// Makes forms safe to send: once only, and only while the server can take
// them, so that an expired session or an outage loses nothing that was typed.

const checkTimeout = 10_000;
// A form can be sent again after this long, in case the reader has stopped its request.
const lockTime = 30_000;

const signedOut = /** @type {HTMLTemplateElement | null} */ (document.getElementById("signed-out"));

/** @type {WeakSet<HTMLFormElement>} */
const locked = new WeakSet();
/** @type {HTMLFormElement | null} */
let checked = null;

/**
 * Returns a notice that says why no form can be sent now, or null if one can.
 * @param {HTMLTemplateElement} template the notice for an expired session; its link needs a session
 */
async function obstacle(template) {
  const notice = /** @type {HTMLElement} */ (template.content.firstElementChild?.cloneNode(true));
  const address = notice.querySelector("a")?.getAttribute("href") ?? "";
  let cause;
  try {
    const response = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(checkTimeout) });
    if (response.ok) return null;
    if (response.type === "opaqueredirect") return notice;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    cause = page.getElementById("problem")?.textContent ?? `The server answered ${response.status}.`;
  } catch {
    cause = "The server cannot be reached.";
  }
  notice.textContent = `${cause} Nothing was done. Try again shortly.`;
  return notice;
}

/**
 * Shows a notice where the server shows a form's error: in a form with fields, and otherwise above the page.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} notice
 */
function showError(form, notice) {
  const heading = form.querySelector(":scope > h2");
  if (heading) heading.after(notice);
  else if (form.querySelector("input:not([type=hidden]), select, textarea")) form.prepend(notice);
  else document.querySelector("main")?.before(notice);
  notice.scrollIntoView({ block: "center" });
}

/** @param {SubmitEvent} event */
async function guard(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (event.defaultPrevented || form === checked || form.getAttribute("method") !== "post") return;
  if (locked.has(form)) {
    event.preventDefault();
    return;
  }
  locked.add(form);
  const unlock = setTimeout(() => locked.delete(form), lockTime);
  if (!signedOut || form.hasAttribute("data-needs-no-session")) return;

  event.preventDefault();
  // The page is not refreshed meanwhile, which could replace the form.
  form.setAttribute("aria-busy", "true");
  const notice = await obstacle(signedOut);
  form.removeAttribute("aria-busy");
  for (const old of document.querySelectorAll(".form-error")) old.remove();
  if (notice) {
    clearTimeout(unlock);
    locked.delete(form);
    showError(form, notice);
    return;
  }
  checked = form;
  form.requestSubmit(event.submitter);
  checked = null;
}

document.addEventListener("submit", guard);

// The second click of a double click may land on the next page, on whatever is then under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail === 2 && event.target instanceof Element && event.target.closest("a, button")) event.preventDefault();
}, { capture: true });

// A page that answers a form has the form's address. With its own, Reload and Back do not send the form again.
const own = document.querySelector("link[rel=canonical]")?.getAttribute("href");
if (own) history.replaceState(null, "", own);

const failed = document.querySelector(".form-error")?.closest("[popover]");
if (failed instanceof HTMLElement) failed.showPopover();

// A page that the Back button restores has forms that are locked, and whose tokens have been used.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

export {};
