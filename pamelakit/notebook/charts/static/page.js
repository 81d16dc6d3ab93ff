// Elements, and the colours of the page's theme.

export const PIXELS_PER_POINT = 4 / 3;
export const FONT = "system-ui"; // JupyterLab's own first choice
export const FONT_SIZE = "11px";
export const LETTER_WIDTH = 6.2; // pixels, on average, in that font

// These are judgements of how light a colour must be, from 0 to 1, to count as pale or to show on a dark page.
const PALE = 0.78;
const LEAST_ON_DARK = 0.48;
const SHADING_ON_DARK = 1.7; // A faint band needs to be this much stronger there.

/** Return a new element. Its text is never read as markup. */
export function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Return text of at most so many letters. */
export function shortened(text, letters) {
  return text.length > letters ? text.slice(0, letters - 1) + "…" : text;
}

function channels(colour) {
  return [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16) / 255);
}

function lightness([red, green, blue]) {
  return 0.299 * red + 0.587 * green + 0.114 * blue;
}

function hex(values) {
  const byte = (value) => Math.round(255 * Math.min(1, Math.max(0, value)));
  return "#" + values.map((value) => byte(value).toString(16).padStart(2, "0")).join("");
}

/** Return the counterpart on a dark page of a colour that was chosen for a white one. */
function onDark(colour) {
  const values = channels(colour);
  const light = lightness(values);
  const isGrey = Math.max(...values) === Math.min(...values);
  if (isGrey) {
    return hex(values.map((value) => 0.93 - 0.8 * value));
  }
  if (light > PALE && Math.min(...values) > 0.6) {
    // A pale tint is a background, so it becomes a deep one of the same hue.
    return hex(values.map((value) => value - light + 0.27));
  }
  const white = Math.max(0, (LEAST_ON_DARK - light) / (1 - light));
  return hex(values.map((value) => value + white * (1 - value)));
}

/** JupyterLab sets this attribute of the page's body to "false" in a dark theme. */
export const THEME_ATTRIBUTE = "data-jp-theme-light";

/** Return the page's theme, which gives the colour and the opacity to draw with for those of a description. */
export function currentTheme() {
  if (document.body.getAttribute(THEME_ATTRIBUTE) !== "false") {
    return { isDark: false, colour: (colour) => colour, opacity: (opacity) => opacity };
  }
  return { isDark: true, colour: onDark, opacity: (opacity) => Math.min(1, SHADING_ON_DARK * opacity) };
}
