from dataclasses import asdict, replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from pipeline.config.compose import compose
from pipeline.executors.local import InProcess
from pipeline.reports.advice import advise
from pipeline.reports.page import render
from pipeline.reports.terminal import answer_text
from pipeline.study import baselines
from pipeline.study.conclude import conclude, findings
from pipeline.study.plan import make_plan
from pipeline.study.search import waves


class Page(HTMLParser):
    """A report's elements, and the text of each part that has an id."""

    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.parts, self._part = source, [], {"top": ""}, "top"
        self.feed(source)
        self.parts = {name: " ".join(text.split()) for name, text in self.parts.items()}
        self.text = " ".join(self.parts.values())
        drawn = [attrs.get(key, "") for _, _, attrs in self.elements for key in ("d", "cx", "cy")]
        assert not any("nan" in value or "inf" in value for value in drawn)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self._part = attrs.get("id", self._part)
        self.elements.append((self._part, tag, attrs))
        mark = {"sub": "_", "td": " "}.get(tag, "")
        self.parts[self._part] = self.parts.get(self._part, "") + mark

    def handle_data(self, data):
        if self.lasttag != "style":
            self.parts[self._part] += data

    @property
    def figures(self):
        return [part for part, tag, _ in self.elements if tag == "figure"]


@pytest.fixture(scope="session")
def report():
    """Runs a study without a record, and gives its page, with all that the page was made of."""

    def run(*words, frames=None, deadline=None, rivals=False):
        plan = replace(make_plan(compose([*words, "workers=1"]), frames, resume=False), typed=words)
        executor, simpler = InProcess(), {}
        fits = [fit for wave in waves(plan, executor) for fit in wave]
        if plan.dataset.rows:
            simpler = baselines.only_constant(plan)
            simpler = baselines.start(plan, executor)() if rivals else simpler
        conclusion = conclude(plan, executor, lambda: fits, lambda: simpler, deadline)
        found = findings(plan, conclusion)
        advice = advise(found)
        page = Page(render(found, advice, plan.store))
        page.answer, page.conclusion, page.advice = found.answer, conclusion, advice
        page.terminal = answer_text(replace(conclusion.result, advice=asdict(advice)), plan.store)
        return page

    return run


@pytest.fixture(scope="session")
def of_classes(report):
    """The page of a table whose class follows its first column, with noise, and its test rows."""

    def run(labels, *words, target="y", shuffle_test=False):
        rng, frames, kind = np.random.default_rng(0), {}, np.arange(180) % len(labels)
        for name in "data", "test":
            x = {"E_in": kind + rng.normal(0, 0.6, 180), "<b>a</b>": rng.normal(size=180)}
            y = np.array(labels)[rng.permutation(kind) if shuffle_test and name == "test" else kind]
            frames[name] = pd.DataFrame(x | {target: y})
        model = "model=linear", "space.lam=0.01,1", "sampler=grid", "space.iterations=60"
        page = report("data=table", f"data.target={target}", *model, *words, frames=frames)
        return page, frames["test"]

    return run


@pytest.fixture(scope="session")
def network(report):
    """Of prices, whose squared errors are in the billions."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"area": rng.uniform(40, 250, 150), "age": rng.uniform(0, 80, 150)})
    rows["price"] = 3000 * rows.area + rng.normal(0, 50_000, 150)
    sizes = "trials=12", "space.iterations=40", "space.width=4,8", "space.depth=1,2"
    frames = {"data": rows[:100], "test": rows[100:]}
    page = report("data=table", "data.target=price", *sizes, frames=frames)
    page.test = frames["test"]
    return page


@pytest.fixture(scope="session")
def fifteen(of_classes):
    return of_classes([f"species number {i}" for i in range(15)])
