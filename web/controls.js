import { byId, make } from "./dom.js";

/** @typedef {import("./commands.js").Command} Command */

/** @type {Record<string, string>} */
const KEY_CAPS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

/**
 * Such as "Ctrl+Shift+Z". A Mac's Command counts as Ctrl, and a letter of another script as the Latin one on its key.
 * @param {KeyboardEvent} event
 */
function chordOf({ key, code, ctrlKey, metaKey, shiftKey, altKey }) {
  const isForeign = /^\p{L}$/u.test(key) && !/^[a-z]$/i.test(key) && code.startsWith("Key");
  const name = isForeign ? code.slice(3) : key.length === 1 ? key.toUpperCase() : key;
  const isControlled = ctrlKey || metaKey;
  return `${isControlled ? "Ctrl+" : ""}${altKey ? "Alt+" : ""}${isControlled && shiftKey ? "Shift+" : ""}${name}`;
}

/**
 * A clicked button would keep the focus, or get it back from its dialog, and take Enter and Space for itself.
 * @param {MouseEvent} event
 */
function dropFocus({ detail, target }) {
  const control = detail > 0 && target instanceof Element && target.closest("button, [type=checkbox]");
  if (control instanceof HTMLElement) control.blur();
}

/** Ties the commands to the keyboard, to their buttons and to the help. */
export class Controls {
  /** @type {Map<HTMLButtonElement, Command>} */
  #buttons = new Map();
  #commands;
  #beforeKey;

  /**
   * @param {Record<string, Command[]>} sections
   * @param {() => void} beforeKey Called before a key's command runs.
   */
  constructor(sections, beforeKey) {
    this.#beforeKey = beforeKey;
    this.#commands = Object.values(sections).flat();
    addEventListener("keydown", (event) => this.#keyPressed(event));
    addEventListener("click", dropFocus, { capture: true });

    for (const button of document.querySelectorAll("button")) {
      const command = this.#commands.find(({ id }) => id && id === button.dataset.command);
      if (!command) continue;
      this.#buttons.set(button, command);
      button.title = `${command.title} (${command.keys[0]})`;
      if (!button.querySelector("kbd")) button.setAttribute("aria-label", command.title);
      button.addEventListener("click", () => command.run?.());
    }

    for (const [heading, commands] of Object.entries(sections)) {
      const lines = commands.map(({ title, keys }) =>
        make("p", "", make("span", "", title), ...keys.map((key) => make("kbd", "", KEY_CAPS[key] ?? key))),
      );
      byId("keys").append(make("section", "", make("h3", "", heading), ...lines));
    }
    for (const dialog of document.querySelectorAll("dialog")) {
      dialog.querySelector(".close")?.addEventListener("click", () => dialog.close());
    }
  }

  render() {
    for (const [button, { can, isOn }] of this.#buttons) {
      if (can) button.disabled = !can();
      if (isOn) button.setAttribute("aria-pressed", String(isOn()));
    }
  }

  /** @param {KeyboardEvent} event */
  #keyPressed(event) {
    const { target, key } = event;
    if (document.querySelector("dialog[open]") || !(target instanceof HTMLElement)) return;
    const chord = chordOf(event);
    // A dialog that has just closed keeps the focus until the next frame.
    const focused = target.closest("dialog") ? document.body : target;
    if (focused.matches("textarea, input:not([type=checkbox])") && chord !== "Ctrl+S") {
      if (key === "Escape") target.blur();
      return;
    }
    if (focused.matches("button") && key === "Enter") return;
    const command = this.#commands.find(({ keys }) => keys.includes(chord));
    if (!command?.run) return;
    event.preventDefault();
    if ((event.repeat && !command.repeats) || command.can?.() === false) return;
    this.#beforeKey();
    command.run(event);
  }
}
