"""The tutorial, word for word, in a new environment outside the checkout.

`make release-check` runs it on more Pythons, and from a git URL too. That installs the last commit.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
from numpy.testing import assert_allclose
from tables import ROOT

PYTHONS = os.environ.get("RELEASE_PYTHONS", "").split()
HEAVY = {"torch", "tensorflow", "ray", "pandas", "transformers", "onnxruntime", "optuna"}


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"] if PYTHONS else ["wheel"])
@pytest.mark.parametrize("python", PYTHONS or [sys.executable])
def test_the_tutorial_runs_on_a_core_install(python, source, tmp_path):
    run(python, "-m", "venv", tmp_path / "venv")
    pip, package = tmp_path / "venv/bin/pip", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(pip, "install", "--quiet", package)
    installed = {each["name"].lower() for each in json.loads(run(pip, "list", "--format", "json"))}
    assert "widedeep" in installed and not installed & HEAVY

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with socket.create_server(("127.0.0.1", 0)) as free:
        tutorial = re.sub(r"\b8000\b", str(free.getsockname()[1]), (ROOT / "docs/tutorial.md").read_text())
    script = "\n".join(re.findall(r"```sh\n(.*?)```", tutorial, re.S))
    variables = os.environ | {"PATH": f"{tmp_path / 'venv/bin'}:{os.environ['PATH']}", "PYTHONPATH": ""}
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, env=variables, stdout=output, start_new_session=True
        )
        try:
            status = shell.wait(600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # the server
    printed = (tmp_path / "output").read_text()
    assert status == 0, printed
    assert float(re.search(r"^auc +(\S+)", printed, re.M)[1]) > 0.9
    served = [json.loads(answer) for answer in re.findall(r'{"scores".*?}', printed)]
    assert [answer["version"] for answer in served] == [1, 2]
    assert 0.5 < served[0]["scores"][0] < 1
    assert "<svg" in (tmp_path / "tutorial/report.html").read_text()


def test_the_text_extra_works_alone(tmp_path):
    """Beside the `image` extra it gets another series of tokenizers, which must give the same vectors."""
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", f"{ROOT}[text]")
    script = """if True:
        from widedeep.pretrained.encoders import Pretrained
        print(Pretrained.pinned("text", "Xenova/all-MiniLM-L6-v2", None)(["Short.", "Café 很好, " * 200]).tolist())
    """
    alone, together = (
        json.loads(run(python, "-c", script)) for python in (tmp_path / "venv/bin/python", sys.executable)
    )
    assert_allclose(alone, together, atol=1e-6)
