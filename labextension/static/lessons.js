// Keeps a lesson's answers out of sight until the student has made a prediction.
// A cell with this tag is covered until it is selected, by a click or by the keyboard.
const ANSWER_TAG = "pamelakit-answer";
const COVERED = "pamelakit-covered";
const RUN_ALL = "notebook:run-all-cells";

// A covered cell keeps its size, so that a chart in it is laid out as it will be seen.
const STYLE = `
  .jp-Notebook .jp-Cell.${COVERED} { position: relative; cursor: pointer; }
  .${COVERED} > * { opacity: 0; pointer-events: none; }
  .jp-Notebook .jp-Cell.${COVERED}::after {
    content: "Make your prediction, then click here to see the answer.";
    position: absolute;
    inset: 0 12px 0 76px;
    padding: 12px;
    text-align: center;
    font: var(--jp-content-font-size1) var(--jp-content-font-family);
    color: var(--jp-content-font-color1);
    background: var(--jp-layout-color2);
  }
  .jp-Notebook .${COVERED} + .jp-Cell.${COVERED}::after { content: ""; }
  @media print {
    .${COVERED} > * { opacity: 1; }
    .jp-Notebook .jp-Cell.${COVERED}::after { display: none; }
  }`;

function isAnswer(cell) {
  return Boolean(cell?.model?.getMetadata("tags")?.includes(ANSWER_TAG));
}

// Answer cells that follow each other are one answer, and are uncovered together.
function uncoverActiveAnswer(notebook) {
  for (const step of [1, -1]) {
    for (let index = notebook.activeCellIndex; isAnswer(notebook.widgets[index]); index += step) {
      notebook.widgets[index].removeClass(COVERED);
    }
  }
}

async function coverAnswers(panel) {
  await panel.context.ready;
  for (const cell of panel.content.widgets.filter(isAnswer)) {
    cell.addClass(COVERED);
  }
  panel.content.activeCellChanged.connect(uncoverActiveAnswer);
}

// Run All selects the last cell and scrolls to it. The cells go on running while the student reads from the top.
function returnToStart(notebook) {
  if (notebook?.widgets.some(isAnswer)) {
    notebook.activeCellIndex = 0;
    notebook.scrollToItem(0, "start");
  }
}

export default async function plugin(shared) {
  const { INotebookTracker } = await shared("@jupyterlab/notebook");
  return {
    id: "pamelakit:lessons",
    autoStart: true,
    requires: [INotebookTracker],
    activate(app, notebooks) {
      document.head.appendChild(document.createElement("style")).textContent = STYLE;
      notebooks.forEach(coverAnswers);
      notebooks.widgetAdded.connect((_, panel) => coverAnswers(panel));
      app.commands.commandExecuted.connect((_, command) => {
        if (command.id === RUN_ALL) returnToStart(notebooks.currentWidget?.content);
      });
    },
  };
}
