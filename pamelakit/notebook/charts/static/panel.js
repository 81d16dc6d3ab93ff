// One panel of a chart: a title and a caption over a Bokeh plot.

import Bokeh from "./bokeh.js";
import { addAxis, ticksOf } from "./axes.js";
import { colourMapper, colourScale, layersOf, rendererOf } from "./marks.js";
import { FONT, FONT_SIZE, element } from "./page.js";

function isSame(one, other) {
  return one.length === other.length && one.every((value, row) => Object.is(value, other[row]));
}

export class Panel {
  /**
   * `ranges` has Bokeh's range for "x" and "y", which other panels may share. `place` says how the panel lies among
   * them: its `margin` on the left, the `longestName` of a row, and which axes it labels.
   */
  constructor(plot, ranges, place, theme, canZoom) {
    this.plot = plot;
    this.ranges = ranges;
    this.theme = theme;
    this.layers = [];

    this.title = element("b", "pamelakit-title");
    this.caption = element("span", "pamelakit-caption");
    const heading = element("div", "pamelakit-heading");
    heading.append(this.title, this.caption);
    this.canvas = element("div", "pamelakit-canvas");
    this.canvas.style.height = `${plot.height}px`;
    this.element = element("div", "pamelakit-panel");
    this.element.append(heading, this.canvas);
    heading.style.marginLeft = `${place.indent}px`;

    const scale = (axis) => (axis.base ? new Bokeh.LogScale() : new Bokeh.LinearScale());
    const cells = plot.marks.find((mark) => mark.kind === "cells");
    this.figure = new Bokeh.Plot({
      x_range: ranges.x,
      y_range: ranges.y,
      x_scale: scale(plot.x),
      y_scale: scale(plot.y),
      sizing_mode: "stretch_width",
      height: plot.height,
      min_border_left: place.margin,
      min_border_right: cells ? 84 : 16, // Matrices are of one size, whether or not they have the colour bar.
      min_border_top: 5,
      min_border_bottom: 0,
      toolbar_location: null,
      title: null,
      background_fill_color: null,
      border_fill_color: null,
      outline_line_color: cells ? theme.colour("#000000") : null,
      lod_threshold: null,
    });
    const xTicks = ticksOf("x", () => this.plot.x, () => this.view.width);
    const yTicks = ticksOf("y", () => this.plot.y, () => this.view.height, place.longestName);
    addAxis(this.figure, "x", plot.x, xTicks, theme, { hasLabel: place.labelsX, hasTickLabels: true });
    addAxis(this.figure, "y", plot.y, yTicks, theme, { hasLabel: place.labelsY, hasTickLabels: place.labelsY });
    if (cells?.has_colour_bar) this.addColourBar(cells);
    if (canZoom) this.addTools();
  }

  addColourBar({ scale, palette }) {
    const ink = this.theme.colour("#000000");
    const bar = new Bokeh.ColorBar({
      ...ticksOf("y", () => scale, () => this.view.height),
      color_mapper: colourMapper(colourScale(scale, palette)),
      title: scale.label,
      width: 12,
      padding: 0,
      margin: 0,
      background_fill_color: null,
      major_tick_line_color: null,
      major_label_text_color: ink,
      major_label_text_font: FONT,
      title_text_font: FONT,
      major_label_text_font_size: FONT_SIZE,
      title_text_color: ink,
      title_text_font_style: "normal",
    });
    this.figure.add_layout(bar, "right");
  }

  addTools() {
    this.tools = { zoom: new Bokeh.BoxZoomTool({ dimensions: "auto" }), pan: new Bokeh.PanTool() };
    // The wheel alone scrolls the page. A pinch on a trackpad comes as the wheel with Ctrl.
    const dimensions = this.plot.y.names ? "width" : "both";
    const wheel = new Bokeh.WheelZoomTool({ modifiers: { ctrl: true }, dimensions, speed: 1 / 400 });
    this.figure.add_tools(this.tools.zoom, this.tools.pan, wheel);
    this.figure.toolbar.setv({ active_drag: this.tools.zoom, active_scroll: wheel });
    // Bokeh would cover the panel with a hint whenever the page scrolls past it.
    const keepFromBokeh = (event) => event.ctrlKey || event.stopPropagation();
    this.canvas.addEventListener("wheel", keepFromBokeh, { capture: true, passive: true });
  }

  /** Begin a drag that will "zoom" or "pan". */
  startDrag(name) {
    if (!this.tools || !this.figureView) return;
    this.tools[name].active = true;
    this.showOverlay(true);
    window.addEventListener("pointerup", () => this.showOverlay(false), { once: true, capture: true });
  }

  /** Bokeh has a second canvas for the box of a zoom. While that is shown, it slows every frame of the page. */
  showOverlay(isShown) {
    this.figureView.canvas_view.overlays.el.style.display = isShown ? "" : "none";
  }

  /** The axes with their visible limits, the size in pixels of what lies between them, and the theme. */
  get view() {
    const visible = (name) => ({ ...this.plot[name], limits: [this.ranges[name].start, this.ranges[name].end] });
    const size = this.figureView?.frame.bbox ?? { width: this.canvas.clientWidth - 70, height: this.plot.height - 45 };
    return { x: visible("x"), y: visible("y"), width: size.width, height: size.height, theme: this.theme };
  }

  /** Take the view that Bokeh has made of the figure. Which labels fit depends on the width that it then has. */
  attach(figureView) {
    this.figureView = figureView;
    this.showOverlay(false);
    this.figure.properties.inner_width.change.connect(() => this.show(this.plot));
  }

  /** Show a plot that has the same kind of axes. Only what has changed is given to Bokeh, which keeps a step quick. */
  show(plot) {
    this.plot = plot;
    if (this.title.textContent !== plot.title) this.title.textContent = this.title.title = plot.title;
    if (this.caption.textContent !== plot.caption) this.caption.textContent = this.caption.title = plot.caption;

    const unused = [...this.layers];
    this.layers = layersOf(plot.marks, this.view).map((layer) => {
      const key = JSON.stringify([layer.name, layer.glyph, layer.look, layer.mapper]);
      const position = unused.findIndex((old) => old.key === key);
      if (position < 0) return { key, data: layer.data, renderer: rendererOf(layer) };
      const [{ data, renderer }] = unused.splice(position, 1);
      const columns = (each) => (each.image ? [each.image[0]] : Object.values(each));
      if (!columns(data).every((column, number) => isSame(column, columns(layer.data)[number]))) {
        renderer.data_source.setv({ data: layer.data }, { check_eq: false });
      }
      return { key, data: layer.data, renderer };
    });
    const renderers = this.layers.map((layer) => layer.renderer);
    if (!isSame(renderers, this.figure.renderers)) this.figure.setv({ renderers }, { check_eq: false });
  }

  /** Return the values under a pointer, or null if it is not between the axes. */
  pointOf({ clientX, clientY }) {
    const frame = this.figureView?.frame;
    const corner = this.canvas.getBoundingClientRect();
    const across = clientX - corner.left;
    const down = clientY - corner.top;
    if (!frame?.bbox.contains(across, down)) return null;
    return { x: frame.x_scale.invert(across), y: frame.y_scale.invert(down) };
  }

  /** Return the place in the window of an upright line at x. */
  uprightAt(x) {
    const frame = this.figureView.frame;
    const corner = this.canvas.getBoundingClientRect();
    const { top, height } = frame.bbox;
    return { left: corner.left + frame.x_scale.compute(x), top: corner.top + top, height };
  }
}
