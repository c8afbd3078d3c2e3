/** @typedef {import("./shapes.js").Labels} Labels */
/** @typedef {import("./shapes.js").Shape} Shape */

/** @param {Shape} shape */
function contentOf({ label, type, points, group, text, rest }) {
  return JSON.stringify([label, type, points, group, text, rest]);
}

/**
 * The shapes of `all` that are left when each of `taken` has cancelled one that is just like it.
 * @param {Shape[]} all
 * @param {Shape[]} taken
 */
function without(all, taken) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const content of taken.map(contentOf)) counts.set(content, (counts.get(content) ?? 0) + 1);
  return all.filter((shape) => {
    const content = contentOf(shape);
    const count = counts.get(content) ?? 0;
    counts.set(content, count - 1);
    return count <= 0;
  });
}

/**
 * `shapes`, with those of `known` in place of their equals. So what is selected or being named stays so.
 * @param {Shape[]} shapes
 * @param {Shape[]} known
 */
export function recognised(shapes, known) {
  /** @type {Map<string, Shape[]>} */
  const equals = new Map();
  for (const shape of known) equals.set(contentOf(shape), [...(equals.get(contentOf(shape)) ?? []), shape]);
  return shapes.map((shape) => equals.get(contentOf(shape))?.shift() ?? shape);
}

/**
 * Whether they hold the same, in any order.
 * @param {Labels} a
 * @param {Labels} b
 */
export function areAlike(a, b) {
  return a.caption === b.caption && a.shapes.length === b.shapes.length && without(a.shapes, b.shapes).length === 0;
}

/**
 * Both sides' changes since `base`. Where both changed one shape or the caption, both results are kept.
 * @param {Labels} base
 * @param {Labels} mine
 * @param {Labels} theirs
 * @returns {Labels}
 */
export function merge(base, mine, theirs) {
  const removed = without(without(base.shapes, mine.shapes), without(base.shapes, theirs.shapes));
  const added = without(without(mine.shapes, base.shapes), without(theirs.shapes, base.shapes));
  const captions = new Set([theirs.caption, mine.caption].filter((caption) => caption !== base.caption));
  return {
    shapes: [...without(theirs.shapes, removed), ...added],
    caption: captions.size === 0 ? base.caption : [...captions].filter(Boolean).join("\n"),
  };
}

/**
 * `base`, with only the changes that both sides have made.
 * @param {Labels} base
 * @param {Labels} mine
 * @param {Labels} theirs
 * @returns {Labels}
 */
export function sharedChanges(base, mine, theirs) {
  /** @type {(a: Shape[], b: Shape[]) => Shape[]} */
  const common = (a, b) => without(a, without(a, b));
  const removed = common(without(base.shapes, mine.shapes), without(base.shapes, theirs.shapes));
  const added = common(without(mine.shapes, base.shapes), without(theirs.shapes, base.shapes));
  return {
    shapes: [...without(base.shapes, removed), ...added],
    caption: mine.caption === theirs.caption ? mine.caption : base.caption,
  };
}
