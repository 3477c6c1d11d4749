"""Following a cure cures the job."""

import re

import pytest
from cure_jobs import JOBS, cases, follow_the_advice, row_of
from harness import ROOT, memvigil

# These take a real GPU or a TPU.
UNTRIED = {
    "no_torch_xla",
    "cuda_build",
    "build_for_this_gpu",
    "less_padding",
    "no_unrolled_loop",
    "fewer_attention_shapes",
}


@pytest.mark.parametrize("job", cases(slow=False))
def test_the_advice_cures(job, tmp_path):
    follow_the_advice(job, tmp_path)


def test_every_row_has_a_job_and_every_job_a_row():
    rows = re.findall(r"(?m)^\| `(\w+)` \|(.*)", memvigil("cures").stdout)
    assert len(rows) == len(dict(rows)), "two rows have one name"
    assert {name for name, text in rows if "Never tried" in text} == UNTRIED
    assert set(dict(rows)) - UNTRIED == set(map(row_of, JOBS))


def test_the_page_on_alerts_holds_the_table():
    table = memvigil("cures").stdout
    assert table and table in (ROOT / "docs/alerts.md").read_text(), (
        "paste the output of `memvigil cures` into it"
    )
