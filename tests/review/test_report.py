import re
import shutil
import subprocess

import pytest

from marginscope import open_case
from marginscope.cases.case import writing_case
from marginscope.cases.decisions import record_decision
from tests.scanning import scan, small_rig

TYPED = "<script>alert(1)</script> & <b>é"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    path = tmp_path_factory.mktemp("case")
    outcome = scan(path, name="superior", orientation={"top": "anterior", "bottom": "posterior"})
    scan(path, small_rig(Foci="", Fault="frozen-slm@350:150"), name=TYPED)
    with writing_case(path, TYPED) as opened:
        record_decision(opened.faces[0], outcome.result.foci[0], outcome.origin_xy_um, False, TYPED)
    return path


def test_the_page_is_whole_and_typed_text_stays_text(case, tmp_path, cli):
    page = (tmp_path / "r.html", cli("report", case, "--out", tmp_path / "r.html"))[0]
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html
    assert html.count("&lt;script&gt;alert(1)") >= 3
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', html))
    assert re.findall(r'data-verdict="(.*?)"', html) == ["suspicious", "incomplete"]
    for words in ("research use", "Simulated", "no pattern was seen", "marrow", "mm posterior of"):
        assert words in html
    assert "already exists" in cli("report", case, "--out", page).err


def test_a_rejected_focus_leaves_the_verdict(case, cli):
    face = cli("show", case, "--json").json["faces"][0]
    assert (face["verdict"], face["foci"][0]["review"]) == ("suspicious", "rejected")
    assert open_case(case).faces[0].events("decision")[0]["comment"] == TYPED


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_the_pdf_says_the_same(case, tmp_path, cli):
    pdf = cli("report", case, "--out", tmp_path / "r.html", "--json").json["pdf"]
    text = subprocess.run(["pdftotext", pdf, "-"], capture_output=True).stdout.decode()
    for words in (TYPED, "superior: Suspicious", "SIMULATED", "RESEARCH USE", "rejected"):
        assert words in text
