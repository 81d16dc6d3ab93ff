// Bokeh's scales, axes and grids for an `Axis` of plots/chart.py.

import Bokeh from "./bokeh.js";
import { FONT, FONT_SIZE, shortened } from "./page.js";

// These are judgements, in pixels, of the room that a tick needs.
const TICK_SPACING = { x: 50, y: 36 };
const ROW_SPACING = 14;

/** Return a number as the Python side writes it, with an exponent only if it is very large or small. */
export function rounded(value, digits) {
  const number = Number(value.toPrecision(digits));
  const size = Math.abs(number);
  const isPlain = size === 0 || (size >= 1e-4 && size < 1e6);
  return isPlain ? String(number) : number.toExponential().replace("e+", "e");
}

export function percent(value, axis, digits) {
  return `${axis.is_signed && value >= 0 ? "+" : ""}${rounded(100 * value, digits)}%`;
}

/** Return the functions from a value to its distance along an axis, in arbitrary units, and back. */
export function transformOf(axis) {
  return axis.base ? [Math.log, Math.exp] : [Number, Number];
}

/** Return powers of the base, or else 1, 2 and 5 times each. A narrow range has too few of both, and gives null. */
function logarithmicTicks(low, high, base, most) {
  const first = Math.floor(Math.log(low) / Math.log(base));
  const last = Math.ceil(Math.log(high) / Math.log(base));
  const exponents = Array.from({ length: last - first + 1 }, (_, step) => first + step);
  const inRange = (tick) => tick >= low && tick <= high;
  const powers = exponents.map((exponent) => base ** exponent).filter(inRange);
  if (powers.length >= 3) {
    const stride = Math.ceil(powers.length / most);
    return powers.filter((_, position) => position % stride === 0);
  }
  const multiples = exponents.flatMap((exponent) => [1, 2, 5].map((step) => step * base ** exponent)).filter(inRange);
  return base === 10 && multiples.length >= 3 ? multiples : null;
}

/** Return a ticker and a formatter. `current` gives the axis as it now is, and `length` its pixels. */
export function ticksOf(name, current, length, longestName = Infinity) {
  class Ticker extends Bokeh.BasicTicker {
    get_ticks_no_defaults(start, end, crossing) {
      const axis = current();
      const low = Math.min(start, end);
      const high = Math.max(start, end);
      const most = Math.max(2, Math.floor(length() / TICK_SPACING[name]));
      let major = null;
      if (axis.names) {
        const rows = Object.keys(axis.names).map(Number).filter((row) => row >= low && row <= high);
        const stride = Math.ceil((rows.length * ROW_SPACING) / length());
        major = rows.filter((_, position) => position % stride === 0);
      } else if (axis.base && low > 0 && isFinite(high)) {
        major = logarithmicTicks(low, high, axis.base, most + 1);
      }
      major ??= super.get_ticks_no_defaults(low, high, crossing, Math.min(most, 7)).major;
      return { major: major.filter((tick) => !axis.is_whole || Number.isInteger(tick)), minor: [] };
    }
  }

  class Formatter extends Bokeh.BasicTickFormatter {
    doFormat(ticks) {
      const axis = current();
      return ticks.map((tick) => {
        if (axis.names) return shortened(axis.names[tick] ?? "", longestName);
        if (tick < 0 && !axis.is_signed) return "";
        return axis.is_percent ? percent(tick, axis, 12) : rounded(tick, 12);
      });
    }
  }

  return { ticker: new Ticker(), formatter: new Formatter() };
}

/** Add an axis and its grid to a figure. Panels that share an axis need not all label it. */
export function addAxis(figure, name, axis, ticks, theme, { hasLabel, hasTickLabels }) {
  const ink = theme.colour("#000000");
  const drawn = new (axis.base ? Bokeh.LogAxis : Bokeh.LinearAxis)({
    ...ticks,
    // Bokeh would typeset a plain string that is between dollar signs.
    axis_label: hasLabel && axis.label ? new Bokeh.PlainText({ text: axis.label }) : null,
    axis_label_text_font: FONT,
    axis_label_text_font_size: "12px",
    axis_label_text_font_style: "normal",
    axis_label_text_color: ink,
    axis_label_standoff: 3,
    major_label_text_font: FONT,
    major_label_text_font_size: hasTickLabels ? FONT_SIZE : "0px",
    major_label_text_color: ink,
    major_label_standoff: 3,
    major_label_policy: new Bokeh.NoOverlap({ min_distance: name === "x" ? 6 : 0 }),
    major_tick_in: 0,
    major_tick_out: axis.names ? 0 : 4,
    major_tick_line_color: ink,
    axis_line_color: ink,
  });
  figure.add_layout(drawn, name === "x" ? "below" : "left");
  if (axis.has_grid) {
    const dimension = name === "x" ? 0 : 1;
    figure.add_layout(new Bokeh.Grid({ dimension, ticker: ticks.ticker, grid_line_color: theme.colour("#ebebeb") }));
  }
}
