// The view of a LiveChart: its panels in as many columns as fit, the legend, the zoom and the tooltip.

import "./adjustments.js";
import Bokeh from "./bokeh.js";
import { legendEntries } from "./legend.js";
import { LETTER_WIDTH, THEME_ATTRIBUTE, currentTheme, element } from "./page.js";
import { Panel } from "./panel.js";
import { tooltipAt } from "./tooltip.js";

// These are judgements. Sizes are in pixels.
const NARROWEST_PANEL = 175;
const NARROWEST_MATRIX = 320;
const AXIS_MARGIN = 56; // for the numbers and the label of a y axis
const BARE_MARGIN = 10;
const SHARE_FOR_NAMES = 0.35; // of a panel's width, at most
const PAUSE = 120; // ms with no more zooming, after which the kernel is told

const BUTTONS = {
  zoom: "Drag over a part to zoom in on it. Ctrl with the wheel zooms too.",
  pan: "Drag to move the view. Shift with a drag does this too.",
  reset: "Show everything again. A double click does this too.",
};

/** Return the chart that the kernel has described, with its images unpacked. JSON has null for NaN. */
async function parsed(text) {
  const chart = JSON.parse(text);
  const numbers = (values) => values.map((value) => (Array.isArray(value) ? numbers(value) : (value ?? NaN)));
  for (const mark of chart?.plots.flatMap((plot) => plot.marks) ?? []) {
    for (const [name, value] of Object.entries(mark)) {
      if (Array.isArray(value)) mark[name] = numbers(value);
    }
    if (mark.pixels) {
      const bytes = Uint8Array.from(atob(mark.pixels.compressed), (letter) => letter.charCodeAt(0));
      const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
      mark.pixels.values = new Uint8Array(await new Response(stream).arrayBuffer());
    }
  }
  return chart;
}

/** Return the number of columns for a width, and how each panel lies. The rows are as even as they can be. */
function layoutOf(chart, width) {
  const count = chart.plots.length;
  const sharesY = chart.shared.includes("y");
  const hasCells = chart.plots.some((plot) => plot.marks.some((mark) => mark.kind === "cells"));
  const narrowest = hasCells ? NARROWEST_MATRIX : NARROWEST_PANEL + (sharesY ? 0 : AXIS_MARGIN);
  const fitting = Math.max(1, Math.min(chart.columns, Math.floor((width - AXIS_MARGIN) / narrowest)));
  const columns = Math.ceil(count / Math.ceil(count / fitting));

  // Panels with named rows get one margin, so that those above one another line up.
  const names = chart.plots.flatMap((plot) => Object.values(plot.y.names ?? {}));
  const room = Math.floor((SHARE_FOR_NAMES * width) / columns / LETTER_WIDTH);
  const longestName = Math.min(room, 4 * Math.ceil(Math.max(0, ...names.map((name) => name.length)) / 4));
  const places = chart.plots.map((plot, position) => {
    const labelsY = !sharesY || position % columns === 0;
    const labelsX = chart.columns > 1 || !chart.shared || position === count - 1;
    let margin = labelsY ? AXIS_MARGIN : BARE_MARGIN;
    if (plot.y.names) margin = Math.ceil(longestName * LETTER_WIDTH) + BARE_MARGIN;
    return { labelsX, labelsY, margin, longestName, indent: plot.y.names ? 0 : margin };
  });
  return { columns, places, extra: sharesY ? AXIS_MARGIN - BARE_MARGIN : 0 };
}

export class ChartView {
  constructor(model, el) {
    this.model = model;
    this.chart = null;
    this.panels = [];
    this.ranges = new Map(); // by the key of an axis, its Bokeh range and a panel that has it
    this.zoom = { ...model.get("zoom") };
    this.drag = "zoom";

    this.grid = element("div", "pamelakit-panels");
    this.legend = element("div", "pamelakit-legend");
    this.buttons = element("div", "pamelakit-buttons");
    const footer = element("div", "pamelakit-footer");
    footer.append(this.legend, this.buttons);
    this.root = element("div", "pamelakit-chart");
    this.root.setAttribute("role", "figure");
    this.root.hidden = true;
    this.root.append(this.grid, footer);
    this.root.chartView = this; // Tests read the chart through this.
    this.outer = el;
    el.append(this.root);
    this.tooltip = element("div", "pamelakit-tooltip");
    this.upright = element("div", "pamelakit-upright");

    this.addButtons();
    this.listen();
  }

  addButtons() {
    for (const [name, title] of Object.entries(BUTTONS)) {
      const button = element("button", "", name === "reset" ? "reset zoom" : name);
      Object.assign(button, { name, title });
      button.addEventListener("click", () => {
        if (name === "reset") this.resetZoom();
        else this.drag = name;
        this.showButtons();
      });
      this.buttons.append(button);
    }
  }

  showButtons() {
    const { zoom, pan, reset } = this.buttons.children;
    this.buttons.toggleAttribute("hidden", !this.chart?.can_zoom);
    for (const button of [zoom, pan]) {
      const isPressed = String(button.name === this.drag);
      if (button.ariaPressed !== isPressed) button.ariaPressed = isPressed;
    }
    reset.toggleAttribute("disabled", Object.keys(this.zoom).length === 0);
  }

  listen() {
    this.model.on("change:chart_json", () => this.refresh());
    this.model.on("change:zoom", () => {
      this.zoom = { ...this.model.get("zoom") };
      this.refresh();
    });
    this.model.on("msg:custom", (answer) => this.takeAnswer(answer));

    // The width is kept, because asking the browser for it would slow each step.
    this.sizeObserver = new ResizeObserver(([{ contentRect }]) => {
      this.width = contentRect.width;
      this.refresh();
    });
    this.sizeObserver.observe(this.outer);
    this.themeObserver = new MutationObserver(() => this.refresh());
    this.themeObserver.observe(document.body, { attributeFilter: [THEME_ATTRIBUTE] });

    this.grid.addEventListener("pointermove", (event) => this.point(event.buttons ? null : event), { capture: true });
    this.grid.addEventListener("pointerleave", () => this.point(null));
    this.grid.addEventListener("wheel", () => this.point(null), { capture: true, passive: true });
    this.grid.addEventListener("dblclick", () => this.resetZoom());
    const startDrag = (event) => {
      const panel = this.panels.find((each) => each.canvas.contains(event.target));
      panel?.startDrag(event.shiftKey ? "pan" : this.drag);
    };
    this.grid.addEventListener("pointerdown", startDrag, { capture: true });
    // JupyterLab would take a click with Shift as one that selects cells.
    this.grid.addEventListener("mousedown", (event) => event.shiftKey && event.preventDefault());
  }

  // Drawing

  /** Bring the view up to date. Changes that come while it is busy are drawn together afterwards. */
  async refresh() {
    this.isStale = true;
    if (this.isBusy) return;
    this.isBusy = true;
    try {
      while (this.isStale && !this.isRemoved) {
        this.isStale = false;
        await this.draw();
      }
    } finally {
      this.isBusy = false;
    }
  }

  async draw() {
    if (!this.width) return; // Its tab is closed. The observer of its size will call again.
    const text = this.model.get("chart_json");
    if (text !== this.text) {
      this.chart = await parsed(text);
      this.text = text;
    }
    const chart = this.chart;
    this.root.toggleAttribute("hidden", !chart);
    if (!chart) {
      this.removePanels();
      return;
    }

    const theme = currentTheme();
    const layout = layoutOf(chart, Math.min(chart.width, this.width));
    const frameOf = (plot) => [
      [plot.x, plot.y].map((axis) => [axis.label, axis.base, axis.has_grid]),
      plot.height,
      plot.marks.map((mark) => mark.scale).filter(Boolean),
    ];
    const frame = JSON.stringify([chart.name, chart.width, layout, theme, chart.plots.map(frameOf)]);
    if (frame !== this.frame) {
      await this.build(layout, theme);
      this.frame = frame;
    }
    this.showPlots();

    const legend = JSON.stringify([chart.legend, theme]);
    if (legend !== this.legendShown) {
      this.legend.replaceChildren(...legendEntries(chart.legend, theme));
      this.legend.style.minHeight = `${this.legend.offsetHeight}px`; // If it shrank, the sliders would jump mid-drag.
      this.legendShown = legend;
    }
    if (chart.in_detail) this.tellKernelSoon();
    if (this.pointer && !chart.describe) this.point(this.pointer);
  }

  async build({ columns, places, extra }, theme) {
    const chart = this.chart;
    this.removePanels();
    this.legend.style.minHeight = "";
    this.root.setAttribute("aria-label", chart.name);
    this.root.style.maxWidth = `${chart.width}px`;
    this.grid.classList.toggle("pamelakit-side-by-side", chart.columns > 1);
    // The first column is wider by the labels of a shared y axis, so that all the plots are of one size.
    const first = `calc((100% - ${extra}px) / ${columns} + ${extra}px)`;
    this.grid.style.gridTemplateColumns = first + " minmax(0, 1fr)".repeat(columns - 1);
    this.panels = chart.plots.map((plot, position) => {
      const ranges = { x: this.rangeOf(position, "x"), y: this.rangeOf(position, "y") };
      return new Panel(plot, ranges, places[position], theme, chart.can_zoom);
    });
    this.grid.append(...this.panels.map((panel) => panel.element));
    this.showPlots();

    // The panels share ranges, so they must be in one document.
    this.document = new Bokeh.Document();
    this.panels.forEach((panel) => this.document.add_root(panel.figure));
    const canvases = this.panels.map((panel) => panel.canvas);
    this.views = await Bokeh.embed.add_document_standalone(this.document, element("div", ""), canvases);
    this.panels.forEach((panel) => panel.attach(this.views.get_one(panel.figure)));
  }

  showPlots() {
    this.isSettingRanges = true;
    for (const [key, { range, position, name }] of this.ranges) {
      const axis = this.chart.plots[position][name];
      const [start, end] = this.zoom[key]?.map((value) => value * axis.factor) ?? axis.limits;
      range.setv({ start, end });
    }
    this.isSettingRanges = false;
    this.panels.forEach((panel, position) => panel.show(this.chart.plots[position]));
    this.showButtons();
  }

  removePanels() {
    this.views?.clear();
    this.document?.clear();
    this.views = null;
    this.document = null;
    this.grid.replaceChildren();
    this.panels = [];
    this.ranges.clear();
    this.frame = null;
  }

  remove() {
    this.isRemoved = true;
    this.sizeObserver.disconnect();
    this.themeObserver.disconnect();
    clearTimeout(this.timer);
    this.point(null);
    this.removePanels();
  }

  // Zooming

  /** Return the range of a panel's "x" or "y" axis. Whatever a tool does to it is kept as the zoom. */
  rangeOf(position, name) {
    const key = this.chart.shared.includes(name) ? name : `${name}${position}`;
    if (!this.ranges.has(key)) {
      const { limits, factor } = this.chart.plots[position][name];
      const range = new Bokeh.Range1d({ start: limits[0], end: limits[1] });
      range.change.connect(() => {
        if (this.isSettingRanges) return;
        this.zoom[key] = [range.start / factor, range.end / factor];
        this.tellKernelSoon();
        queueMicrotask(() => this.refresh()); // The tool may be about to move the other axis.
      });
      this.ranges.set(key, { range, position, name });
    }
    return this.ranges.get(key).range;
  }

  resetZoom() {
    this.zoom = {};
    this.tellKernelSoon();
    this.refresh();
  }

  /** Send the zoom and the width once they have settled. The kernel answers with detail, if the chart has more. */
  tellKernelSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.model.set("zoom", { ...this.zoom });
      if (this.chart?.in_detail && this.panels.length && this.width) {
        this.model.set("columns", Math.round(this.panels[0].view.width));
      }
      this.model.save_changes();
    }, PAUSE);
  }

  // Pointing

  /** Show the tooltip for a pointer's event, or hide it if that is null. */
  point(pointer) {
    this.pointer = pointer;
    const position = this.panels.findIndex((panel) => pointer && panel.pointOf(pointer));
    if (position < 0) {
      this.pointer = null;
      this.showTooltip([]);
      return;
    }
    const panel = this.panels[position];
    const { x, y } = panel.pointOf(pointer);
    if (this.chart.describe) {
      this.ask({ position, x, y });
      return;
    }
    const found = tooltipAt(panel.plot, panel.view, x, y);
    this.showTooltip(found.lines, found.x === undefined ? null : panel.uprightAt(found.x));
  }

  /** Ask the kernel what lies at a point. Only one question is open at a time, so that none pile up. */
  ask(point) {
    if (this.question) return;
    this.question = { id: Math.random(), pointer: this.pointer };
    this.model.send({ id: this.question.id, ...point });
  }

  takeAnswer({ question, lines }) {
    if (question !== this.question?.id) return; // Another view of the same chart has asked.
    const hasMoved = this.pointer !== this.question.pointer;
    this.question = null;
    if (this.pointer) this.showTooltip(lines);
    if (hasMoved) this.point(this.pointer);
  }

  /** The tooltip lies in the page's body, where no cell's edge can cut it off. */
  showTooltip(lines, upright = null) {
    this.upright.remove();
    if (!lines.length) {
      this.tooltip.remove();
      return;
    }
    this.tooltip.replaceChildren(...lines.map((line) => element("div", "", line)));
    document.body.append(this.tooltip);
    const { clientX, clientY } = this.pointer;
    const { offsetWidth: width, offsetHeight: height } = this.tooltip;
    const left = clientX + width + 24 < innerWidth ? clientX + 16 : Math.max(0, clientX - width - 16);
    const top = Math.min(clientY + 12, innerHeight - height - 4);
    Object.assign(this.tooltip.style, { left: `${left}px`, top: `${top}px` });
    if (upright) {
      for (const [name, pixels] of Object.entries(upright)) this.upright.style[name] = `${pixels}px`;
      document.body.append(this.upright);
    }
  }
}
