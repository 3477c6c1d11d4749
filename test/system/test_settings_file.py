"""Settings from memvigil.toml and pyproject.toml."""

import pytest
from harness import MEMVIGIL, memvigil


def seen_by_job(folder, *flags, **variables):
    done = memvigil("run", "-q", *flags, "--", "/usr/bin/env", cwd=folder, env=variables)
    assert done.returncode == 0, done.stderr
    return dict(line[9:].split("=", 1) for line in done.stdout.splitlines() if line.startswith("MEMVIGIL_"))


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    (tmp_path / "memvigil.toml").write_text('limit = "1G"\ncap = "1G"\nleak-min = "1G"\nstall_after = 90\n')
    variables = {"MEMVIGIL_LIMIT": "2G", "MEMVIGIL_CAP": "2G", "MEMVIGIL_STALL_AFTER": "soon"}
    seen = seen_by_job(tmp_path, "--limit=3G", **variables)
    assert [seen[name] for name in ("LIMIT", "CAP", "LEAK_MIN", "STALL_AFTER")] == ["3G", "2G", "1G", "90"]


def test_a_project_file_saved_on_windows_is_found_from_a_subfolder(tmp_path):
    text = (
        '[project]\nname = "x"\n[tool.memvigil]\nignore = ["a.py:4", "fill"]\nholders = false\ndir = "runs"\n'
    )
    (tmp_path / "pyproject.toml").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    (tmp_path / "part").mkdir()
    (tmp_path / "part/pyproject.toml").write_text("[another tool's broken file")
    seen = seen_by_job(tmp_path / "part")
    assert (seen["IGNORE"], seen["HOLDERS"], seen["DIR"]) == ("a.py:4,fill", "off", str(tmp_path / "runs"))


@pytest.mark.parametrize("barrier", ["repository", "open folder"])
def test_the_search_does_not_leave_the_project(tmp_path, barrier):
    (tmp_path / "memvigil.toml").write_text('cap = "1G"')
    (tmp_path / "job").mkdir()
    if barrier == "repository":
        (tmp_path / "job/.git").mkdir()
    else:
        tmp_path.chmod(0o777)
    assert "CAP" not in seen_by_job(tmp_path / "job")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("limit = 4G", "need quotes"),
        ('limit = "much"', "limit: expected a size"),
        ("limit = [1]", "limit: expected a size"),
        ('limt = "4G"', 'no setting "limt"'),
        ('exec = "touch ran"', "--config"),
        ('allocator = "./evil.so"', "--config"),
    ],
)
def test_a_bad_file_gets_an_error_with_its_line(watched, line, cause):
    watched.script(f"# settings\nrecord = true\n{line}\n", "memvigil.toml")
    outcome = watched.bare(MEMVIGIL, "run", "touch", "ran")
    assert outcome.status == 2 and "memvigil.toml:3: " in outcome.stderr and cause in outcome.stderr
    assert not (watched.folder / "ran").exists()


def test_a_named_file_may_run_code_and_must_exist(tmp_path):
    (tmp_path / "team.toml").write_text('exec = "./page"\n')
    assert seen_by_job(tmp_path, "--config=team.toml")["EXEC"] == "./page"
    assert "cannot read" in memvigil("run", "--config=none.toml", "true", cwd=tmp_path).stderr
    (tmp_path / "team.toml").write_text('allocator = "nosuchmalloc"\n')
    assert "nosuchmalloc" in memvigil("run", "--config=team.toml", "true", cwd=tmp_path).stderr
