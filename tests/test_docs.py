"""Runs the examples of README.md and docs/, page by page, each page in a folder of its own.

- A ```python block runs, and shares its names with the page's later blocks.
- In a ```sh block, each `occam ...` and `make sweep|select|reproduce` line runs, cut to a few
  short trials, beside a `houses.csv` with a `price` and a `new-houses.csv`. Lines that serve, or
  need a server, a cluster or a GPU, do not. An experiment is cut to a few runs.
- A block whose first line is a comment with a file's name, such as `# mine.py`, is saved there.
- A block that follows the line `<!-- not run: WHY -->` is left out.
"""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.api.experiment import run_experiment
from pipeline.cli.main import run
from pipeline.config.experiment import compose_experiment
from pipeline.core.settings.space import Choice
from pipeline.study.sweep import sweep
from tests.experiments.test_command import SMALL

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n+)?```(\w*)\n(.*?)^```", re.M | re.S)
CALL = re.compile(r"(\$ )?((\S*/)?occam (?!ui)|make (sweep|select|reproduce)\b)")
ELSEWHERE = re.compile(r"://|executor[=.](?!local)|device=cuda")
SHELLS = ("sh", "bash")
FILE = re.compile(r"# ([\w/]+\.(?:py|yaml))\n")


def commands(block):
    """The words after `occam` in each line that calls it."""
    for line in block.replace("\\\n", " ").splitlines():
        if not CALL.match(line) or ELSEWHERE.search(line):
            continue
        words = shlex.split(line.removeprefix("$ "), comments=True)
        if words[0] == "make":
            arguments = [word.removeprefix("ARGS=") for word in words if word.startswith("ARGS=")]
            yield [words[1], *shlex.split(" ".join(arguments))]
        else:
            yield words[1:]


def blocks(page):
    """The language and the text of each block that is not left out."""
    found = BLOCK.findall(page.read_text("utf-8"))
    return [(language, block) for skipped, language, block in found if not skipped]


def has_examples(page):
    return any(
        language == "python" or (language in SHELLS and any(commands(block)))
        for language, block in blocks(page)
    )


def write_houses():
    rng = np.random.default_rng(0)
    houses = pd.DataFrame({"id": range(60), "area": rng.uniform(30, 200, 60).round(1)})
    houses["district"] = rng.choice(["north", "south", "centre"], 60)
    houses.tail(5).to_csv("new-houses.csv", index=False)
    houses["price"] = 3000 * houses["area"] + rng.normal(0, 20_000, 60).round(2)
    houses.to_csv("houses.csv", index=False)


def shrunk(plan):
    """The plan that was asked for, checked as it stands, and then cut to a few short trials."""
    space = dict(plan.settings.space)
    if "iterations" in space:
        space["iterations"] = Choice(values=(4,))
    few = plan.trials if plan.settings.sampler.kind == "grid" else min(plan.trials, 2)
    return replace(
        plan, settings=replace(plan.settings, space=space, trials=few, lam_path=False, workers=1)
    )


def test_the_examples_are_found():
    assert {"README.md", "theory.md"} <= {page.name for page in PAGES if has_examples(page)}


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    ran = []

    def small_sweep(plan, *rest):
        ran.append(record := sweep(shrunk(plan), *rest))
        return record

    def small_experiment(name, _, overrides):
        """Its settings have been checked as they stand."""
        words = [*overrides, *SMALL[name][0].split(), "workers=1"]
        ran.append(result := run_experiment(name, compose_experiment(name, words), overrides))
        return result

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pipeline.study.sweep.sweep", small_sweep)
    monkeypatch.setattr("pipeline.api.experiment.run_experiment", small_experiment)
    write_houses()
    Path("examples").symlink_to(ROOT / "examples")
    names = {"__name__": "__main__"}
    for language, block in blocks(page):
        if file := FILE.match(block):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(block)
        if language == "python":
            exec(compile(block, f"<{page.name}>", "exec"), names)
        for words in commands(block) if language in SHELLS else ():
            try:
                status = run(words)
            except SystemExit as ended:  # --help
                status = ended.code
            assert status == 0, f"occam {shlex.join(words)}\n{capsys.readouterr().err}"
    assert ran, "no example finished a sweep or an experiment"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        assert file.exists(), target
        if anchor and file.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], target
