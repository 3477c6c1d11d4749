"""Credentials on the command line reach no output."""

import shlex
import sys

from harness import memvigil
from live_jobs import LiveJob

SECRET = "made-up-Zk93Lq"
STALLS = """
    import threading, memvigil
    lock = threading.Lock()
    for step in memvigil.watch(range(30)):
        if step >= 20:
            lock.acquire()
"""


def test_no_output_has_a_secret_from_the_command_line(watched):
    words = [
        "--api-key",
        SECRET,
        f"wandb.api_key={SECRET}",
        f"db://ann:{SECRET}@db/runs",
        "--max-tokens",
        "512",
    ]
    script = shlex.join([sys.executable, str(watched.script(STALLS)), *words])
    exports = {"MEMVIGIL_ALERT_FILE": "alerts.json", "MEMVIGIL_METRICS_DIR": "."}
    command = ["env", f"HF_TOKEN={SECRET}", "sh", "-c", f"{script}; true"]
    with LiveJob(watched.folder, *command, env=exports) as job:
        job.stalls()
        outputs = [
            memvigil(*arguments, job.directory).stdout
            for arguments in [
                ["status"],
                ["status", "--json"],
                ["diff", job.directory],
                *(["report", flag] for flag in ["--all", "--json", "--html", "--pprof", "--prometheus"]),
            ]
        ]
        commands = [process["command"] for process in job.outcome().report()["processes"]]
    assert all(outputs)
    assert any(
        shown.endswith(" --api-key *** wandb.api_key=*** db://***@db/runs --max-tokens 512")
        for shown in commands
    )
    files = [path for path in watched.folder.rglob("*") if path.is_file()]
    assert {"alerts.json", "stderr"} <= {path.name for path in files}
    assert not [text for text in outputs if SECRET in text]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_a_variable_in_place_of_the_command_is_masked(watched):
    outcome = watched.run(f"HF_TOKEN={SECRET}", "true")
    assert "cannot run HF_TOKEN=***" in outcome.stderr
