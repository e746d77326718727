import ast
import importlib
import inspect
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest

import sepset as ss

HEAVY = {"llvmlite", "numba", "pandas", "polars", "pyarrow", "narwhals", "rich", "psutil"}
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys("anywidget cloudpickle dask distributed polars sklearn".split()))
"""


def run_script(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "SEPSET_JIT"}
    process = subprocess.run(
        [sys.executable, "-c", script], env=inherited | environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def list_imported_modules(script):
    return set(run_script(f"{script}\nimport sys\nprint(*sys.modules)").split())


def test_every_public_name_loads_and_is_listed():
    assert {"Network", "load", "progress", "warm_up", "SepsetError"} <= set(ss.__all__)
    assert {*ss.__all__, "__version__"} <= set(dir(ss))
    for name in ss.__all__:
        assert getattr(ss, name).__name__.rpartition(".")[2] == name


def test_tables_need_no_extra(tmp_path):
    script = f"""
import os, sepset as ss
os.chdir({str(tmp_path)!r})
net = ss.example("student")
ss.write_samples(net, 200, "cases.csv", seed=0)
for table in "cases.csv", ss.read_table("cases.csv"), ss.scan_table("cases.csv"):
    ss.write_predictions(ss.learn(table), table, "Grade", "out.parquet")
    print(len(net.predict(table, "Grade")), len(net.predict_proba(table, "Grade")))
"""
    assert run_script(WITHOUT_EXTRAS + script) == "200 200\n" * 3


@pytest.mark.parametrize(
    "use",
    [
        "ss.TANClassifier",
        "ss.load_classifier",
        "ss.Workbench",
        "ss.write_samples(ss.example('asia'), 1, 'a.csv', scheduler=object())",
    ],
)
def test_an_absent_extra_says_how_to_install_it(use):
    script = f"import sepset as ss\ntry: {use}\nexcept Exception as error: print(error)"
    assert "pip install" in run_script(WITHOUT_EXTRAS + script)


def test_help_needs_no_extra():
    script = """
import pydoc, sepset
from sepset import *
print(len(pydoc.render_doc(sepset)) > 10_000, "Network" in globals(), "TANClassifier" in dir(sepset))
"""
    assert run_script(WITHOUT_EXTRAS + script) == "True True False\n"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Netwrok'"):
        _ = ss.Netwrok


def test_the_command_reports_the_version():
    assert (
        run_script("from sepset.cli.app import run_command; run_command(['--version'])").strip()
        == ss.__version__
    )


def test_importing_alone_loads_nothing():
    assert not list_imported_modules("import sepset; dir(sepset); sepset.progress") & {"numpy", *HEAVY}


def test_a_small_query_loads_nothing_heavy():
    script = "import sepset as ss; net = ss.example('asia'); print(net.query('lung', {'xray': 'yes'}))"
    assert not list_imported_modules(script) & {"cyclopts", *HEAVY}


def test_a_small_command_line_query_loads_nothing_heavy(tmp_path):
    ss.save(ss.example("asia"), file := tmp_path / "asia.bif.gz")
    arguments = ["query", str(file), "-e", "xray=yes"]
    script = f"from sepset.cli.app import run_command; assert not run_command({arguments!r})"
    assert not list_imported_modules(script) & HEAVY


def test_the_workbook_format_loads_nothing_heavy():
    assert not list_imported_modules("import sepset.formats.xlsx") & HEAVY


def test_light_features_import_nothing_heavy_before_it_is_used():
    names = [
        "conflict",
        "impacts",
        "same_decision",
        "rank_tests",
        "sensitivity",
        "draw",
        "causal",
        "DynamicNetwork",
    ]
    assert not list_imported_modules(f"from sepset import {', '.join(names)}") & {"scipy", *HEAVY}


def test_every_signature_can_be_read():
    """`help`, editors and scikit-learn read them, which fails on a name that only type checkers import."""
    signatures = []
    for module_info in pkgutil.walk_packages(ss.__path__, "sepset."):
        if not module_info.name.endswith("__main__"):
            module = importlib.import_module(module_info.name)
            definitions = [
                value
                for value in vars(module).values()
                if getattr(value, "__module__", 0) == module_info.name
            ]
            members = [
                member for value in definitions if inspect.isclass(value) for member in vars(value).values()
            ]
            signatures += map(inspect.signature, filter(inspect.isfunction, definitions + members))
    assert len(signatures) > 1000


def test_an_install_with_nowhere_to_cache_still_compiles(tmp_path):
    # Permissions would not stop root, so a plain file stands wherever a cache directory could be made.
    package = tmp_path / "sepset"
    shutil.copytree(Path(ss.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "__pycache__" / "x"))
    script = (
        "import sepset as ss, sys\n"
        "rows = ss.example('student').sample(20, seed=0)\n"
        "print(ss.__file__, 'numba' in sys.modules, *rows['Grade'], sep='\\n')"
    )
    file, compiled, *grades = run_script(
        script, PYTHONPATH=str(tmp_path), SEPSET_JIT="always", **blocked
    ).splitlines()
    assert (Path(file).parent, compiled) == (package, "True")
    assert grades == list(ss.example("student").sample(20, seed=0)["Grade"])
    assert not list(tmp_path.rglob("*.kernel"))


def test_every_library_that_is_imported_is_declared():
    """The tests' own libraries would hide one that a user's install lacks."""
    root = Path(__file__).parents[1]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][extra] for extra in ("dask", "notebook", "pdf", "sklearn")]
    declared = {
        re.match(r"[\w-]+", line)[0].replace("-", "_") for line in chain(project["dependencies"], *extras)
    }
    transitive_dependencies = {
        "cloudpickle",
        "distributed",
        "polars",
        "sepset",
        "sklearn",
        "traitlets",
    }
    imported = set()
    for file in (root / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add((getattr(node, "module", None) or node.names[0].name).partition(".")[0])
    assert imported - sys.stdlib_module_names - transitive_dependencies <= declared
