"""The inside of an explorer: tabs that share one state, and are kept up to date with each other."""

import html
import pkgutil
from collections.abc import Callable
from functools import partial

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit.api.model import Model
from pamelakit.notebook import code_export, memory, saved_view
from pamelakit.notebook.background.tasks import error_text
from pamelakit.notebook.background.worker import Job, Worker
from pamelakit.notebook.charts import on_zoom
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.footer import Footer
from pamelakit.notebook.controls.formulas import assumptions_html, formula_widgets
from pamelakit.notebook.memory import ExplorerMemory, Request
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs import FIRST_TAB, LATER_TABS
from pamelakit.notebook.tabs.base import Tab
from pamelakit.notebook.tabs.curves import CurvesTab
from pamelakit.notes import as_html


def _nothing() -> None:
    """Do nothing. It stands in where an update follows no action."""


def _gist(problem: str, machine: str) -> str:
    """Return the part of an error's text that is the same whichever tab reports it."""
    _, _, later_lines = problem.partition("\n")
    if "^" in later_lines:  # It points into the model, and each engine may word the first line in its own way.
        return later_lines
    return problem.removeprefix(f"{machine}: ")  # A tab that shows one machine does not name it.


class Workbench:
    """The formulas, the tabs, the sliders and the messages. An explorer makes a new one to start afresh.

    It calls `on_action` whenever the user does something, and `on_view` whenever what is shown may have changed.
    """

    def __init__(self, request: Request, on_action: Callable[[], None], on_view: Callable[[], None]) -> None:
        # The state refuses bad arguments, so it comes before there is a widget to leave open.
        self.state = ExplorerState(request.model, request.runs, request.machines, request.x, request.reduced, self.act)
        self.worker = Worker(self._next_job)
        self.curves = CurvesTab(self.state, request.x, self.worker)
        self.footer = Footer(self.redraw)
        self.problems: list[str] = []  # all that are shown
        self._request = request
        self._on_action = on_action
        self._on_view = on_view
        self._tabs: dict[str, Tab] = {FIRST_TAB: self.curves}  # those that have been opened, by title
        self._open_title = FIRST_TAB
        self._updating = False
        self._is_closed = False
        self._failures: list[str] = []  # since the user's last action
        self._described: list[tuple[str, Model]] = []  # the panels whose formulas are shown
        self._starts: memory.SliderValues = {}  # where the cell alone puts the sliders
        self.state.tabs = self._tabs.values()

        pages = [widgets.VBox(self.curves.children), *(widgets.VBox() for _ in LATER_TABS)]
        self._pages = widgets.Tab(pages, titles=(FIRST_TAB, *LATER_TABS), layout=widgets.Layout(margin="0"))
        self._pages.add_class("pamelakit-tabs")
        self._formulas = widgets.VBox()
        self.messages = widgets.HTML()
        self._assumptions = parts.prose()
        style = widgets.HTML(parts.STYLE, layout=widgets.Layout(display="none"))
        below = [self.state.sliders.box, self.messages, self._assumptions, self.footer.box]
        self.children = [style, self._formulas, self._pages, *below]
        self._pages.observe(lambda _: self.act(self._open_selected_tab), "selected_index")
        on_zoom(self.curves.children, on_view)

    def start(self, earlier: ExplorerMemory | None) -> None:
        """Draw the first view, with what an earlier explorer has left."""
        if earlier:
            self._restore(memory.without_edited(earlier, self._request))
            self.redraw()
        else:
            self.redraw()
            self._starts = memory.slider_values(self.state)

    def close(self) -> None:
        """End the background work, and close every widget."""
        self._is_closed = True
        self.worker.stop()
        with self.worker.lock:
            parts.close_all([*self.children, self.state.machine_dropdown])

    # From one run of the cell to the next

    def remember(self) -> ExplorerMemory:
        """End the background work, and return all that the user has done."""
        self.worker.stop()
        with self.worker.lock:
            return ExplorerMemory(
                self._request,
                memory.moved_sliders(self.state, self._starts),
                {title: tab.remember() for title, tab in self._tabs.items()},
                self._open_title,
                self.state.machine_dropdown.value,
            )

    def _restore(self, earlier: ExplorerMemory) -> None:
        """Take in the data, then the values, and then the fit, since each depends on those before it."""
        self._starts = memory.slider_values(self.state)
        kept_names: list[str] = []

        def take_data() -> None:
            for title, contents in earlier.tabs.items():
                self._attempt(partial(self._tab_called(title).restore, contents))
            memory.restore_sliders(self.state, earlier.sliders)  # The first curves are then worked out only once.

        def take_values() -> None:
            kept_names.extend(memory.restore_sliders(self.state, earlier.sliders))
            if earlier.chosen_machine in self.state.machine_dropdown.options:
                self.state.machine_dropdown.value = earlier.chosen_machine
            self._pages.selected_index = self._pages.titles.index(earlier.open_tab)
            self._open_title = earlier.open_tab
            self.curves.fit_again(earlier.tabs[FIRST_TAB])

        with self.worker.lock:
            self._update(take_data)
            self._update(take_values)
            self.footer.offer_fresh_start(memory.summary(earlier, kept_names, self.curves.fitting.pending))

    # Tabs

    @property
    def open_tab(self) -> Tab:
        """The tab that the user sees."""
        return self._tabs[self._open_title]

    def _tab_called(self, title: str) -> Tab:
        """Return a tab, which is made on first use."""
        if title not in self._tabs:
            tab: Tab = pkgutil.resolve_name(LATER_TABS[title])(self.state)
            self._tabs[title] = tab
            on_zoom(tab.children, self._on_view)
            self._pages.children[self._pages.titles.index(title)].children = tuple(tab.children)
        return self._tabs[title]

    def _open_selected_tab(self) -> None:
        title = self._pages.titles[self._pages.selected_index or 0]
        self._tab_called(title)
        self._open_title = title

    # Keeping up to date

    def act(self, action: parts.Action) -> None:
        """Do what the user asked for, and redraw."""
        with self.worker.acting():
            if self._updating:  # During an update, it is a tab that sets its own widgets.
                return
            self._on_action()
            self._failures = []
            for tab in self._tabs.values():
                for task in tab.tasks:
                    task.dismiss_failure()
            self._update(action)

    def redraw(self) -> None:
        """Bring everything up to date, and start any background work."""
        with self.worker.acting():
            self._update()

    def _attempt(self, step: parts.Action) -> bool:
        """Take a step, and return whether it went well.

        An exception in a widget's callback or in a thread would show nowhere, so it is kept for showing.
        """
        try:
            step()
        except Exception as error:
            self._failures.append(error_text(error))
            return False
        return True

    def _update(self, action: parts.Action = _nothing) -> None:
        """Take the action, let every tab plan and show, and then show their problems and notes."""
        if self._is_closed:
            return
        self._updating = True
        try:
            self._attempt(action)
            self._plan()
            self._attempt(self._show_formulas)
            for tab in self._tabs.values():
                self._attempt(partial(tab.show, tab is self.open_tab))
            self._attempt(self.state.sliders.show)
        finally:
            self._updating = False
        self._attempt(self._show_code)
        self._show_messages()
        self._on_view()

    def _show_code(self) -> None:
        if not self.footer.wants_code:
            return
        if self._next_job():
            self.footer.show_waiting()
        else:
            self.footer.show_code(self.code())

    def _show_messages(self) -> None:
        """Show the problems and the notes under the sliders, but for those that the open tab shows itself."""
        self.problems = list(dict.fromkeys([*self._failures, *self.curves.problems]))
        problems = [problem for problem in self.problems if not self._is_in_open_tab(problem)]
        notes = [note for tab in self._tabs.values() for note in tab.notes]
        self.messages.value = "".join(map(markup.problem, problems)) + as_html(notes)

    def _is_in_open_tab(self, problem: str) -> bool:
        gist = _gist(problem, self.state.machine_dropdown.value)
        return html.escape(gist) in saved_view.visible_text(self._pages)

    def _plan(self) -> None:
        """Let every tab plan. One may change the runs, and then all must look again."""
        targets = None
        while targets is not self.state.targets:
            targets = self.state.targets
            for tab in self._tabs.values():
                self._attempt(partial(tab.plan, tab is self.open_tab))

    def _show_formulas(self) -> None:
        targets = self.state.targets
        described = [(target.name, target.model) for target in targets]
        if described != self._described:
            self._described = described
            self._assumptions.value = assumptions_html(targets)
            parts.replace_children(self._formulas, formula_widgets(targets))

    def _next_job(self) -> Job | None:
        """Return the most urgent background work: the open tab's tasks, then the others', and then the curves."""
        if self._is_closed:
            return None
        for tab in (self.open_tab, *self._tabs.values()):
            for task in tab.tasks:
                if task.pending:
                    return partial(self._run_and_update, partial(task.run, self.worker))
        job = self.curves.next_job(self._attempt)
        if job is None:
            return None
        return partial(self._run_and_update, job)

    def _run_and_update(self, job: Job) -> None:
        job()
        with self.worker.lock:
            self._update()

    # The present view, in other forms

    def code(self) -> str:
        """Return Python that makes the open tab's view again. The worker's lock must be held."""
        return "\n".join([*code_export.preamble(self.state), "", *self.open_tab.code(), ""])

    def summary(self) -> str:
        """Return the names of the panels and any problems, as plain text."""
        names = ", ".join(target.name for target in self.state.targets if target.name)
        title = f"<Explorer of {names}>" if names else "<Explorer>"
        return "\n".join([title, *self.problems])

    def first_view(self) -> saved_view.View:
        """Return a picture of the open tab's first chart."""
        with self.worker.lock:
            return saved_view.first_view([self._pages], self.summary())

    def whole_view(self) -> saved_view.View:
        """Return the formulas, the open tab, the sliders' values and the notes, with no controls."""
        with self.worker.lock:
            below = markup.remarks(self.state.described_values()) + self.messages.value + self._assumptions.value
            text = self.summary()
        # Drawing is slow, and a slider must not wait for it.
        return saved_view.whole_view([self._formulas, self._pages], below, text)
