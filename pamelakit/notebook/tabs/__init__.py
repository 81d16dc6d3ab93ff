"""The explorer's tabs.

To add one, write a module here with a subclass of `base.Tab` that is made from an `ExplorerState`, and name it in
`LATER_TABS`. `simulation.py` is the shortest example.
"""

FIRST_TAB = "Curves"

# The tabs that follow Curves, by title. Each is imported and made only when it is first opened.
LATER_TABS = {
    "Simulation": "pamelakit.notebook.tabs.simulation:SimulationTab",
    "Trace": "pamelakit.notebook.tabs.trace:TraceTab",
    "Screening": "pamelakit.notebook.tabs.screening:ScreeningTab",
    "Breakdown": "pamelakit.notebook.tabs.breakdown:BreakdownTab",
    "Study": "pamelakit.notebook.tabs.study:StudyTab",
    "Plan": "pamelakit.notebook.tabs.plan:PlanTab",
    "Compare": "pamelakit.notebook.tabs.compare:CompareTab",
    "Report": "pamelakit.notebook.tabs.report:ReportTab",
}
