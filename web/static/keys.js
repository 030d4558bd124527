// Shortcuts: / goes to the search box, j and k move through a list, x selects a row, and a click anywhere on a row opens it.

/** @param {number} by */
function moveFocus(by) {
  const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".row-link")]);
  const at = links.findIndex((link) => (link.closest("tr") ?? link).contains(document.activeElement));
  links[Math.max(0, at + by)]?.focus();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector(":popover-open")) return;
  if (event.key === "Escape" && document.activeElement instanceof HTMLElement) document.activeElement.blur();
  if (event.target instanceof Element && event.target.matches("input:not([type=checkbox]), textarea, select")) return;
  switch (event.key) {
    case "/": {
      const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
      search.focus();
      search.select();
      break;
    }
    case "j":
      moveFocus(1);
      break;
    case "k":
      moveFocus(-1);
      break;
    case "x":
      document.activeElement?.closest("tr")?.querySelector("input")?.click();
      break;
    default:
      return;
  }
  event.preventDefault();
});

addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
  if (!(target instanceof Element) || target.closest("a, button, input, label") || getSelection()?.isCollapsed === false) return;
  target.closest("tr")?.querySelector(".row-link")?.dispatchEvent(new MouseEvent("click", { ctrlKey, metaKey, shiftKey }));
});

export {};
