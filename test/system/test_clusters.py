"""Real jobs with many ranks or many workers, and where their alerts and metrics go."""

import http.server
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time

import pytest
from harness import MEMVIGIL, Outcome, memvigil
from hung_mounts import Mount
from terminals import on_terminal, screen_of

# Blocks this large are all tracked, so the verdict owes nothing to the luck of sampling. None is touched.
LEAK = """
    import glob, memvigil, os, sys, time
    kept = []
    def leak():
        for _ in range(70):
            kept.append(bytes(16 << 20))
            memvigil.step()
            time.sleep(0.01)
"""
ABSURD = "try: bytearray(2**46)\nexcept MemoryError: pass\n"


def alerts(text, kind="leak"):
    return re.findall(rf"^memvigil: {kind}:.*(?:\n  .*)*", text, re.MULTILINE)


def launch_together(folder, commands_and_variables):
    """Start the commands side by side with one stderr, as srun does, and return what they wrote there."""
    with (folder / "job.log").open("a+") as log:
        log.truncate(0)
        jobs = [
            subprocess.Popen(command, cwd=folder, stderr=log, env={**os.environ, **variables})
            for command, variables in commands_and_variables
        ]
        statuses = [job.wait(timeout=180) for job in jobs]
        log.seek(0)
        text = log.read()
    assert statuses == [0] * len(jobs), text
    return text


def slurm_task(rank, size):
    values = {"PROCID": rank, "STEP_NUM_TASKS": size, "JOB_ID": 77, "STEP_ID": 0}
    return {"SLURMD_NODENAME": f"node{rank // 8}", **{f"SLURM_{k}": str(v) for k, v in values.items()}}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_torchrun_on_two_hosts_is_one_run(watched):
    script = watched.script("""
        import memvigil, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        kept = []
        for step in range(70):
            dist.all_reduce(torch.ones(8))
            kept.append(torch.empty(10 << 20 if dist.get_rank() == 1 else 4 << 20))
            memvigil.step()
        dist.barrier()
        dist.destroy_process_group()
    """)
    rendezvous = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    launcher = [MEMVIGIL, "run", "--dir=run", "--leak-min=8M", "--"]
    torchrun = [*launcher, sys.executable, "-m", "torch.distributed.run"]
    log = launch_together(
        watched.folder,
        [
            (
                [*torchrun, *rendezvous, f"--node-rank={node}", script],
                {**slurm_task(node, 2), "SLURMD_NODENAME": f"node{node}", "GLOO_SOCKET_IFNAME": "lo"},
            )
            for node in range(2)
        ],
    )
    assert len(alerts(log)) == 1, log
    assert log.count("memvigil: 1 active finding") == 1, log
    report = Outcome(0, "", log, watched.directory).report()
    ranked = sorted((p["rank"], p["host"], p["steps"]) for p in report["processes"] if p["rank"] is not None)
    assert ranked == [(0, "node0", 70), (1, "node1", 70)]
    assert len({process["run_id"] for process in report["processes"]}) == 1
    (group,) = report["groups"]
    assert (group["ranks"], group["blame"]["line"]) == ([0, 1], 7)
    assert group["odd"].startswith("rank 1 grows")
    assert [site["blame"]["line"] for site in report["sites"] if site["grown_bytes"] > 2**25] == [7]


def test_the_sites_of_a_job_that_ends_right_after_it_has_grown(watched):
    outcome = watched.python("""
        import memvigil
        loaded, kept = bytes(64 << 20), []
        memvigil.step()
        memvigil.findings()
        for _ in range(20):
            kept.append(bytes(16 << 20))
            memvigil.step()
    """)
    assert [site["blame"]["line"] for site in outcome.report()["sites"] if site["grown_bytes"] > 2**25] == [7]


def test_64_slurm_tasks_print_one_alert(watched):
    # The ranks begin together, as a rendezvous would have them, and each records its finding before any leaves.
    source = """
    def meet(place):
        open(place + os.environ["SLURM_PROCID"], "w").close()
        deadline = time.monotonic() + 120
        while sum(name.startswith(place) for name in os.listdir()) < 64 and time.monotonic() < deadline:
            time.sleep(0.5)
    meet("begun-")
    leak()
    assert memvigil.findings()
    own_files = f"memvigil-runs/*/node*-{os.getpid()}-*.jsonl"
    while not any('"type":"finding"' in open(path).read() for path in glob.glob(own_files)):
        time.sleep(0.5)
    meet("done-")
    """
    command = [MEMVIGIL, "run", "--leak-min", "8M", "--", sys.executable, watched.script(LEAK + source)]
    log = launch_together(watched.folder, [(command, slurm_task(rank, 64)) for rank in range(64)])
    (alert,) = alerts(log)
    assert re.search(r"\n  on    ranks? \d+", alert)
    assert log.count("memvigil: 1 active finding") == 1
    assert "job.py:6 in leak [ranks 0-63]" in log
    assert "64 ranks on 8 hosts" in memvigil("report", cwd=watched.folder).stdout


def test_a_launcher_knows_the_place_of_a_job_whose_variables_cannot_be_read(watched):
    # The kernel shows none while a process is in exec, nor once it has ended.
    launch_together(
        watched.folder, [([MEMVIGIL, "run", "--", "true"], slurm_task(rank, 64)) for rank in range(64)]
    )
    report = json.loads(memvigil("report", "--json", cwd=watched.folder).stdout)
    assert {p["rank"]: p["host"] for p in report["processes"]} == {
        rank: f"node{rank // 8}" for rank in range(64)
    }


def test_a_rerun_with_the_same_variables_is_another_run_and_alerts_again(watched):
    for attempt in "first", "second":
        command = [MEMVIGIL, "run", "--", sys.executable, watched.script(ABSURD), attempt]
        tasks = [(command, {"RANK": str(rank), "WORLD_SIZE": "3"}) for rank in range(3)]
        log = launch_together(watched.folder, tasks[:2]) + launch_together(watched.folder, tasks[2:])
        assert len(alerts(log, "oversized")) == 1
    done = memvigil("report", "--json", cwd=watched.folder)
    assert "holds 2 runs" in done.stderr
    assert [p["command"].split()[-1] for p in json.loads(done.stdout)["processes"]] == ["second"] * 3


@pytest.mark.parametrize(
    "variables, rank",
    [
        ({"OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 4, **slurm_task(1, 2)}, 3),
        ({"PMI_RANK": 2, "PMI_SIZE": 4}, 2),
        ({"PMIX_RANK": 1}, 1),
        ({"RANK": "5\r", "PMI_RANK": 2}, 5),
        ({"RANK": "first"}, None),
        ({"SLURM_PROCID": 0, "SLURM_JOB_ID": 77}, None),
    ],
    ids=["open mpi under slurm", "mpich", "pmix", "torchrun first", "no number", "batch script"],
)
def test_the_rank_is_read(watched, variables, rank):
    outcome = watched.preload(sys.executable, watched.script(ABSURD), env=variables)
    assert [(p["rank"], p["host"]) for p in outcome.report()["processes"]] == [(rank, socket.gethostname())]
    assert len(alerts(outcome.stderr, "oversized")) == 1


def test_a_rank_speaks_for_itself_when_the_directory_is_of_no_use(watched):
    variables = {"RANK": 1, "WORLD_SIZE": 2, "MEMVIGIL_DIR": watched.script("", "a-file") / "run"}
    outcome = watched.preload(sys.executable, watched.script(ABSURD), env=variables)
    assert len(alerts(outcome.stderr, "oversized")) == 1


def test_a_rank_speaks_for_itself_when_the_directory_hangs(watched):
    source, variables = ABSURD, {"RANK": 1, "WORLD_SIZE": 2}
    with Mount(watched.directory) as mount:
        mount.hang()
        outcome = watched.python(source, env=variables)
    assert (outcome.status, len(alerts(outcome.stderr, "oversized"))) == (0, 1)


def test_finished_workers_fold_and_are_told_as_one(watched):
    outcome = watched.python("""
        import memvigil, os
        def work():
            try: bytearray(2**46)
            except MemoryError: os._exit(0)
        for epoch in range(30):
            memvigil.step()
            for pid in [os.fork() or work() for _ in range(4)]:
                os.waitpid(pid, 0)
    """)
    assert outcome.status == 0
    assert len(alerts(outcome.stderr, "oversized")) == 1
    assert len(list(outcome.directory.glob("*.jsonl"))) <= 45
    assert len(list(outcome.directory.glob(".workers/*/*"))) <= 45
    text = memvigil("report", outcome.directory).stdout
    assert "120 workers of pid" in text
    assert len(re.findall("^oversized", text, re.MULTILINE)) == 1


BAR = """
    from tqdm import tqdm
    for step in tqdm(range(3), mininterval=0):
        if step == 1:
            try: bytearray(2**46)
            except MemoryError: pass
"""


def test_an_alert_stays_legible_beside_a_progress_bar(watched):
    command = [MEMVIGIL, "run", "-q", "--", sys.executable, watched.script(BAR)]
    written = on_terminal(*command, cwd=watched.folder)
    first, *details, last = screen_of(written)
    assert first.startswith("memvigil: oversized: ")
    assert "%|" not in "".join([first, *details])
    assert last.startswith("100%|")
    assert "\x1b[1;31m" in written
    assert "\x1b[1" not in on_terminal(*command, cwd=watched.folder, env={"NO_COLOR": "1"})

    piped = subprocess.run(command, cwd=watched.folder, capture_output=True).stderr
    launch_together(watched.folder, [(command, {})])
    for log in piped, (watched.folder / "job.log").read_bytes():
        assert re.search(rb"(it/s|s/it)\]\nmemvigil: oversized: ", log)
        assert b"\x1b" not in log


def test_alerts_go_to_a_file_and_to_syslog_and_metrics_are_live(watched):
    source = (
        LEAK
        + """
    os.chdir("/")
    leak()
    for _ in range(1200):
        text = "".join(open(path).read() for path in glob.glob(FOLDER + "/*.prom"))
        if 'kind="leak"} 1' in text:
            break
        time.sleep(0.1)
    print(text, end="")
    """
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind(str(watched.folder / "log"))
        daemon.settimeout(10)
        flags = ["--alert-file", "alerts", "--syslog", watched.folder / "log", "--metrics-dir", "metrics"]
        outcome = watched.python(
            source.replace("FOLDER", repr(str(watched.folder / "metrics"))),
            flags=flags,
            env={"MEMVIGIL_LEAK_MIN": "8M"},
        )
        message = daemon.recv(4096).decode()
    assert re.fullmatch(r"<12>memvigil\[\d+\]: leak: host memory grows .* \| at +job.py:6 in leak.*", message)

    (line,) = (watched.folder / "alerts").read_text().splitlines()
    alert, (found,) = json.loads(line), outcome.findings()
    assert set(alert) == {*found, "run_id", "time", "job", "command", "text"}
    assert (alert["id"], alert["blame"]) == (found["id"], found["blame"])

    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=outcome.stdout, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")
    assert 'site="job.py:6"' in outcome.stdout
    assert list((watched.folder / "metrics").iterdir()) == []


def test_an_output_that_fails_is_named_and_the_job_goes_on(watched):
    absent = watched.script("", "a-file") / "absent"
    for variable in "MEMVIGIL_ALERT_FILE", "MEMVIGIL_SYSLOG", "MEMVIGIL_METRICS_DIR":
        outcome = watched.preload(sys.executable, watched.script(ABSURD), env={variable: absent})
        assert outcome.status == 0
        assert outcome.stderr.count(f"cannot write to {absent}: Not a directory") == 1
        assert len(alerts(outcome.stderr, "oversized")) == 1


def test_exec_with_curl_posts_to_a_chat_webhook(watched):
    posts = []

    class Webhook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        post = f"curl -sS --noproxy '*' --json @- http://127.0.0.1:{server.server_port}/hook"
        job = [sys.executable, watched.script(ABSURD), "<!channel>```"]
        outcome = watched.run(*job, flags=["--exec", post, "--run-id=exp7"], env=slurm_task(1, 2))
    (body,) = posts
    assert (body["run_id"], body["rank"], body["host"]) == ("exp7", 1, "node0"), outcome.stderr
    assert body["job"].startswith("slurm-77-") and "job.py" in body["command"]
    assert "oversized" in body["text"] and "job.py:1" in body["text"] and "on node0" in body["text"]
    assert "<" not in body["text"] and body["text"].count("`") == 6


@pytest.mark.parametrize(
    ("variables", "rank", "starter"),
    [
        ({**slurm_task(0, 1), "SLURM_STEP_ID": "-5"}, None, None),
        ({**slurm_task(0, 1), "SLURM_STEP_ID": "4294967291"}, None, None),
        ({**slurm_task(1, 2), "PMI_RANK": "1", "PMI_SIZE": "2"}, 1, "slurm"),
        ({**slurm_task(0, 2), "PMI_RANK": "5", "PMI_SIZE": "16"}, 5, "mpi"),
        ({"TPU_WORKER_ID": "3", "TPU_WORKER_HOSTNAMES": "a,b,c,d"}, 3, "tpu"),
        ({"TPU_WORKER_ID": "0", "TPU_WORKER_HOSTNAMES": "localhost"}, 0, None),
        ({"JOB_COMPLETION_INDEX": "2", "HOSTNAME": "train-2"}, 2, "kubernetes"),
    ],
)
def test_what_a_starter_says_of_a_process(watched, variables, rank, starter):
    watched.run(sys.executable, watched.script(ABSURD), flags=["--alert-file=alerts"], env=variables)
    alert = json.loads((watched.folder / "alerts").read_text())
    assert (alert["rank"], alert["job"] and alert["job"].split("-")[0]) == (rank, starter)


def test_jax_distributed_gives_ranks(watched):
    script = watched.script(f"""
        import jax, memvigil, sys
        jax.distributed.initialize("127.0.0.1:{free_port()}", 2, int(sys.argv[1]), cluster_detection_method="deactivate")
        memvigil.step(), memvigil.flush()
    """)
    launcher = [MEMVIGIL, "run", "--dir=run", "--run-id=one", sys.executable, script]
    log = launch_together(watched.folder, [([*launcher, str(rank)], {}) for rank in range(2)])
    assert {p["rank"] for p in Outcome(0, "", log, watched.directory).report()["processes"]} == {0, 1}


def test_the_metrics_of_a_container_that_died_long_ago_are_removed(watched):
    folder = watched.folder / "metrics"
    folder.mkdir()
    for name, age in [
        ("memvigil-aaaa-7.prom", 3600),
        ("memvigil-bbbb-7.prom", 5),
        ("memvigil-mine.prom", 3600),
    ]:
        (folder / name).touch()
        os.utime(folder / name, (time.time() - age,) * 2)
    watched.python(ABSURD, flags=["--metrics-dir", folder])
    assert sorted(path.name for path in folder.iterdir()) == ["memvigil-bbbb-7.prom", "memvigil-mine.prom"]
