import { asOption, byId, counted, setText, typed } from "./dom.js";
import { colourOf } from "./painter.js";
import { objectsOf } from "./shapes.js";

/** @typedef {import("./shapes.js").Shape} Shape */

/**
 * @param {HTMLElement} row
 * @param {Shape[]} parts
 */
function describe(row, parts) {
  const [swatch, label, kind] = /** @type {HTMLElement[]} */ ([...row.children]);
  const { label: name, type, group, text } = parts[0];
  swatch.style.background = colourOf(name);
  setText(label, name);
  label.title = text ? `${name}: ${text}` : name;
  setText(kind, parts.length > 1 ? counted(parts.length, "part") : group === null ? type : `group ${group}`);
}

/** The open picture's objects, a row each. */
export class ObjectList {
  /** @type {Shape[] | undefined} */
  #shapes;
  /** @type {Shape[][]} */
  #objects = [];
  /** @type {HTMLElement[]} They outlast changes: pressing one settles a name, and a new row would lose the click. */
  #rows = [];
  #editor;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.#editor = editor;
  }

  render() {
    const { sheet, selection } = this.#editor;
    if (sheet?.shapes !== this.#shapes) {
      this.#shapes = sheet?.shapes;
      this.#objects = objectsOf(this.#shapes ?? []);
      const count = this.#objects.length;
      for (const row of this.#rows.splice(count)) row.remove();
      while (this.#rows.length < count) this.#rows.push(byId("objects").appendChild(this.#newRow(this.#rows.length)));
      this.#objects.forEach((parts, index) => describe(this.#rows[index], parts));
      setText(byId("object-count"), count > 0 ? String(count) : "");
    }
    this.#rows.forEach((row, index) => {
      const isSelected = this.#objects[index].some((part) => selection.includes(part));
      if (isSelected && row.getAttribute("aria-selected") !== "true") row.scrollIntoView({ block: "nearest" });
      asOption(row, isSelected);
    });
  }

  /** @param {number} index */
  #newRow(index) {
    const editor = this.#editor;
    const template = typed("object-row", HTMLTemplateElement).content.children[0];
    const row = /** @type {HTMLElement} */ (template.cloneNode(true));
    const [rename, remove] = row.querySelectorAll("button");
    row.addEventListener("click", (event) => {
      const parts = this.#objects[index];
      const path = event.composedPath();
      if (path.includes(remove)) return editor.canEdit && editor.remove(parts);
      if (event.shiftKey || event.ctrlKey || event.metaKey) return editor.toggle(parts);
      editor.select(parts);
      if (editor.canEdit && (path.includes(rename) || event.detail === 2)) editor.rename();
    });
    row.addEventListener("pointerenter", () => editor.highlight(this.#objects[index]));
    row.addEventListener("pointerleave", () => editor.highlight([]));
    return row;
  }
}
