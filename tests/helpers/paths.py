"""Where the files that tests read are kept."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]  # of the manual
GUIDES = [ROOT / "docs" / "tutorial.md", *sorted((ROOT / "docs" / "guides").glob("*.md"))]
OTHER_PAGES = [page for page in PAGES if page not in GUIDES]
PROGRAMS = ROOT / "tests" / "programs"
STORED = ROOT / "tests" / "stored"
