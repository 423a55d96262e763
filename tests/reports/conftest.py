from html.parser import HTMLParser
from pathlib import Path

import pytest


class Page(HTMLParser):
    """A report's elements, and the text of each part that has an id."""

    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.parts, self._part = source, [], {"top": ""}, "top"
        self.feed(source)
        self.parts = {name: " ".join(text.split()) for name, text in self.parts.items()}
        self.text = " ".join(self.parts.values())

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self._part = attrs.get("id", self._part)
        self.elements.append((self._part, tag, attrs))
        self.parts[self._part] = self.parts.get(self._part, "") + {"sub": "_", "td": " "}.get(
            tag, ""
        )

    def handle_data(self, data):
        if self.lasttag != "style":
            self.parts[self._part] += data

    @property
    def figures(self):
        return [part for part, tag, _ in self.elements if tag == "figure"]


@pytest.fixture
def report(occam):
    """Sweeps, and returns the answer with the report that MLflow keeps."""

    def sweep(*words):
        answer = occam("sweep", "workers=1", *words)
        page = Page(Path(occam("report")["report"]).read_text(encoding="utf-8"))
        drawn = [attrs.get(key, "") for _, _, attrs in page.elements for key in ("d", "cx", "cy")]
        assert not any("nan" in value or "inf" in value for value in drawn)
        return answer, page

    return sweep
