"""The adapter uses only the library's public names and listed utilities, and so repeats no algorithm."""

import ast
from pathlib import Path

import pytest

import sepset as ss
from sepset.pgmpy.factors.discrete import TabularCPD

ROOT = Path(ss.__file__).with_name("pgmpy")
ALLOWED_INTERNAL_NAMES = {
    "sepset._utils.lazy_imports": {"pd"},
    "sepset._utils.text": {"escape_unprintable", "measure_width"},
    "sepset._utils.warning_reports": {"warn_caller"},
    "sepset.errors": {"format_names", "suggest_choices"},
    "sepset.formats.files": {"write_text"},
    "sepset.formats.pgmpy_json": {"build_document"},
    # Cycle detection on the mutable graph: building a `Dag` for each new edge would take quadratic time.
    "sepset.graph.traversal": {"find_reachable"},
    "sepset.learning.least_squares": {"PartialCorrelation", "compute_normal_log_likelihood"},
    "sepset.model.alignment": {"align_array", "has_labels"},
    "sepset.model.cpds.table": {"describe_unexplained_sum", "find_unexplained_rows"},
    "sepset.model.joint_normal": {"compute_conditional_means", "compute_joint_moments"},
    "sepset.model.labels": {"infer_value_type"},
    "sepset.tables.source": {"align_with_rows"},
    "sepset.tables.writing": {"escape_spreadsheet_formulas", "quote_cell"},
    "sepset.temporal.lags": {"LaggedVariable"},
}


def list_references(node):
    """Return the (module, name) pairs that an AST node refers to."""
    match node:
        case ast.ImportFrom(module=module, names=names):
            return [(module, alias.name) for alias in names]
        case ast.Import(names=names):
            return [tuple(alias.name.rsplit(".", 1)) for alias in names if "." in alias.name]
        case ast.Attribute(value=ast.Name(id="ss"), attr=name):
            return [("sepset", name)]
    return []


@pytest.fixture(scope="module")
def ast_nodes():
    return [node for file in ROOT.rglob("*.py") for node in ast.walk(ast.parse(file.read_text("utf-8")))]


def test_imports_only_public_names_and_allowed_utilities(ast_nodes):
    private = {}
    for module, name in {reference for node in ast_nodes for reference in list_references(node)}:
        package, _, rest = module.partition(".")
        if package == "sepset" and not rest.startswith("pgmpy") and name not in ss.__all__:
            private.setdefault(module, set()).add(name)
    assert private == ALLOWED_INTERNAL_NAMES


def test_uses_no_private_attribute_of_the_library(ast_nodes):
    defined, used = set(), set()
    for node in ast_nodes:
        match node:
            case ast.FunctionDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(attr=name) if name.startswith("_") and not name.startswith("__"):
                (defined if isinstance(node.ctx, ast.Store) else used).add(name)
    assert used <= defined


def test_to_csv_is_atomic(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError("The disk is full")

    (file := tmp_path / "cpd.csv").write_text("old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="full"):
        TabularCPD("A", 2, [[0.5], [0.5]]).to_csv(file)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
