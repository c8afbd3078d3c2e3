// Shapes and their geometry, in the picture's pixels. A shape is never changed: an edit makes a new one.

/** @typedef {[x: number, y: number]} Point */
/** @typedef {[x1: number, y1: number, x2: number, y2: number]} Box */
/**
 * @typedef {object} Shape
 * @property {string} label
 * @property {string} type "polygon", "rectangle", "circle", "line", "linestrip", "point", or another program's own.
 * @property {Point[]} points
 * @property {number | null} group Shapes with the same group and label are the parts of one object.
 * @property {string} text
 * @property {string} rest The file's other keys for it, as JSON text.
 */
/** @typedef {{shapes: Shape[], caption: string}} Labels */

/**
 * @param {string} type
 * @param {Point[]} points
 * @returns {Shape}
 */
export function newShape(type, points) {
  return { label: "", type, points: points.map(rounded), group: null, text: "", rest: "" };
}

/**
 * @param {Point} point
 * @returns {Point}
 */
export function rounded([x, y]) {
  return [Math.round(x * 100) / 100, Math.round(y * 100) / 100];
}

/**
 * @param {Point[]} points
 * @returns {Box}
 */
export function boxAround(points) {
  /** @type {Box} */
  let box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    box = [Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y)];
  }
  return box;
}

/**
 * Clockwise from the top left.
 * @param {Box} box
 * @returns {Point[]}
 */
export function cornersOf([x1, y1, x2, y2]) {
  return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
}

/** @param {Box} box */
export function rectangleOf([x1, y1, x2, y2]) {
  return newShape("rectangle", [[x1, y1], [x2, y2]]);
}

/** @param {Box} box */
export function areaOf([x1, y1, x2, y2]) {
  return Math.max(0, x2 - x1) * Math.max(0, y2 - y1);
}

/**
 * Intersection over union.
 * @param {Box} a
 * @param {Box} b
 */
export function overlap(a, b) {
  const shared = areaOf([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
  return shared / (areaOf(a) + areaOf(b) - shared);
}

/**
 * @param {Point} a
 * @param {Point} b
 */
export function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}

/** @param {Shape} shape */
export function isClosed(shape) {
  return !["line", "linestrip", "point", "points"].includes(shape.type);
}

/**
 * The points that can be dragged.
 * @param {Shape} shape
 */
export function handlesOf(shape) {
  return shape.type === "rectangle" && shape.points.length > 0 ? cornersOf(boxAround(shape.points)) : shape.points;
}

/**
 * The line that is drawn.
 * @param {Shape} shape
 * @returns {Point[]}
 */
export function pathOf(shape) {
  if (shape.type !== "circle" || shape.points.length < 2) return handlesOf(shape);
  const [[x, y], rim] = shape.points;
  const radius = distance([x, y], rim);
  const steps = 96;
  return Array.from({ length: steps }, (_, step) => {
    const angle = (2 * Math.PI * step) / steps;
    return [x + radius * Math.cos(angle), y + radius * Math.sin(angle)];
  });
}

/** @param {Shape[]} shapes */
export function boxAroundShapes(shapes) {
  return boxAround(shapes.flatMap(pathOf));
}

/**
 * @param {Shape} shape
 * @param {number} handle
 * @param {Point} to
 * @returns {Shape}
 */
export function withHandleAt(shape, handle, to) {
  if (shape.type !== "rectangle") {
    return { ...shape, points: shape.points.map((point, index) => (index === handle ? rounded(to) : point)) };
  }
  const corners = cornersOf(boxAround([handlesOf(shape)[(handle + 2) % 4], rounded(to)]));
  // Some programs store all four corners.
  return { ...shape, points: shape.points.length === 4 ? corners : [corners[0], corners[2]] };
}

/**
 * @param {Shape} shape
 * @param {Point} step
 * @returns {Shape}
 */
export function moved(shape, [across, down]) {
  return { ...shape, points: shape.points.map(([x, y]) => rounded([x + across, y + down])) };
}

/**
 * The point of a shape's line that is nearest to `to`, and the index of the vertex before it.
 * @param {Shape} shape
 * @param {Point} to
 */
export function nearestOnEdge(shape, to) {
  const path = pathOf(shape);
  let best = { after: -1, at: to, distance: Infinity };
  path.forEach(([x, y], after) => {
    const [nextX, nextY] = path[after + 1] ?? path[isClosed(shape) ? 0 : after];
    const [across, down] = [nextX - x, nextY - y];
    const along = ((to[0] - x) * across + (to[1] - y) * down) / (across * across + down * down || 1);
    const share = Math.min(1, Math.max(0, along));
    /** @type {Point} */
    const at = [x + share * across, y + share * down];
    if (distance(at, to) < best.distance) best = { after, at, distance: distance(at, to) };
  });
  return best;
}

/**
 * @param {Shape} shape
 * @param {Point} point
 */
function encloses(shape, [x, y]) {
  const path = isClosed(shape) ? pathOf(shape) : [];
  const crossings = path.filter(([fromX, fromY], index) => {
    const [toX, toY] = path[(index + 1) % path.length];
    return fromY > y !== toY > y && x < fromX + ((y - fromY) / (toY - fromY)) * (toX - fromX);
  });
  return crossings.length % 2 === 1;
}

/**
 * The smallest shape at a point, so that one inside another can be picked.
 * @param {Shape[]} shapes
 * @param {Point} point
 * @param {number} reach
 * @returns {Shape | undefined}
 */
export function shapeAt(shapes, point, reach) {
  return shapes
    .filter((shape) => encloses(shape, point) || nearestOnEdge(shape, point).distance <= reach)
    .sort((a, b) => areaOf(boxAroundShapes([a])) - areaOf(boxAroundShapes([b])))[0];
}

/**
 * Each object's parts.
 * @param {Shape[]} shapes
 */
export function objectsOf(shapes) {
  /** @type {Map<unknown, Shape[]>} */
  const objects = new Map();
  for (const shape of shapes) {
    const key = shape.group === null ? shape : `${shape.group} ${shape.label}`;
    objects.set(key, [...(objects.get(key) ?? []), shape]);
  }
  return [...objects.values()];
}

/**
 * Makes `parts` one object, in a group that none of `others` is in.
 * @param {Shape[]} parts
 * @param {string} label
 * @param {Shape[]} others
 * @returns {Shape[]}
 */
export function asOneObject(parts, label, others) {
  const group = parts.length > 1 ? others.reduce((most, shape) => Math.max(most, shape.group ?? 0), 0) + 1 : null;
  return parts.map((part) => ({ ...part, label, group }));
}
