"""`sepset learn`, `fit`, `evaluate` and `text`."""

import json
from pathlib import Path

import pandas as pd
import pytest

import sepset as ss


@pytest.fixture
def cases(tmp_path):
    ss.example("student").sample(400, seed=0).to_csv(tmp_path / "cases.csv", index=False)
    return "cases.csv"


def write_csv(text, name="new.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_learn_saves_and_reports(sepset, cases):
    status, out, _ = sepset("learn", cases, "-o", "model.json")
    assert status == 0
    assert str(ss.load("model.json").report) in out


def test_learn_forwards_its_options(sepset, cases):
    options = ["--require", "Letter->Difficulty", "--ignore", "SAT", "--method", "hc", "--prior", "k2"]
    report = sepset("learn", cases, *options, "--states", "Grade=C,B,A", "-o", "model.json", "--json").json
    assert ["Letter", "Difficulty"] in report["arcs"]
    assert "K2" in report["prior"]
    assert ss.load("model.json")["Grade"].states == ("C", "B", "A")
    assert "SAT" not in ss.load("model.json")


def test_learn_applies_column_names_and_bin_edges(sepset):
    data = write_csv("".join(f"{age},{age > 40}\n" for age in range(80)))
    assert sepset("learn", data, "--names", "age,old", "--bins", "age=18,65", "-o", "m.json").status == 0
    assert ss.load("m.json")["age"].bins == (18, 65)


def test_update_adds_to_the_fitted_counts(sepset, cases):
    assert sepset("fit", "Grade->Letter, Grade->SAT", cases, "-o", "m.json", "--json").json["rows"] == 400
    assert sepset("fit", "m.json", cases, "--update", "-o", "m.json").status == 0
    assert ss.load("m.json")["Grade"].counts.sum() == pytest.approx(801)


def test_evaluate_equals_the_library_result(sepset, cases):
    assert sepset("evaluate", cases, "Letter", "--json").json == json.loads(
        json.dumps(ss.evaluate(cases, "Letter").to_dict())
    )
    assert "accuracy" in sepset("evaluate", cases, "-t", "Letter", "-m", "student").out.lower()


@pytest.mark.parametrize(
    "options", [{"groups": "site", "folds": 3}, {"repeats": 2, "folds": 2}, {"folds": "site"}]
)
def test_evaluate_forwards_groups_repeats_and_given_folds(sepset, cases, options):
    pd.read_csv(cases).assign(site=list("abcd") * 100).to_csv(cases, index=False)
    arguments = [f"--{name}={value}" for name, value in options.items()]
    expected = ss.evaluate(cases, "Letter", **options)
    actual = sepset("evaluate", cases, "Letter", *arguments, "--json", "--predictions", "risks.csv").json
    assert actual == json.loads(json.dumps(expected.to_dict())) != ss.evaluate(cases, "Letter").to_dict()
    rows = pd.read_csv("risks.csv")
    assert rows["P(strong)"].tolist() == pytest.approx(expected.out_of_fold["P(strong)"].tolist())
    assert rows["actual"].tolist() == pd.read_csv(cases)["Letter"][rows["row"] - 1].tolist()


def test_evaluate_plots_the_curves_of_a_target(sepset, cases):
    assert sepset("evaluate", "student", cases, "-t", "Letter", "--plot", "curves.svg").status == 0
    expected = ss.draw(ss.evaluate(cases, "Letter", model=ss.example("student"))).to_svg()
    assert Path("curves.svg").read_text(encoding="utf-8") == expected
    assert "--target" in sepset("evaluate", cases, "--plot", "curves.svg").err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["learn", "absent.csv"], 1, "absent.csv"),
        (["learn", "cases.csv", "-o", "cases.csv"], 2, "also an input"),
        (["learn", "cases.csv", "-o", "nowhere/m.json"], 1, "nowhere"),
        (["learn", "cases.csv", "-o", "m.txt"], 2, "'.json'"),
        (["learn", "cases.csv", "--require", "Grade"], 2, "not an arc"),
        (["learn", "cases.csv", "--sheet", "1"], 1, "--sheet"),
        (["fit", "Grade->Job", "cases.csv"], 1, "--hidden"),
        (["predict", "student", "cases.csv", "Grde"], 1, "Did you mean 'Grade'"),
        (["evaluate", "cases.csv", "-m", "student", "--folds", "3"], 2, "--structure"),
    ],
)
def test_rejects_invalid_arguments(arguments, status, message, sepset, cases):
    outcome = sepset(*arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err


def test_text_learns_predicts_and_explains(sepset):
    pytest.importorskip("sklearn")
    data = write_csv('kind,body\nspam,"Win cash, now"\nwork,lunch at noon\nspam,cash prize\n')
    summary = sepset("text", "learn", data, "--text", "body", "-t", "kind", "-o", "m.json", "--json").json
    assert summary["classes"] == {"spam": 2, "work": 1}
    assert "work,lunch at noon,work," in sepset("text", "predict", "m.json", data, "--text", "body").out
    assert sepset("text", "explain", "m.json", "more cash", "--json").json["ratios"][0]["feature"] == "cash"
    assert "Did you mean 'body'" in sepset("text", "predict", "m.json", data, "--text", "bdy").err
    assert sepset("text", "explain").status == 2


def test_hidden_accepts_several_variables(sepset):
    sepset("sample", "student", "-n", 50, "--seed", 0, "-o", "few.csv")
    options = ["--hidden", "U=2,V=3", "--restarts", 1, "--max-iterations", 1, "-o", "hidden.json"]
    assert sepset("fit", "U->SAT, V->Letter", "few.csv", *options).status == 0
    net = ss.load("hidden.json")
    assert (len(net["U"].states), len(net["V"].states)) == (2, 3)


def test_max_given_limits_the_conditioning_sets_of_pc(sepset):
    sepset("sample", "student", "-n", 1000, "--seed", 0, "-o", "chain.csv")
    arguments = ["learn", "chain.csv", "--ignore", "Difficulty,SAT", "--method", "pc", "--json"]
    counts = [len(json.loads(sepset(*arguments, *more).out)["arcs"]) for more in ([], ["--max-given", 0])]
    assert counts == [2, 3]  # only Grade separates the ends of Intelligence -> Grade -> Letter


def test_learn_fit_and_evaluate_a_dynamic_network(sepset):
    rows = [f"{name},{day},{day % 4 < 2}\n" for name in "ab" for day in range(60)]
    data, keys = write_csv("".join(["id,day,Light\n", *rows[::-1]])), ["--sequence", "id", "--time", "day"]
    report = sepset("learn", data, *keys, "--max-lag", "2", "-o", "m.json", "--json").json
    assert report["arcs"] == [["Light[t-2]", "Light"]]
    assert sepset("fit", "Light[t-2]->Light", data, *keys, "-o", "arcs.json").status == 0
    assert sepset("fit", "m.json", data, *keys, "-o", "again.json").status == 0
    assert ss.load_dynamic("m.json") == ss.load_dynamic("arcs.json") == ss.load_dynamic("again.json")
    for options in ["--model", "m.json"], ["--structure", "m.json"], ["--max-lag", "2", "--folds", "2"]:
        result = sepset("evaluate", data, "Light", *keys, *options, "--json").json
        assert result["accuracy"] > 0.95 > 0.55 > result["persistence"]
    assert "--prior instead" in sepset("fit", "m.json", data, "--update").err


def test_prior_may_be_pseudo_count(sepset, tmp_path):
    (tmp_path / "rows.csv").write_text("A,B\nx,u\nx,v\nx,u\ny,v\n")
    assert sepset("fit", "A->B", "rows.csv", "--prior", "0.5", "-o", "model.json").status == 0
    assert ss.load("model.json").query("A")["x"] == pytest.approx(3.5 / 5)
