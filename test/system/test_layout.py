"""Rules that the source tree and its docs keep."""

import re

from harness import ROOT, memvigil

ROOMS = [
    "memvigil",
    "base",
    "model",
    "stack",
    "track",
    "probe",
    "detect",
    "record",
    "alert",
    "runtime",
    "intake",
    "peers",
    "output",
    "monitors",
    "agent",
    "report",
    "cli",
]


def included_rooms(path):
    return set(re.findall(r'#include "(\w+)/', path.read_text())) & set(ROOMS)


def sources(folder):
    return [path for path in folder.rglob("*") if path.suffix in {".h", ".cc"}]


def test_a_room_includes_only_rooms_before_it():
    assert {folder.name for folder in (ROOT / "lib").iterdir()} == set(ROOMS[1:])
    for rank, room in enumerate(ROOMS):
        rank = ROOMS.index("agent") if room in ("intake", "peers", "monitors") else rank  # not yet untangled
        for path in sources(ROOT / "lib" / room):
            assert included_rooms(path) <= set(ROOMS[: rank + 1]), path
    for path in sources(ROOT / "hooks"):
        assert not included_rooms(path) & {"report", "cli"}, path


def test_detectors_have_no_clock_io_or_thread():
    for path in sources(ROOT / "lib/detect"):
        assert not re.search(
            r"#include .(probe/|track/|stack/|base/(clock|files|sync)|chrono|thread|unistd)", path.read_text()
        ), path


def test_the_options_page_is_generated_from_the_table():
    table = memvigil("options").stdout
    assert "`MEMVIGIL_LIMIT`" in table
    assert table in (ROOT / "docs/options.md").read_text(), "paste the output of `memvigil options` into it"


def test_links_between_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(
            r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        ):
            assert (page.parent / target).exists(), (page, target)
