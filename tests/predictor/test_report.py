import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from sklearn.datasets import dump_svmlight_file

MARKUP_NAME = "<i>x</i>"


class ParsedPage(HTMLParser):
    """The tags, the attribute values and the text of a report."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "

    def get_important_columns(self):
        return re.search(r"most important (?:is|are) (.*?) \. ", self.text)[1].split(", ")


@pytest.fixture
def write_report(cli):
    def run_fit(path, *arguments):
        result = cli("fit", path, "-o", "m.dgt", "--report", "r.html", "--json", *arguments)
        return result.records[0], ParsedPage("r.html")

    return run_fit


@pytest.mark.parametrize("class_count", [2, 3])
def test_the_report_has_the_true_columns_as_text_and_no_external_resource(write_report, class_count):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 4)), columns=["a", MARKUP_NAME, "$b_$", "c"])
    frame = frame.assign(plan=random.choice(["<b>", "free"], 600), id=range(600), c=frame.c.mask(frame.c > 2))
    signal = frame[MARKUP_NAME] + 2 * (frame.plan == "free") + random.normal(0, 0.3, 600)
    frame["y"] = pd.qcut(signal, class_count, labels=["<script>", "hi", "top"][:class_count])
    frame.to_csv("data.csv", index=False)
    summary, page = write_report(Path("data.csv").resolve(), "--method", "dgs")

    assert set(page.get_important_columns()[:2]) == {MARKUP_NAME, "plan"}
    assert not page.tags & {"i", "b", "script", "link"}
    assert f"dgs {summary['kappa']:.1%}" in page.text
    assert "logistic regression" in page.text and "majority class 0.0%" in page.text
    assert "column 'id' is excluded" in page.text and str(Path.cwd()) not in page.text
    assert (
        ("The positive class is hi" in page.text)
        == ("Choosing a threshold" in page.text)
        == (class_count == 2)
    )
    images = [ElementTree.fromstring(base64.b64decode(source.split("base64,")[1])) for source in page.sources]
    assert len(images) == 3
    assert {MARKUP_NAME, "$b_$"} <= set(images[1].itertext())


def test_the_threshold_table_agrees_with_the_confusion_matrix(write_report, make_blobs, write_csv_file):
    summary, page = write_report(write_csv_file(*make_blobs(400)))
    (_, false_positives), (false_negatives, true_positives) = summary["held_out"]["confusion"]
    flagged = false_positives + true_positives
    precision, recall = true_positives / flagged, true_positives / (true_positives + false_negatives)
    assert (
        f"(the model's) {flagged} {flagged:.1f}% {precision:.1%} {recall:.1%} {2 * precision:.1f}"
        in page.text
    )


def test_a_wide_sparse_model_finds_its_columns(write_report):
    random, y = np.random.default_rng(0), np.arange(400) % 2
    X = random_array((400, 300), density=0.01, rng=random).toarray()
    X[(y == 1) & (np.arange(400) % 3 > 0), 250] = X[(y == 1) & (np.arange(400) % 3 == 0), 7] = 1
    dump_svmlight_file(X, y, "wide.svm", zero_based=False)
    _, page = write_report("wide.svm", "--method", "smo", "--scale", "none")
    assert page.get_important_columns()[:2] == ["251", "8"]


@pytest.mark.parametrize("labels", ["aab", "aaaabbbb", "aaaaaabbbbbbc"])
def test_very_few_rows_give_a_report(write_report, labels):
    Path("few.csv").write_text("x,y\n" + "".join(f"{i * i}.5,{label}\n" for i, label in enumerate(labels)))
    assert f"The file has {len(labels)} labelled rows" in write_report("few.csv")[1].text


def test_a_report_must_be_named_html(cli, make_blobs, write_csv_file):
    assert (
        ".html"
        in cli("fit", write_csv_file(*make_blobs()), "-o", "m.dgt", "--report", "r.csv", code=2).stderr
    )
