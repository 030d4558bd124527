// A click on the path of a field copies it.

/** @param {HTMLElement} button */
async function copyPath(button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(button.textContent ?? "");
  } else {
    // A page that is served without TLS has no clipboard.
    addEventListener("copy", (event) => {
      event.clipboardData?.setData("text/plain", button.textContent ?? "");
      event.preventDefault();
    }, { once: true });
    document.execCommand("copy");
  }
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, 1500);
}

addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement && target.matches(".field-path")) void copyPath(target);
});

export {};
