import pytest

SHEET = """Tibiae, second run;;;
;;;
Mouse;Treatment;BV/TV;Remark
1;Placebo;0,40;
2;placebo ;0,42;chipped
3;Placebo;0,44;
4;<b>$C$;0,30;
5;<B> $C$;0,34;
6;<b>$C$;;no scan
;;;
Mean;;0,38;
Measured in May;;;
"""


@pytest.fixture
def sheet(tmp_path):
    path = tmp_path / "résultats.CSV"
    path.write_text(SHEET, encoding="utf-16")
    return path


def test_a_sheet_as_saved_gives_means_and_a_report(cli, sheet, tmp_path):
    result = cli("compare", sheet, "--by", "treatment", "--json", "--out", tmp_path / "r.html").json
    assert result["groups"] == ["Placebo", "<b>$C$"]
    assert list(result["measures"]) == ["BV/TV"]
    placebo, treated = result["measures"]["BV/TV"]["groups"].values()
    assert (placebo["n"], placebo["mean"], placebo["se"]) == pytest.approx((3, 0.42, 0.02 / 3**0.5))
    assert (treated["n"], treated["missing"]) == (2, 1)
    assert "line 11, 12" in result["notes"][0]
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "data:image/png" in page
    assert "&lt;b&gt;$C$" in page
    again = cli("compare", sheet, "--by", "treatment", "--out", tmp_path / "r.html")
    assert "never overwritten" in again.err


def test_groups_from_a_second_sheet_and_crossed(cli, tmp_path):
    results, key = tmp_path / "results.csv", tmp_path / "key.csv"
    results.write_text("name,x\n" + "".join(f"m{i}_labels.nii.gz,{i}\n" for i in range(9)))
    key.write_text(
        "Mouse,drug,day\n"
        + "".join(f"M{i},{'SD' if i % 2 else 'P'},{8 + i // 4}\n" for i in range(8))
    )
    result = cli("compare", results, "--groups", key, "--by", "drug", "--by", "day", "--json").json
    means = {name: group["mean"] for name, group in result["measures"]["x"]["groups"].items()}
    assert means == {"P / 8": 1, "SD / 8": 2, "P / 9": 5, "SD / 9": 6}
    assert "line 10" in result["notes"][0]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["3+", "0", "1+"], ["0", "1+", "3+"]),
        (["10 mg", "0.5 mg", "0.25 mg"], ["0.25 mg", "0.5 mg", "10 mg"]),
        (["sham", "day 14", "day 7"], ["sham", "day 14", "day 7"]),
    ],
)
def test_numbered_groups_are_put_in_order(cli, tmp_path, labels, expected):
    rows = [f"{label},{index},5\n" for index, label in enumerate(labels)] * 2
    (tmp_path / "t.csv").write_text("g,x,setting\n" + "".join(rows))
    result = cli("compare", tmp_path / "t.csv", "--by", "g", "--json", "--out", tmp_path / "r").json
    assert result["groups"] == expected
    groups = result["measures"]["x"]["groups"]
    assert [groups[label]["mean"] for label in labels] == [0, 1, 2]
    assert (tmp_path / "r/report.html").read_text("utf-8").count("data:image/png") == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("g,x\na,1\n,2\nb,3\n,4\n", [], "merged cells"),
        ("g,x\na,1\na,2\nb,3\nb,four\n", [], "line 5: 'four'"),
        ("g,x\na,p\na,q\n", [], "no column of measurements"),
        ("h,x\na,1\na,2\n", [], "Its columns are: h, x"),
        ("g,x\nSD,1\nSD,2\nb,3\n", ["--control", "c"], "The groups are: SD, b"),
    ],
)
def test_bad_sheets_get_one_message(cli, tmp_path, text, options, message):
    (tmp_path / "t.csv").write_text(text)
    outcome = cli("compare", tmp_path / "t.csv", "--by", "g", *options)
    assert (outcome.code, outcome.out) == (1, "")
    assert message in outcome.err
