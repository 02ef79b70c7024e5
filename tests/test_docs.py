"""The docs' examples work, and the reference is the code's."""

import re
import runpy
import shlex
import tomllib

import pytest
from tables import ROOT, shoppers

from widedeep.spec import build_spec


def examples(language):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    found = [(page, code) for page in pages for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]
    return [pytest.param(code, id=page.name) for page, code in found]


@pytest.fixture
def files(run):
    shoppers(600).to_csv("rows.csv", index=False)
    shoppers(200, seed=1).to_csv("new.csv", index=False)


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(files, code, capsys):
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("code", examples("toml"))
def test_spec_examples(code):
    assert build_spec(tomllib.loads(code)).label


def test_the_readmes_commands(files, run):
    commands = re.findall(r"^widedeep (?!serve)(.*)", (ROOT / "README.md").read_text(), re.M)
    assert commands
    for command in commands:
        run(*shlex.split(command, comments=True))


def test_the_python_version_is_named_alike_everywhere():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"ARG PYTHON={version}\n" in (ROOT / "Dockerfile").read_text()
    assert f'requires-python = ">={version}"' in (ROOT / "pyproject.toml").read_text()
    assert f"Python {version} " in (ROOT / "README.md").read_text()


def test_the_reference_is_current():
    for name, text in runpy.run_path(ROOT / "docs/make_reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make reference`"


def test_tensorflows_columns_are_valid_features():
    lines = re.findall(r"\| `(\w+ = {.*?})`", (ROOT / "docs/tensorflow.md").read_text())
    assert len(lines) > 10
    for line in lines:
        assert build_spec({"label": "y", "features": tomllib.loads(line)}).features


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (
                    page.name,
                    anchor,
                )
