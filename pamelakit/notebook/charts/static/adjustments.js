// Changes to our own copy of BokehJS, which has no options for them. Each is harmless if Bokeh no longer uses the name.

import Bokeh from "./bokeh.js";

const { InlineStyleSheet } = Bokeh.require("core/dom");
const { UIGestures } = Bokeh.require("core/ui_gestures");
const { VisualProperties } = Bokeh.require("core/visuals/visual");

// Bokeh takes a button that is held still for 0.3 s as a long press, and then ignores the drag that follows.
UIGestures.press_threshold = 3_600_000;

// At each paint, Bokeh writes every renderer's style sheet again and then looks for styles in CSS. Together they make
// the browser work out its styles some twenty times in one step of a slider. We give every style directly.
VisualProperties.prototype._get_css_value = () => "";
const write = InlineStyleSheet.prototype._update;
InlineStyleSheet.prototype._update = function (css) {
  if (css !== this.el.textContent) write.call(this, css);
};
