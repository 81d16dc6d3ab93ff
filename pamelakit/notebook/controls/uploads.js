// The browser's half of `UploadButton`, whose docstring describes the messages.

const ONE_MB = 1e6;

function element(tag, className, properties = {}) {
  return Object.assign(document.createElement(tag), { className }, properties);
}

function megabytes(bytes, round) {
  return round(bytes / ONE_MB).toLocaleString("en");
}

// Return why these files cannot be sent, or "". This is decided here, so that it needs no answer from a busy kernel.
function refusal(model, files, size) {
  const advice = model.get("advice");
  if (files.length === 0) {
    return "That folder has no files.";
  }
  if (files.length > model.get("most_files")) {
    const most = model.get("most_files").toLocaleString("en");
    return `That is ${files.length.toLocaleString("en")} files, and an upload can have up to ${most}. ${advice}`;
  }
  if (size > model.get("most_bytes")) {
    const most = megabytes(model.get("most_bytes"), Math.floor);
    return `That is ${megabytes(size, Math.ceil)} MB, and an upload can have up to ${most} MB. ${advice}`;
  }
  return "";
}

async function render({ model, el }) {
  await hearTheKernel(model);
  const input = element("input", "", { type: "file", hidden: true });
  const button = element("button", "jupyter-widgets jupyter-button widget-button");
  const bar = element("progress", "");
  const status = element("span", "pamelakit-upload-status", { role: "status" });
  const cancel = element("button", "jupyter-widgets jupyter-button widget-button", { textContent: "Cancel" });
  el.classList.add("pamelakit-upload");
  el.append(input, button, bar, status, cancel);

  let transfer = null; // the upload under way: its id, and all its files as one Blob

  function showButton() {
    button.textContent = model.get("description");
    button.title = model.get("tooltip") ?? "";
    button.disabled = model.get("disabled") || transfer !== null;
  }

  function showStatus(text) {
    status.textContent = text;
    status.hidden = !text;
    status.classList.toggle("pamelakit-upload-problem", transfer === null);
    bar.hidden = transfer === null;
    cancel.hidden = transfer === null;
    showButton();
  }

  function finish(problem = "") {
    transfer = null;
    showStatus(problem);
  }

  function send(message, buffers) {
    try {
      model.send({ ...message, id: transfer.id }, undefined, buffers);
    } catch {
      finish("The kernel has stopped. Run the cell again, and then upload.");
    }
  }

  function abandon(problem = "") {
    send({ kind: "cancel" });
    finish(problem);
  }

  function begin() {
    const files = [...input.files];
    input.value = ""; // This lets the same file be chosen again.
    const data = new Blob(files); // It only refers to the files, so nothing is read yet.
    const problem = refusal(model, files, data.size);
    if (problem) {
      finish(problem);
      return;
    }
    transfer = { id: Math.random().toString(36), data };
    bar.removeAttribute("value");
    showStatus("Waiting for the kernel. If it has stopped, run the cell again.");
    const listed = files.map((file) => ({ name: file.webkitRelativePath || file.name, size: file.size }));
    send({ kind: "begin", files: listed });
  }

  async function sendChunk(start, end) {
    const current = transfer;
    bar.value = start / current.data.size;
    showStatus(`${megabytes(start, Math.floor)} of ${megabytes(current.data.size, Math.ceil)} MB`);
    try {
      const chunk = await current.data.slice(start, end).arrayBuffer();
      if (transfer === current) {
        send({ kind: "chunk" }, [chunk]);
      }
    } catch {
      if (transfer === current) {
        abandon("The browser could not read the file, which may have changed meanwhile. Upload it again.");
      }
    }
  }

  function receive(message) {
    if (message.id !== transfer?.id) {
      return; // It is for a cancelled upload, or for another view of this widget.
    }
    if (message.kind === "next") {
      sendChunk(message.start, message.end);
    } else {
      finish(message.problem);
    }
  }

  input.multiple = model.get("multiple");
  input.webkitdirectory = model.get("folder");
  input.addEventListener("change", begin);
  button.addEventListener("click", () => input.click());
  cancel.addEventListener("click", () => abandon());
  model.on("change:disabled change:description change:tooltip", showButton);
  model.on("msg:custom", receive);
  finish();
}

export default { render };
