"""A real ipykernel, with no preload."""

import os
import signal
import textwrap
import time

import pytest
from harness import PACKAGE
from jupyter_client.manager import KernelManager


class Notebook:
    def __init__(self, folder, *arguments, **settings):
        self.manager = KernelManager(
            transport="ipc", connection_file=str(folder / "kernel.json"), ip=str(folder / "k")
        )
        environment = {
            **os.environ,
            "PYTHONPATH": str(PACKAGE),
            "TMPDIR": str(folder),
            "IPYTHONDIR": str(folder),
        }
        del environment["PYTEST_CURRENT_TEST"]  # or the kernel leaves its descriptors alone
        self.manager.start_kernel(env=environment | settings, cwd=folder, extra_arguments=list(arguments))
        self.client = self.manager.client()
        self.client.wait_for_ready(120)

    def run(self, source):
        """Returns all that appears under the cell."""
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(
                content.get("text") or content.get("data", {}).get("text/html") or content.get("ename", "")
            )

        self.client.execute_interactive(textwrap.dedent(source).strip(), output_hook=keep, timeout=120)
        return "".join(shown)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture
def start(tmp_path_factory):
    notebooks = []

    def start_notebook(*arguments, **settings):
        notebooks.append(Notebook(tmp_path_factory.mktemp("nb"), *arguments, **settings))
        return notebooks[-1]

    yield start_notebook
    for notebook in notebooks:
        notebook.close()


@pytest.mark.parametrize("shows_descriptors", [True, False])
def test_a_leak_is_told_in_its_cell_and_by_the_magic(start, shows_descriptors):
    notebook = start(f"--IPKernelApp.capture_fd_output={shows_descriptors}", MEMVIGIL_LEAK_MIN="32M")
    assert notebook.run("def embed():\n    return np.ones(1 << 17)") == ""
    assert notebook.run("%load_ext memvigil\nimport memvigil, time, numpy as np") == ""
    shown = notebook.run(
        """
        features = []
        for _ in memvigil.watch(iter(range(150))):
            time.sleep(0.01)
            features.append(embed())
        memvigil.flush(), time.sleep(0.3);
        """
    )
    assert shown.count("memvigil: leak:") == 1 and "`features`" in shown
    assert "cell 1, line 2 in embed: return np.ones(1 << 17)" in shown
    assert "from  cell 3, line 4\n" in notebook.run("%memvigil")
    assert notebook.run("%memvigil --html").startswith("<iframe sandbox")


def test_what_ipython_keeps_is_found_and_the_advice_frees_it(start):
    notebook = start(MEMVIGIL_LIMIT="1G", MEMVIGIL_STALL_AFTER="1")
    notebook.run(
        "%load_ext memvigil\nimport memvigil, numpy as np\nmine = np.ones(10 << 20)\nmemvigil.step()"
    )

    def follow_advice(shown):
        before = int(notebook.run("print(memvigil.snapshot().live_bytes)"))
        notebook.run(shown.split("try   ")[1].partition(",")[0])
        return (before - int(notebook.run("print(memvigil.snapshot().live_bytes)"))) >> 20

    assert notebook.run("mine") == ""
    shown = notebook.run("np.ones(12 << 20)")
    assert "output cache, `Out`, keeps 96 MiB of host memory" in shown
    assert follow_advice(shown) == pytest.approx(96, abs=4)

    shown = notebook.run("def fit(data):\n    batch = np.ones(16 << 20)\n    raise ValueError\nfit(mine)")
    assert "traceback keeps 128 MiB of host memory, in the variables of `fit`" in shown
    assert follow_advice(shown) == pytest.approx(128, abs=4)

    time.sleep(3)
    assert notebook.run("print(memvigil.findings())") == "[]\n"


def test_a_new_kernel_says_what_killed_the_old(start):
    notebook = start()
    notebook.run("%load_ext memvigil\nimport memvigil\nheld = b'x' * (200 << 20)\nmemvigil.flush();")
    os.kill(notebook.manager.provisioner.pid, signal.SIGKILL)
    notebook.manager.restart_kernel(now=True)
    notebook.client.wait_for_ready(120)
    shown = notebook.run("%load_ext memvigil")
    assert "the kernel before this one was killed:" in shown
    assert "cell 1, line 3" not in shown, "memory was not the cause"
    notebook.manager.restart_kernel()
    notebook.client.wait_for_ready(120)
    assert notebook.run("%load_ext memvigil") == ""


def test_like_statements_of_one_cell_are_told_apart(start):
    notebook = start()
    notebook.run("%load_ext memvigil\nimport memvigil, time\nmemvigil.step()")
    notebook.run("\n".join(f"block{number} = bytearray(64 << 20); time.sleep(0.2)" for number in range(6)))
    notebook.run("memvigil.step()")
    shown = notebook.run("%memvigil --all")
    assert [line for line in range(1, 7) if f"cell 2, line {line}" in shown] == [*range(1, 7)], shown
