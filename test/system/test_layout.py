"""Rules that the source tree and its docs keep."""

import collections
import graphlib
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
    "verdict",
    "python",
    "holders",
    "monitors",
    "agent",
    "report",
    "explain",
    "cli",
]


def included_rooms(path):
    return set(re.findall(r'#include "(\w+)/', path.read_text())) & set(ROOMS)


def sources(folder):
    return [path for path in folder.rglob("*") if path.suffix in {".h", ".cc"}]


def test_a_room_includes_only_rooms_before_it():
    assert {folder.name for folder in (ROOT / "lib").iterdir()} == set(ROOMS[1:])
    for rank, room in enumerate(ROOMS):
        for path in sources(ROOT / "lib" / room):
            assert included_rooms(path) <= set(ROOMS[: rank + 1]), path


def test_hooks_reach_only_intake_and_track_and_what_track_stands_on():
    for path in sources(ROOT / "hooks"):
        assert included_rooms(path) <= {"intake", *ROOMS[: ROOMS.index("track") + 1]}, path


def test_no_modules_include_each_other():
    """A module is a header with its source file."""
    includes = collections.defaultdict(set)
    for folder in (ROOT / "lib", ROOT / "hooks"):
        for path in sources(folder):
            module = str(path.relative_to(folder).with_suffix(""))
            includes[module] |= set(re.findall(r'#include "([\w/]+)\.h"', path.read_text())) - {module}
    assert "runtime/service_thread" in includes["runtime/work_queue"]
    graphlib.TopologicalSorter(includes).prepare()  # raises with the cycle


def test_threads_start_in_one_place():
    paths = [*sources(ROOT / "lib"), *sources(ROOT / "hooks")]

    def users(pattern):
        return {path.stem for path in paths if path.suffix == ".cc" and re.search(pattern, path.read_text())}

    assert users(r"pthread_create\(&") == {"service_thread"}
    assert users(r"\.start_threads\(") == {"watch_request"}


def test_only_the_table_of_cures_gives_advice():
    paths = [path for path in sources(ROOT / "lib") if re.search(r"\.(advice|cure) \+?= ", path.read_text())]
    # The others only show it.
    assert {path.stem for path in paths} == {"cure", "wording", "native_module"}


def test_detectors_have_no_clock_io_or_thread():
    for path in sources(ROOT / "lib/detect"):
        assert not re.search(
            r"#include .(probe/|track/|stack/|base/(clock|files|sync)|chrono|thread|unistd)", path.read_text()
        ), path


def test_what_is_replayed_reads_nothing_of_the_live_process():
    for path in sources(ROOT / "lib/verdict"):
        assert included_rooms(path) <= {"base", "model", "detect", "record", "alert", "output", "verdict"}, (
            path
        )
        assert not re.search(r"#include .(base/(clock|files)|output/(?!finding_store))", path.read_text()), (
            path
        )


def test_the_options_page_is_generated_from_the_table():
    table = memvigil("options").stdout
    assert "`MEMVIGIL_LIMIT`" in table
    assert table in (ROOT / "docs/options.md").read_text(), "paste the output of `memvigil options` into it"


def test_links_between_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(
            r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        ):
            assert (page.parent / target).exists(), (page, target)


def test_fork_resets_are_registered_before_the_librarys_constructor_runs():
    sources = "".join(
        path.read_text() for folder in ("lib", "hooks") for path in (ROOT / folder).rglob("*.cc")
    )
    assert sources.count("const ForkReset ") == sources.count("init_priority(ForkReset::kPriority)") > 0
