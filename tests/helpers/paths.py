"""Where the files that tests read are kept."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]  # of the manual
PROGRAMS = ROOT / "tests" / "programs"
STORED = ROOT / "tests" / "stored"
