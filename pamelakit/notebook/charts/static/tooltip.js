// What a tooltip says of a point in a panel. The first line says where it is, and the others give values.

import { percent, rounded } from "./axes.js";
import { shareOf } from "./marks.js";

const DIGITS = 4;
const ENDLESS = Number.MAX_VALUE; // JSON has no infinity, so the kernel sends this.
const PULL_OF_A_MARKER = 6; // pixels by which it counts as nearer than a point on a line

function valueText(value, axis, digits = DIGITS) {
  if (Math.abs(value) >= ENDLESS) return value > 0 ? "∞" : "-∞";
  if (axis.is_percent) return percent(value, axis, 3);
  return `${rounded(value, digits)} ${axis.unit}`.trim();
}

function rangeText(low, high, axis) {
  return isNaN(low) || isNaN(high) ? "unknown" : `${valueText(low, axis)} to ${valueText(high, axis)}`;
}

/** Return a mark's value in one of its rows, as read on the "x" or "y" axis. */
function markText(mark, row, name, axis) {
  if (mark.kind === "band") return `${mark.name}: ${rangeText(mark.low[row], mark.high[row], axis)}`;
  const value = mark[name][row];
  let text = isFinite(value) ? valueText(value, axis) : "unknown";
  if (mark.low && mark.low[row] < mark.high[row]) text += ` (${rangeText(mark.low[row], mark.high[row], axis)})`;
  return `${mark.name}: ${text}`;
}

/** Return the values in the row under the pointer, for a panel whose rows have names. */
function inRow(plot, y) {
  const row = Math.round(y);
  const lines = [];
  for (const mark of plot.marks.filter((each) => each.name && ["bars", "points"].includes(each.kind))) {
    const position = mark.y.findIndex((each) => Math.round(each) === row);
    if (position >= 0) lines.push(markText(mark, position, "x", plot.x));
  }
  return { lines: lines.length ? [plot.y.names[row], ...lines] : [] };
}

/** Return every curve's value at the x nearest to the pointer, and that x. */
function atNearestX(plot, view, x) {
  const marks = plot.marks.filter((mark) => mark.name && ["line", "band", "points"].includes(mark.kind));
  let nearest = null;
  let least = Infinity;
  for (const mark of marks) {
    for (const candidate of mark.x) {
      const share = shareOf(view.x, candidate);
      const pull = mark.kind === "points" ? PULL_OF_A_MARKER : 0;
      const distance = Math.abs(share - shareOf(view.x, x)) * view.width - pull;
      if (share >= 0 && share <= 1 && distance < least) {
        nearest = candidate;
        least = distance;
      }
    }
  }
  if (nearest === null) return { lines: [] };

  const quantity = plot.x.label.replace(` (${plot.x.unit})`, "");
  const lines = [`${quantity || "x"} = ${valueText(nearest, plot.x, Number.isInteger(nearest) ? 15 : DIGITS)}`];
  for (const kind of ["line", "band", "points"]) {
    for (const mark of marks.filter((each) => each.kind === kind && each.x.includes(nearest))) {
      lines.push(markText(mark, mark.x.indexOf(nearest), "y", plot.y));
    }
  }
  for (const strip of plot.marks.filter((mark) => mark.kind === "strip")) {
    const piece = strip.pieces.find((each) => each.left <= nearest && nearest <= each.right);
    if (piece) lines.push(`${strip.name}: ${piece.name}`);
  }
  return { lines, x: nearest };
}

/** Return the `lines` of a tooltip for a point, and the `x` that they are for if that is not the point's own. */
export function tooltipAt(plot, view, x, y) {
  return plot.y.names ? inRow(plot, y) : atNearestX(plot, view, x);
}
