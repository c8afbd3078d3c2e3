import { isClosed, pathOf } from "./shapes.js";

/** @typedef {import("./shapes.js").Point} Point */
/** @typedef {import("./shapes.js").Shape} Shape */

export const ACCENT = "#2dd4bf";
const EXCLUDED = "#f43f5e";
const INK = "#0d0f13";
const PALETTE = ["#60a5fa", "#fde047", "#f472b6", "#a3e635", "#c084fc", "#fb923c", "#67e8f9", "#f87171"];

/** @type {Map<string, string>} */
const colours = new Map();

/**
 * A label's colour follows from its name, unless another label has taken that one.
 * @param {string} label
 */
export function colourOf(label) {
  const known = colours.get(label);
  if (known) return known;
  const first = [...label].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 65521, 0) % PALETTE.length;
  const choices = [...PALETTE.slice(first), ...PALETTE.slice(0, first)];
  const taken = new Set(colours.values());
  const colour = choices.find((choice) => !taken.has(choice)) ?? choices[0];
  colours.set(label, colour);
  return colour;
}

/** @param {Shape} shape */
function isDots({ type, points }) {
  return type.startsWith("point") || points.length === 1;
}

/** Draws at the picture's points, with lines and dots whose size does not follow the zoom. */
export class Painter {
  /**
   * @param {CanvasRenderingContext2D} context
   * @param {import("./view.js").View} view
   */
  constructor(context, view) {
    this.context = context;
    this.view = view;
  }

  /**
   * @param {Point[]} points
   * @param {{colour: string, line?: string, opacity?: number, width?: number, open?: boolean, dashed?: boolean}} style
   *   `opacity` is that of the inside.
   */
  path(points, { colour, line = colour, opacity = 0, width = 2, open = false, dashed = false }) {
    const { context } = this;
    context.beginPath();
    for (const point of points) context.lineTo(...this.view.toScreen(point));
    if (!open) context.closePath();
    context.fillStyle = colour;
    context.globalAlpha = opacity;
    if (opacity > 0) context.fill();
    context.globalAlpha = 1;
    context.lineJoin = "round";
    context.lineWidth = width;
    context.strokeStyle = line;
    context.setLineDash(dashed ? [6, 5] : []);
    context.stroke();
    context.setLineDash([]);
  }

  /**
   * @param {Point} point
   * @param {number} radius
   * @param {string} colour
   * @param {string} rim
   */
  dot(point, radius, colour, rim = INK) {
    const { context } = this;
    context.beginPath();
    context.arc(...this.view.toScreen(point), radius, 0, 2 * Math.PI);
    context.fillStyle = colour;
    context.fill();
    context.lineWidth = radius / 4 + 0.25;
    context.strokeStyle = rim;
    context.stroke();
  }

  /**
   * A click, with a plus or a minus for those who cannot tell the colours apart.
   * @param {Point} point
   * @param {boolean} inside
   */
  click(point, inside) {
    this.dot(point, 8, inside ? "#0d9488" : EXCLUDED, "#fff");
    const [x, y] = this.view.toScreen(point);
    this.context.fillStyle = "#fff";
    this.context.fillRect(x - 4, y - 1, 8, 2);
    if (inside) this.context.fillRect(x - 1, y - 4, 2, 8);
  }

  /**
   * Lines through the pointer, to place a box's edges by.
   * @param {Point} point
   */
  crosshair([x, y]) {
    const style = { colour: "#fff8", width: 1, open: true };
    this.path([[x, 0], [x, this.view.picture.height]], style);
    this.path([[0, y], [this.view.picture.width, y]], style);
  }

  /**
   * @param {Shape} shape
   * @param {boolean} isSelected
   * @param {boolean} isHovered
   */
  shape(shape, isSelected, isHovered) {
    const colour = colourOf(shape.label);
    const line = isSelected ? "#fff" : colour;
    if (isDots(shape)) {
      for (const point of shape.points) this.dot(point, 5, colour, isSelected ? line : INK);
      return;
    }
    const opacity = (shape.type === "rectangle" ? 0.08 : 0.22) + (isHovered ? 0.1 : 0);
    this.path(pathOf(shape), { colour, line, opacity: isClosed(shape) ? opacity : 0, open: !isClosed(shape) });
  }

  /**
   * An object's name, above its highest point.
   * @param {Shape[]} parts
   */
  tag(parts) {
    const points = parts.flatMap(pathOf);
    if (points.length === 0) return;
    const { context } = this;
    const { label, type } = parts[0];
    const text = label.length > 32 ? `${label.slice(0, 31)}…` : label;
    context.font = "600 11px Inter, system-ui, sans-serif";
    const [width, height] = [context.measureText(text).width + 12, 18];
    const [x, y] = this.view.toScreen(points.reduce((top, point) => (point[1] < top[1] ? point : top)));
    if (y < -1 || x < -1 || x > this.view.stage.width + 1) return;
    const left = Math.max(0, Math.min(this.view.stage.width - width, type === "rectangle" ? x - 1 : x - width / 2));
    const gap = isDots(parts[0]) ? 8 : 3;
    const top = y - height - gap < 0 ? y + gap + 1 : y - height - gap;
    context.beginPath();
    // A thick line with round joins gives the corners their radius.
    context.rect(left + 4, top + 4, width - 8, height - 8);
    context.fillStyle = context.strokeStyle = colourOf(label);
    context.lineJoin = "round";
    context.lineWidth = 8;
    context.stroke();
    context.fill();
    context.fillStyle = INK;
    context.fillText(text, left + 6, top + 13);
  }
}
