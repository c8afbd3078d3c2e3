import { asOption, byId, make, plain, typed } from "./dom.js";
import { colourOf } from "./painter.js";

const MOST_SUGGESTIONS = 7;
const GAP = 12;

/** The box beside an object that asks for its name, and offers those in use. */
export class Namer {
  lastName = "";
  #box = byId("namer");
  #input = typed("name", HTMLInputElement);
  /** @type {string[]} The likeliest first. */
  #known = [];
  /** @type {string[]} */
  #offered = [];
  /** -1 stands for the text as it is typed. */
  #chosen = -1;
  /** @type {((name: string | null) => void) | null} */
  #answer = null;
  #view;

  /** @param {import("./view.js").View} view */
  constructor(view) {
    this.#view = view;
    this.#input.addEventListener("input", () => this.#offer(this.#input.value));
    this.#input.addEventListener("keydown", (event) => this.#keyPressed(event));
    this.#input.addEventListener("blur", () => document.hasFocus() && this.#settle(this.#input.value));
  }

  /** @param {string[]} names */
  learn(names) {
    this.#known = [...new Set([...this.#known, ...names])];
  }

  /**
   * @param {string} first
   * @param {import("./shapes.js").Box} near
   * @returns {Promise<string | null>} Null if the user backs out.
   */
  ask(first, [x1, y1, x2, y2]) {
    this.close();
    this.#input.value = first;
    this.#offer("");
    this.#box.hidden = false;
    const { width, height } = this.#view.stage;
    const [left, top] = this.#view.toScreen([x1, y1]);
    const [right] = this.#view.toScreen([x2, y2]);
    const { offsetWidth, offsetHeight } = this.#box;
    const beside = right + 2 * GAP + offsetWidth <= width ? right + GAP : left - GAP - offsetWidth;
    this.#box.style.left = `${Math.max(GAP, Math.min(width - offsetWidth - GAP, beside || 0))}px`;
    this.#box.style.top = `${Math.max(GAP, Math.min(height - offsetHeight - GAP, top || 0))}px`;
    this.#input.focus();
    this.#input.select();
    return new Promise((resolve) => (this.#answer = resolve));
  }

  close() {
    this.#settle("");
  }

  /** @param {string} text */
  #settle(text) {
    const answer = this.#answer;
    if (!answer) return;
    this.#answer = null;
    this.#input.blur();
    this.#box.hidden = true;
    // A name in use is kept to the letter, though a keyboard may spell its accents in another way.
    const typedName = text.trim().normalize();
    const name = this.#known.find((known) => known.normalize() === typedName) ?? typedName;
    if (name) {
      this.lastName = name;
      this.#known = [...new Set([name, ...this.#known])];
    }
    answer(name || null);
  }

  /** @param {string} text */
  #offer(text) {
    const wanted = plain(text.trim());
    const matches = this.#known.filter((name) => plain(name).includes(wanted));
    matches.sort((a, b) => Number(plain(b).startsWith(wanted)) - Number(plain(a).startsWith(wanted)));
    this.#offered = matches.slice(0, MOST_SUGGESTIONS);
    this.#choose(-1);
  }

  /** @param {number} chosen */
  #choose(chosen) {
    this.#chosen = chosen;
    const rows = this.#offered.map((name, index) => {
      const swatch = make("i", "");
      swatch.style.background = colourOf(name);
      const row = asOption(make("div", "", swatch, make("span", "label", name)), index === chosen);
      row.addEventListener("pointerdown", (event) => {
        event.preventDefault();
        this.#settle(name);
      });
      return row;
    });
    byId("names").replaceChildren(...rows);
  }

  /** @param {KeyboardEvent} event */
  #keyPressed(event) {
    if (event.isComposing) return;
    const offered = this.#offered[this.#chosen];
    if (event.key === "Enter") this.#settle(offered ?? this.#input.value);
    else if (event.key === "Tab") this.#settle(offered ?? this.#offered[0] ?? this.#input.value);
    else if (event.key === "Escape") this.close();
    else if (event.key === "ArrowDown") this.#choose(Math.min(this.#offered.length - 1, this.#chosen + 1));
    else if (event.key === "ArrowUp") this.#choose(Math.max(-1, this.#chosen - 1));
    else if (!event.repeat || event.key !== "f") return; // F may still be held from finishing the object
    event.preventDefault();
    event.stopPropagation();
  }
}
