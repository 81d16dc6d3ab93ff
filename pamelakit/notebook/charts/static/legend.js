// The legend that a chart's panels share. It is HTML, so that it wraps.

import { PIXELS_PER_POINT, element, shortened } from "./page.js";

const LONGEST_NAME = 60; // letters

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** Return a key's sample, centred on the origin. */
function sample({ shape: kind, style }, theme) {
  const colour = theme.colour(style.colour);
  const width = style.width * PIXELS_PER_POINT;
  const radius = Math.min(6, (style.size * PIXELS_PER_POINT) / 2);
  if (kind === "patch") {
    const opacity = theme.opacity(style.opacity);
    return shape("rect", { x: -9, y: -5, width: 18, height: 10, fill: colour, opacity });
  }
  if (kind === "marker" && style.marker === "cross") {
    return shape("path", { d: "M-3-3L3 3M-3 3L3-3", stroke: colour, "stroke-width": 1.5 });
  }
  if (kind === "marker") {
    const fill = style.marker === "dot" ? colour : "none";
    return shape("circle", { r: radius, stroke: colour, "stroke-width": 2, fill });
  }
  const dashes = style.dashes.map((length) => length * width).join(" ");
  const d = kind === "upright" ? "M0-7V7" : "M-12 0H12";
  return shape("path", { d, stroke: colour, "stroke-width": width, "stroke-dasharray": dashes });
}

/** Return an element for each key. */
export function legendEntries(keys, theme) {
  return keys.map((key) => {
    const picture = shape("svg", { viewBox: "-12 -7 24 14", width: 24, height: 14 });
    picture.append(sample(key, theme));
    const entry = element("span", "pamelakit-key", shortened(key.name, LONGEST_NAME));
    entry.prepend(picture);
    return entry;
  });
}
