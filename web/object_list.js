import { asOption, byId, counted, setText, typed } from "./dom.js";
import { colourOf } from "./painter.js";
import { objectsOf } from "./shapes.js";

/** @typedef {import("./shapes.js").Shape} Shape */

/** The open picture's objects, a row each. */
export class ObjectList {
  /** @type {Shape[] | undefined} */
  #shapes;
  /** @type {Map<HTMLElement, Shape[]>} */
  #rows = new Map();
  #editor;

  /** @param {import("./editor.js").Editor} editor */
  constructor(editor) {
    this.#editor = editor;
  }

  render() {
    const { sheet, selection } = this.#editor;
    if (sheet?.shapes !== this.#shapes) {
      this.#shapes = sheet?.shapes;
      this.#rows = new Map(objectsOf(this.#shapes ?? []).map((parts) => [this.#row(parts), parts]));
      byId("objects").replaceChildren(...this.#rows.keys());
      setText(byId("object-count"), this.#rows.size > 0 ? String(this.#rows.size) : "");
    }
    for (const [row, parts] of this.#rows) {
      const isSelected = parts.some((part) => selection.includes(part));
      if (isSelected && row.getAttribute("aria-selected") !== "true") row.scrollIntoView({ block: "nearest" });
      asOption(row, isSelected);
    }
  }

  /** @param {Shape[]} parts */
  #row(parts) {
    const editor = this.#editor;
    const template = typed("object-row", HTMLTemplateElement).content.children[0];
    const row = /** @type {HTMLElement} */ (template.cloneNode(true));
    const [swatch, label, kind, rename, remove] = /** @type {HTMLElement[]} */ ([...row.children]);
    const { label: name, type, group, text } = parts[0];
    swatch.style.background = colourOf(name);
    label.textContent = name;
    label.title = text ? `${name}: ${text}` : name;
    kind.textContent = parts.length > 1 ? counted(parts.length, "part") : group === null ? type : `group ${group}`;

    const askForName = () => {
      editor.select(parts);
      if (editor.canEdit) editor.rename();
    };
    row.addEventListener("click", (event) => {
      const path = event.composedPath();
      if (path.includes(remove)) return editor.canEdit && editor.remove(parts);
      if (path.includes(rename) || event.detail === 2) return askForName();
      return event.shiftKey || event.ctrlKey || event.metaKey ? editor.toggle(parts) : editor.select(parts);
    });
    row.addEventListener("pointerenter", () => editor.highlight(parts));
    row.addEventListener("pointerleave", () => editor.highlight([]));
    return row;
  }
}
