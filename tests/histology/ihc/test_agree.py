import numpy as np
import pytest
from scipy.stats import mannwhitneyu, spearmanr
from sklearn.metrics import cohen_kappa_score

from marginscope.files.tables import read_table, write_table

NAMES = [f"Tumeur é{n}" for n in range(12)]
GRADES = np.repeat([1, 2, 3], 4)
OTHER_GRADES = np.array([1, 1, 2, 1, 2, 2, 3, 2, 3, 3, 1, 3])
FIRST = 200 - 20.0 * GRADES + np.arange(12) % 4 * 3.25
SECOND = FIRST + np.resize([1.5, -1, -0.5], 12)


def results(folder, scores, order=range(12)):
    rows = [(f"{NAMES[i]}.svs", scores[i], 0.9, 100 + i, "") for i in order]
    header = ["name", "ai_score", "stained_fraction", "boxes", "note"]
    write_table(folder / "results.csv", header, rows)
    return folder / "results.csv"


def test_two_runs_are_matched_by_name(cli, tmp_path):
    tables = results(tmp_path / "a", FIRST), results(tmp_path / "b", SECOND, range(11, 0, -1))
    found = cli("ihc", "agree", *tables, "--json").json
    assert (found["first"], found["samples"], found["left_out"]) == ("ai_score (a)", 11, 1)
    assert found["spearman_r"] == pytest.approx(spearmanr(FIRST[1:], SECOND[1:]).statistic)
    assert found["mean_difference"] == pytest.approx(np.mean(SECOND[1:] - FIRST[1:]))
    assert found["acceptable"]


def test_grades_as_a_pathologist_saves_them(cli, tmp_path):
    words = ["", "Weak", "moderate", "strong"]
    lines = ["VEGF-A, batch 1", "", "Slide;Case;Observer 1;Observer 2"]
    lines += [f"{NAMES[i].upper()};{i};{GRADES[i]}+;{words[OTHER_GRADES[i]]}" for i in range(12)]
    (sheet := tmp_path / "grades.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    out = tmp_path / "out"
    arguments = ("ihc", "agree", results(tmp_path, FIRST), sheet, "--out", out, "--json")
    kappa, by_grade, _ = cli(*arguments).json["results"]
    assert kappa["kappa"] == pytest.approx(
        cohen_kappa_score(GRADES, OTHER_GRADES, weights="linear")
    )
    assert by_grade["medians"]["3"] == np.median(FIRST[8:])
    assert by_grade["mann_whitney"][0]["p"] == mannwhitneyu(FIRST[:4], FIRST[4:8]).pvalue
    assert read_table(out / "agreement.csv").numbers("kappa")[0] == kappa["kappa"]
    assert "never overwritten" in cli(*arguments).err


def test_columns_of_one_sheet_can_be_named(cli, tmp_path):
    sheet = tmp_path / "sheet.csv"
    write_table(sheet, ["x5 $a$", "x10", "size"], np.c_[FIRST, FIRST + 30, GRADES + 0.5].tolist())
    options = ("--score", "x5 $a$", "--score", "X10", "--out", tmp_path / "out", "--json")
    found = cli("ihc", "agree", sheet, *options).json
    assert found["objections"] == ["the intercept differs from 0"]
    assert "Bland" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "x10, size" in cli("ihc", "agree", sheet, "--score", "x20").err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,grade\nq,1\nr,2\ns,3\n", "matched by name"),
        ("name,grade\nq,1\nQ,2\ns,3\n", "two rows"),
        ("name,ai\nq,150\nr,negative\ns,170\n", "'negative' in column 'ai' is not a number"),
        ("name,remark\nq,good\nr,bad\n", "--score and --grade"),
        ("grade,other\n1,1\n2,2\n3,3\n", "column called name"),
    ],
)
def test_tables_that_cannot_be_compared_are_refused(cli, tmp_path, text, cause):
    (tmp_path / "sheet.csv").write_text(text)
    outcome = cli("ihc", "agree", results(tmp_path, FIRST), tmp_path / "sheet.csv")
    assert outcome.code == 1
    assert cause in outcome.err
