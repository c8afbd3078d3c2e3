// Small helpers for the document. Users' words only ever become text nodes.

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function typed(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} called ${id}`);
  return found;
}

/** @param {string} id */
export function byId(id) {
  return typed(id, HTMLElement);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * A row of a list box.
 * @param {HTMLElement} row
 * @param {boolean} isSelected
 */
export function asOption(row, isSelected) {
  row.setAttribute("role", "option");
  row.setAttribute("aria-selected", String(isSelected));
  return row;
}

/**
 * Leaves an unchanged text alone, so that a screen reader does not repeat it.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * For comparing what was typed: "Café" is found by "cafe".
 * @param {string} text
 */
export function plain(text) {
  return text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Shows a message over the picture for a few seconds.
 * @param {string} text
 * @param {"" | "failed"} kind
 */
export function notify(text, kind = "") {
  const notices = byId("notices");
  if (notices.lastElementChild?.textContent === text) notices.lastElementChild.remove();
  const notice = notices.appendChild(make("p", kind, text));
  setTimeout(() => notice.remove(), kind ? 9000 : 4000);
}
