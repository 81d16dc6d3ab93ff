// Keeps a widget's last view in its cell's output, and shows that view whenever the widget itself is gone.
// The kernel's side is pamelakit/notebook/saved_view.py.
const MARKER = "application/vnd.pamelakit.saved-view+json";
const WIDGET = "application/vnd.jupyter.widget-view+json";
const STILL_TYPES = ["text/html", "image/png"]; // in order of preference
const RANK = -20; // A lower rank is preferred, and a widget's is -10.
const CAPTION = "This is a picture of the last view. Run the cell to use its controls.";
const KERNEL_ENDS = ["restarting", "autorestarting", "dead"]; // the statuses after which no widget works
const CAPTION_DELAY_MS = 2000; // A live widget usually replaces the picture before this.

/** Return an element that shows the picture in an output. */
function stillView(rendermime, model) {
  const mimeType = STILL_TYPES.find((type) => type in model.data) ?? "text/plain";
  const renderer = rendermime.createRenderer(mimeType);
  renderer.renderModel(model);

  const caption = document.createElement("div");
  caption.textContent = CAPTION;
  caption.style.cssText = "font-size: 90%; color: var(--jp-ui-font-color2)";
  caption.animate({ visibility: ["hidden", "hidden"] }, CAPTION_DELAY_MS);

  const view = document.createElement("div");
  view.className = "pamelakit-saved-view";
  view.append(caption, renderer.node);
  return view;
}

/**
 * Return a widget's usual renderer, changed to show the picture in place of "Loading widget" or "model not found",
 * and in place of the dead controls that a kernel leaves when it ends.
 * It cannot be wrapped in another, because the widget manager looks for it among the outputs of a reopened notebook.
 */
function rendererWithStill(rendermime, session) {
  const renderer = rendermime.createRenderer(WIDGET);
  const renderLive = renderer.renderModel.bind(renderer);
  const isLive = () => renderer.widgets.length > 0;
  let isLoading = false;
  let hasEnded = false;
  let output = null;

  const showStill = () => {
    const still = stillView(rendermime, output);
    renderer.node.replaceChildren(still);
    rendermime.latexTypesetter?.typeset(still);
    return still;
  };

  const endWithTheKernel = () => {
    if (!isLive()) return;
    hasEnded = true;
    for (const widget of [...renderer.widgets]) {
      widget.parent = null; // To dispose of it now would make the renderer hide the whole output.
      renderer.disposed.connect(() => widget.dispose());
    }
    showStill();
  };
  // The signals forget these listeners when the renderer is disposed of.
  session.statusChanged.connect((_, status) => KERNEL_ENDS.includes(status) && endWithTheKernel(), renderer);
  session.kernelChanged.connect((_, { oldValue }) => oldValue && endWithTheKernel(), renderer);

  renderer.renderModel = async (model) => {
    output = model;
    // A new picture changes the output, and the widget must not be built again for that.
    if (isLive() || isLoading || hasEnded) return;
    isLoading = true;
    const loading = renderLive(model);
    const still = showStill();
    loading.finally(() => {
      isLoading = false;
      if (!isLive()) renderer.node.replaceChildren(still);
    });
  };
  return renderer;
}

/** If a message from the kernel has a widget's new picture, put it in every output that shows that widget. */
function storePicture(panel, message) {
  const view = message.content.data?.content?.[MARKER];
  if (message.header.msg_type !== "comm_msg" || !view || !panel.model) return;
  for (const cell of panel.model.cells) {
    for (let index = 0; index < (cell.outputs?.length ?? 0); index++) {
      const output = cell.outputs.get(index);
      if (output.data[WIDGET]?.model_id === message.content.comm_id) {
        output.setData({ data: { ...view.data, [WIDGET]: output.data[WIDGET] }, metadata: view.metadata });
      }
    }
  }
}

function extendNotebook(panel) {
  const rendermime = panel.content.rendermime;
  if (rendermime.getFactory(WIDGET)) {
    const createRenderer = () => rendererWithStill(rendermime, panel.sessionContext);
    rendermime.addFactory({ safe: false, mimeTypes: [MARKER], createRenderer }, RANK);
  }
  // The signal forgets this listener when the panel is disposed of.
  panel.sessionContext.iopubMessage.connect((_, message) => storePicture(panel, message), panel);
}

export default async function plugin() {
  return {
    id: "pamelakit:saved-view",
    autoStart: true,
    activate: (app) => app.docRegistry.addWidgetExtension("Notebook", { createNew: extendNotebook }),
  };
}
