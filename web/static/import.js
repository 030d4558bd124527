// Shows that a file is being uploaded, because the next page comes only when all of it is stored.

const form = /** @type {HTMLFormElement} */ (document.getElementById("import"));

form.addEventListener("submit", () => {
  /** @type {HTMLElement} */ (form.querySelector("progress")).hidden = false;
});

export {};
