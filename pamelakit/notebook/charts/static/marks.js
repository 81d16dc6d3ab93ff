// Bokeh's glyphs for each kind of mark in plots/chart.py.
//
// A mark becomes layers. A layer has the name of a glyph, its fixed `look`, and the columns of its `data`. The `view`
// has the panel's axes with their visible limits, its size in pixels, and the theme.

import Bokeh from "./bokeh.js";
import { transformOf } from "./axes.js";
import { FONT, FONT_SIZE, PIXELS_PER_POINT } from "./page.js";

const { ndarray } = Bokeh.require("core/util/ndarray");
const FAR_OFF = 20; // lengths of an axis. Any nearer, and a band that is cut off there would change its slope.
const SMALL_LETTER_WIDTH = 5.5; // pixels, on average, in the strip
const MARKERS = { dot: "circle", ring: "circle", halo: "circle", cross: "x", dash: "dash" };

function stroke(style, theme) {
  const width = style.width * PIXELS_PER_POINT;
  return {
    line_color: theme.colour(style.colour),
    line_width: width,
    line_alpha: style.opacity,
    line_dash: style.dashes.map((length) => Math.max(1, Math.round(length * width))),
  };
}

function markers(x, y, style, theme) {
  const colour = theme.colour(style.colour);
  const fills = { dot: colour, ring: theme.colour("#ffffff") };
  const look = {
    marker: MARKERS[style.marker],
    size: style.size * PIXELS_PER_POINT,
    line_color: colour,
    line_width: style.marker === "cross" ? 1.5 : 2,
    fill_color: fills[style.marker] ?? null,
  };
  return { glyph: "Scatter", look, data: { x, y } };
}

function words(theme, align) {
  const font = { text_font: FONT, text_font_size: FONT_SIZE, text_color: theme.colour("#000000") };
  return { ...font, text_align: align, text_baseline: "middle" };
}

/** Return the ends of ranges. One that is infinite, or 0 on a logarithmic axis, is moved far off the axis. */
function withinReach(values, axis) {
  const [low, high] = [along(axis, -FAR_OFF), along(axis, 1 + FAR_OFF)].sort((one, other) => one - other);
  return values.map((value) => Math.min(high, Math.max(low, value)));
}

/** Return the value that lies a share of the way along an axis. */
function along(axis, share) {
  const [forward, back] = transformOf(axis);
  const [start, end] = axis.limits.map((limit) => forward(limit));
  return back(start + share * (end - start));
}

/** Return the share of the way along an axis at which a value lies. */
export function shareOf(axis, value) {
  const [forward] = transformOf(axis);
  const [start, end] = axis.limits.map((limit) => forward(limit));
  return (forward(value) - start) / (end - start);
}

function picture(values, shape, dtype, x, y, mapper) {
  const look = { x: x[0], y: y[0], dw: x[1] - x[0], dh: y[1] - y[0] };
  return { glyph: "Image", look, mapper, data: { image: [ndarray(values, { dtype, shape })] } };
}

const LAYERS = {
  line({ x, y, style }, { theme }) {
    const line = { glyph: "Line", look: { ...stroke(style, theme), line_join: "round" }, data: { x, y } };
    return style.marker ? [line, markers(x, y, style, theme)] : [line];
  },

  band(band, view) {
    // Each stretch with no gap is an outline, and a NaN parts it from the next.
    const low = withinReach(band.low, view.y);
    const high = withinReach(band.high, view.y);
    const data = { x: [], y: [] };
    let stretch = [];
    for (let row = 0; row <= band.x.length; row++) {
      if (isFinite(low[row]) && isFinite(high[row])) {
        stretch.push(row);
      } else if (stretch.length) {
        const back = [...stretch].reverse();
        data.x.push(...[...stretch, ...back].map((each) => band.x[each]), NaN);
        data.y.push(...stretch.map((each) => low[each]), ...back.map((each) => high[each]), NaN);
        stretch = [];
      }
    }
    const { colour, opacity } = band.style;
    const look = { fill_color: view.theme.colour(colour), fill_alpha: view.theme.opacity(opacity), line_color: null };
    return [{ glyph: "Patch", look, data }];
  },

  points({ x, y, style, low, high, along: name }, view) {
    const layers = [markers(x, y, style, view.theme)];
    if (low && high) {
      const data = { x0: x, y0: y, x1: x, y1: y };
      data[`${name}0`] = withinReach(low, view[name]);
      data[`${name}1`] = withinReach(high, view[name]);
      layers.push({ glyph: "Segment", look: stroke(style, view.theme), data, isBeneath: true });
    }
    return layers;
  },

  rule({ axis, value, style }, { theme }) {
    return [{ glyph: axis === "x" ? "VSpan" : "HSpan", look: stroke(style, theme), data: { [axis]: [value] } }];
  },

  bars({ x, y, colours, thickness, labels, is_hollow }, { theme }) {
    const line_color = colours.map(theme.colour);
    const look = { height: thickness, fill_alpha: is_hollow ? 0 : 1 };
    const layers = [{ glyph: "HBar", look, data: { right: x, y, line_color, fill_color: line_color } }];
    if (labels.length) {
      layers.push({ glyph: "Text", look: { ...words(theme, "left"), x_offset: 4 }, data: { x, y, text: labels } });
    }
    return layers;
  },

  strip({ pieces, height }, view) {
    const boxes = { left: [], right: [], bottom: [], top: [], fill_color: [] };
    const labels = { x: [], y: [], text: [] };
    for (const piece of pieces) {
      const left = Math.max(0, shareOf(view.x, piece.left));
      const right = Math.min(1, shareOf(view.x, piece.right));
      if (left < right) {
        boxes.left.push(along(view.x, left));
        boxes.right.push(along(view.x, right));
        boxes.bottom.push(along(view.y, 0));
        boxes.top.push(along(view.y, height));
        boxes.fill_color.push(view.theme.colour(piece.colour));
        labels.x.push(along(view.x, (left + right) / 2));
        labels.y.push(along(view.y, height / 2));
        const letters = ((right - left) * view.width) / SMALL_LETTER_WIDTH;
        labels.text.push(piece.labels.find((label) => label.length <= letters) ?? "");
      }
    }
    return [
      { glyph: "Quad", look: { line_color: null }, data: boxes },
      { glyph: "Text", look: { ...words(view.theme, "center"), text_font_size: "10px" }, data: labels },
    ];
  },

  arrows({ x, y, to_x, to_y, style }, view) {
    const angle = x.map((_, row) => {
      const across = (shareOf(view.x, to_x[row]) - shareOf(view.x, x[row])) * view.width;
      const up = (shareOf(view.y, to_y[row]) - shareOf(view.y, y[row])) * view.height;
      return Math.atan2(up, across) - Math.PI / 2; // With no angle, a triangle points up.
    });
    const head = { marker: "triangle", size: 5, line_color: null, fill_color: view.theme.colour(style.colour) };
    return [
      { glyph: "Segment", look: stroke(style, view.theme), data: { x0: x, y0: y, x1: to_x, y1: to_y } },
      { glyph: "Scatter", look: head, data: { x: to_x, y: to_y, angle } },
    ];
  },

  image({ pixels, palette, x, y }, { theme }) {
    const mapper = { palette: palette.map(theme.colour), low: -0.5, high: palette.length - 0.5 };
    return [picture(pixels.values, pixels.shape, "uint8", x, y, mapper)];
  },

  cells({ values, extent, scale, palette }) {
    const shape = [values.length, values.length];
    return [picture(values.flat(), shape, "float64", extent, extent, colourScale(scale, palette))];
  },
};

/** Return the settings of a colour mapper for a `Cells` mark. */
export function colourScale(scale, palette) {
  return { palette, low: scale.limits[0], high: scale.limits[1], nan_color: "#00000000", base: scale.base };
}

export function colourMapper({ base, ...settings }) {
  return new (base ? Bokeh.LogColorMapper : Bokeh.LinearColorMapper)(settings);
}

/** Return the layers of all the marks, from the bottom up. Each mark's first layer has its name. */
export function layersOf(marks, view) {
  return marks.flatMap((mark) => {
    const layers = LAYERS[mark.kind](mark, view);
    layers[0].name = mark.name;
    return [...layers.filter((layer) => layer.isBeneath), ...layers.filter((layer) => !layer.isBeneath)];
  });
}

export function rendererOf({ name, glyph, look, data, mapper }) {
  const fields = Object.fromEntries(Object.keys(data).map((column) => [column, { field: column }]));
  const colours = mapper ? { color_mapper: colourMapper(mapper) } : {};
  return new Bokeh.GlyphRenderer({
    name: name || null,
    glyph: new Bokeh[glyph]({ ...look, ...fields, ...colours }),
    data_source: new Bokeh.ColumnDataSource({ data }),
  });
}
