"""The learning commands, `learn`, `fit`, `evaluate` and `text`, and the option groups that they share."""

import math
import os
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, Literal

from cyclopts import App, Group, Parameter

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset.cli.arcs import is_dynamic_structure, load_any_structure, parse_arcs
from sepset.cli.console import (
    STANDARD_STREAM,
    UsageError,
    print_json,
    print_lines,
    print_result,
    show_progress,
    translate_error_keywords,
    translate_keywords,
)
from sepset.cli.data_tables import (
    DEFAULT_TABLE_INPUT,
    DEFAULT_TABLE_OUTPUT,
    Data,
    IgnoreUnknown,
    Scheduler,
    TableInput,
    TableOutput,
    get_unknown_policy,
    print_reading_notes,
)
from sepset.cli.options import (
    DEFAULT_MODEL_INPUT,
    INTEGER,
    AsJson,
    ModelInput,
    ModelOutput,
    collect_assignments,
    parse_variable_names,
    split_commas,
    validate_model_output_path,
    validate_output_path,
)
from sepset.cli.pictures import save_picture, validate_picture_path
from sepset.cli.process import raise_on_signals
from sepset.errors import DataError, FormatError, suggest_choices
from sepset.formats.registry import READABLE_FORMATS
from sepset.learning.options import IndependenceTestName, ScoreName, StructureMethod
from sepset.tables.reading import line_of
from sepset.tables.reading.paths import is_multi_file_path
from sepset.tables.values import convert_to_number


def _save_and_report(net: ss.Network | ss.DynamicNetwork, output: str | None, as_json: bool) -> None:
    """Save `net` to `output`, if given, and print its learning report."""
    report = net.report
    assert report is not None
    if output is not None:
        with raise_on_signals():
            ss.save(net, output)
    if as_json:
        print_json({**report.to_dict(), "bic": report.bic, "arcs": list(net.dag.arcs), "saved": output})
    else:
        print_lines(translate_keywords(str(report)))
        print_lines(f"{'Saved':9}{output or 'nowhere: to keep the model, add -o model.json'}")


Seed = Annotated[int | None, INTEGER, Parameter(help="The random seed. Default: 0.")]
Hidden = Annotated[
    tuple[str, ...], Parameter(metavar="A[=N],...", help="Latent variables, each with its number of states.")
]
_Strings = tuple[str, ...]


def _make_option(metavar: str, help_text: str) -> Parameter:
    return Parameter(metavar=metavar, help=help_text)


def _drop_unset(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None and value != ()}


@Parameter(name="*", group=Group("Columns", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class ColumnArguments:
    ignore: Annotated[_Strings, _make_option("A,B,...", "The columns to exclude.")] = ()
    bins: Annotated[
        _Strings,
        _make_option(
            "[COLUMN=]RULE",
            "A number of bins, quantile, tails, width, mdl:COLUMN, none, or edges such as 18,65 "
            "(one edge: 18,).",
        ),
    ] = ()
    continuous: Annotated[
        _Strings | None,
        Parameter(
            metavar="[A,B,...]",
            consume_multiple=(0, 1),
            help="Keep numeric columns as numbers instead of binning them: those named, or all if none is. "
            "auto keeps those that would be binned, and none bins all.",
        ),
    ] = None
    states: Annotated[_Strings, _make_option("COLUMN=A,B,...", "A column's labels, in order.")] = ()
    missing: Annotated[
        str | None,
        Parameter(
            metavar="A,B,...",
            help="The missing-value markers, replacing NA, ? and the other defaults. '' means none.",
            allow_leading_hyphen=True,
        ),
    ] = None
    weights: Annotated[str | None, _make_option("COLUMN", "The column of row weights.")] = None
    interventions: Annotated[
        str | None,
        _make_option("COLUMN", "The column that names or numbers each row's intervened variables."),
    ] = None

    def to_keywords(self, columns: Collection[str]) -> dict[str, Any]:
        states = []
        for text in self.states:
            name, is_split, labels = text.partition("=")
            if not is_split:
                raise UsageError(f"--states takes a column and its labels, as in size=S,M,L, not {text!r}.")
            states.append((name, split_commas(labels)))
        return _drop_unset(
            {
                "ignore": tuple(parse_variable_names(columns, self.ignore)),
                "bins": self._parse_bins(),
                "continuous": self._parse_continuous(columns),
                "states": collect_assignments(states, "--states") or None,
                "missing": None if self.missing is None else list(filter(None, split_commas(self.missing))),
                "weights": self.weights,
                "interventions": self.interventions,
            }
        )

    def _parse_continuous(self, columns: Collection[str]) -> object:
        if self.continuous is None:
            return None
        names = parse_variable_names(columns, self.continuous)
        if len(names) == 1 and names[0] not in columns:
            return {"auto": "auto", "none": False, "all": True}.get(names[0], names)
        return names or True

    def _parse_bins(self) -> object:
        parts = [text.rpartition("=") for text in self.bins]
        rules = collect_assignments([(name, _parse_bin_rule(rule)) for name, _, rule in parts], "--bins")
        if "" in rules and len(rules) > 1:
            raise UsageError("--bins takes either one rule for all the columns, or COLUMN=RULE for some.")
        return rules.get("", rules or None)


def _parse_bin_rule(text: str) -> object:
    if text.startswith("mdl:"):
        from sepset.learning.preprocessing.binning import Binning

        return Binning(method="mdl", target=text.removeprefix("mdl:"))
    if text.isdecimal():
        return int(text)
    try:
        return [float(edge) for edge in text.split(",") if edge]
    except ValueError:
        return False if text == "none" else text


SEARCH_GROUP = Group("Structure learning", sort_key=1)


@dataclass(frozen=True, kw_only=True)
class GraphArguments:
    """The options that every structure search shares."""

    score: Annotated[
        ScoreName | None,
        Parameter(help="The structure score. Default: chosen for the kinds of variable."),
    ] = None
    require: Annotated[_Strings, _make_option("'A->B'", "An arc that the graph must have.")] = ()
    forbid: Annotated[_Strings, _make_option("'A->B'", "An arc that the graph must not have.")] = ()
    tier: Annotated[
        _Strings,
        _make_option("A,B,...", "A temporal tier; repeat, earliest first. No arc points to an earlier tier."),
    ] = ()
    max_parents: Annotated[
        int | None, INTEGER, Parameter(help="The maximum number of parents of a variable.")
    ] = None
    seconds: Annotated[float | None, _make_option("S", "A timeout that returns the best graph so far.")] = (
        None
    )
    alpha: Annotated[
        float | None,
        _make_option(
            "P", "The significance level of the tests. Default: by the numbers of variables and conditions."
        ),
    ] = None
    test: Annotated[
        IndependenceTestName | None,
        Parameter(help="The independence test. Default: g2, or regression with continuous variables."),
    ] = None
    max_given: Annotated[
        int | None, INTEGER, Parameter(help="The maximum size of a test's conditioning set.")
    ] = None

    def to_keywords(self, columns: Collection[str]) -> dict[str, Any]:
        keywords = asdict(self)
        keywords["required"] = tuple(parse_arcs(keywords.pop("require"), columns))
        keywords["forbidden"] = tuple(parse_arcs(keywords.pop("forbid"), columns))
        keywords["tiers"] = tuple(parse_variable_names(columns, [text]) for text in keywords.pop("tier"))
        return _drop_unset(keywords)


@Parameter(name="*", group=SEARCH_GROUP)
@dataclass(frozen=True, kw_only=True)
class SearchArguments(GraphArguments):
    method: Annotated[
        StructureMethod | None, Parameter(help="The search algorithm. Only pc uses tests. Default: order.")
    ] = None

    def to_keywords(self, columns: Collection[str]) -> dict[str, Any]:
        if self.method != "pc" and {self.alpha, self.test, self.max_given} != {None}:
            raise UsageError("--alpha, --test and --max-given go with --method pc.")
        return super().to_keywords(columns)


@Parameter(name="*", group=Group("Parameter learning", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class EstimationArguments:
    prior: Annotated[
        str | None,
        _make_option("NAME", "bdeu (fit's default), auto (learn's), k2, mle, a pseudo-count, or a model."),
    ] = None
    equivalent_sample_size: Annotated[
        float | None, _make_option("N", "The weight of the prior, in cases. Default: 1, or 10 for a model.")
    ] = None
    restarts: Annotated[
        int | None,
        INTEGER,
        Parameter(help="The number of EM runs. Default: 5 with hidden variables, or else 1."),
    ] = None
    max_iterations: Annotated[
        int | None, INTEGER, Parameter(help="The maximum number of EM iterations. Default: 500.")
    ] = None
    tolerance: Annotated[
        float | None,
        _make_option("GAIN", "The log-likelihood gain per case at which EM stops. Default: 1e-7."),
    ] = None

    def to_keywords(self) -> dict[str, Any]:
        keywords = _drop_unset(asdict(self))
        if self.prior and not math.isnan(pseudo_count := convert_to_number(self.prior)):
            keywords["prior"] = pseudo_count
        elif self.prior and (os.path.splitext(self.prior)[1] or self.prior in ss.examples.ALL_EXAMPLES):
            keywords["prior"] = DEFAULT_MODEL_INPUT.load_model(self.prior)
        return keywords


_SEQUENCE_GROUP = Group("Sequences, for a dynamic network", sort_key=2)
MaxLag = Annotated[
    int | None,
    INTEGER,
    Parameter(help="The longest lag of a learned arc. Default: 1.", group=_SEQUENCE_GROUP),
]


@Parameter(name="*", group=_SEQUENCE_GROUP)
@dataclass(frozen=True, kw_only=True)
class SequenceArguments:
    sequence: Annotated[str | None, _make_option("COLUMN", "The column that identifies a sequence.")] = None
    time: Annotated[str | None, _make_option("COLUMN", "The column of numbers or dates of the steps.")] = None
    every: Annotated[str | None, _make_option("LENGTH", "The time between steps, such as 5 or 15min.")] = None

    def to_keywords(self, **others: object) -> dict[str, Any]:
        return _drop_unset(asdict(self) | others)


def _load_sequences(frame: Any, data: str, scheduler: str | None, table_input: TableInput) -> Any:
    """Return the opened table `frame` in memory, since the order of its rows matters."""
    if scheduler is not None:
        raise UsageError("A dynamic network is learned in memory, so leave out --scheduler.")
    return frame if isinstance(frame, pd.DataFrame) else table_input.read_frame(data)


DEFAULT_SEQUENCES = SequenceArguments()
DEFAULT_COLUMNS = ColumnArguments()
DEFAULT_SEARCH = SearchArguments()
DEFAULT_ESTIMATION = EstimationArguments()


def _parse_hidden_variables(texts: Iterable[str], graph: Container[str]) -> Any:
    """Return the state count of each hidden variable. Each text is a comma-separated list of NAME[=N]."""
    parts = [
        part
        for text in texts
        for part in ([text] if _split_state_count(text)[0] in graph else split_commas(text))
    ]
    return collect_assignments(map(_split_state_count, parts), "--hidden") or None


def _split_state_count(text: str) -> tuple[str, int | None]:
    name, _, count = text.rpartition("=")
    return (name, int(count)) if name and count.isdecimal() else (text, None)


def run_learn(
    data: Data,
    /,
    *,
    output: ModelOutput = None,
    max_lag: MaxLag = None,
    seed: Seed = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    columns: ColumnArguments = DEFAULT_COLUMNS,
    search: SearchArguments = DEFAULT_SEARCH,
    estimation: EstimationArguments = DEFAULT_ESTIMATION,
    sequences: SequenceArguments = DEFAULT_SEQUENCES,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Learn a network's structure and parameters from a data table, and print a report."""
    validate_model_output_path(output, data)
    with translate_error_keywords(), show_progress():
        frame, names = table_input.open_table(data, scheduler)
        keywords = columns.to_keywords(names) | search.to_keywords(names) | estimation.to_keywords()
        net: ss.Network | ss.DynamicNetwork
        if temporal := sequences.to_keywords(max_lag=max_lag):
            frame = _load_sequences(frame, data, scheduler, table_input)
            net = ss.learn_dynamic(frame, seed=seed, **keywords, **temporal)
        else:
            net = ss.learn(frame, seed=seed, **keywords)
    _save_and_report(net, output, as_json)


def run_fit(
    structure: str,
    data: Data,
    /,
    *,
    output: ModelOutput = None,
    update: bool = False,
    static: Annotated[_Strings, Parameter(metavar="A,B,...", group=_SEQUENCE_GROUP)] = (),
    hidden: Hidden = (),
    ignore_unknown: IgnoreUnknown = False,
    seed: Seed = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    columns: ColumnArguments = DEFAULT_COLUMNS,
    estimation: EstimationArguments = DEFAULT_ESTIMATION,
    sequences: SequenceArguments = DEFAULT_SEQUENCES,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Estimate the conditional probability tables of a given graph from a data table.

    Args:
        structure: A model file or an example, whose graph and states are kept; or arcs, as in 'A->B, A->C'.
        update: Add the data to the model's existing counts.
        static: With arcs such as 'A[t-1]->A', the variables that keep one state throughout a sequence.
    """
    if ignore_unknown and not update:
        raise UsageError("--ignore-unknown goes with --update. Otherwise, name such values in --missing.")
    validate_model_output_path(output, data)
    with translate_error_keywords(), show_progress():
        frame, names = table_input.open_table(data, scheduler)
        graph: Any = load_any_structure(structure, names, model_input)
        keywords: dict[str, Any] = (
            columns.to_keywords(names)
            | estimation.to_keywords()
            | {"hidden": _parse_hidden_variables(hidden, graph), "seed": seed}
        )
        temporal = sequences.to_keywords(static=tuple(parse_variable_names(names, static)))
        net: ss.Network | ss.DynamicNetwork
        if temporal or is_dynamic_structure(graph, names):
            if update:
                raise UsageError("--update is not for dynamic networks. Pass the model as --prior instead.")
            frame = _load_sequences(frame, data, scheduler, table_input)
            net = ss.fit_dynamic(graph, frame, **keywords, **temporal)
        elif not update:
            net = ss.fit(graph, frame, **keywords)
        elif isinstance(graph, ss.Network):
            net = ss.update(graph, frame, unknown=get_unknown_policy(ignore_unknown), **keywords)
        else:
            raise UsageError("--update needs a model, not a list of arcs.")
    _save_and_report(net, output, as_json)


def run_evaluate(
    *inputs: Annotated[str, Parameter(name="[MODEL] DATA", allow_leading_hyphen=True)],
    target: Annotated[str | None, Parameter(alias="-t", metavar="COLUMN")] = None,
    model: Annotated[str | None, Parameter(alias="-m", metavar="MODEL")] = None,
    structure: Annotated[str | None, Parameter(metavar="GRAPH")] = None,
    folds: Annotated[str | None, Parameter(metavar="N|COLUMN")] = None,
    groups: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    repeats: Annotated[int | None, INTEGER] = None,
    plot: Annotated[str | None, Parameter(metavar="FILE")] = None,
    predictions: Annotated[str | None, Parameter(metavar="FILE")] = None,
    max_lag: MaxLag = None,
    split: Annotated[Literal["sequence", "time"] | None, Parameter(group=_SEQUENCE_GROUP)] = None,
    hidden: Hidden = (),
    ignore_unknown: IgnoreUnknown = False,
    seed: Seed = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    columns: ColumnArguments = DEFAULT_COLUMNS,
    search: SearchArguments = DEFAULT_SEARCH,
    estimation: EstimationArguments = DEFAULT_ESTIMATION,
    sequences: SequenceArguments = DEFAULT_SEQUENCES,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Evaluate learning by cross-validation, or a fitted model on held-out data.

    Args:
        inputs: A data table, to cross-validate learning on it; or a model and a table, to score the model.
        target: Also evaluate predictions of this column: accuracy, AUC and calibration, or RMSE.
        model: The same as MODEL: a model file or an example, to evaluate without fitting.
        structure: A model, or arcs as in 'A->B, A->C', whose parameters are fitted in each fold.
        folds: The number of cross-validation folds, or a column that labels each row's fold. Default: 5.
        groups: A column whose equal cells mark rows that are held out together.
        repeats: The number of cross-validations, each with another shuffle. Default: 1.
        plot: Draw the target's ROC curve and calibration in this .svg, .png or .pdf file.
        predictions: Write each row's held-out prediction of the target to this .csv, .tsv or .parquet file.
        split: Hold out whole sequences (the default if there are enough), or the next steps in time.
    """
    model, data, target = _resolve_evaluation_inputs(inputs, model, target)
    if (model or structure) and search != DEFAULT_SEARCH:
        raise UsageError("With --model or --structure the graph is given, so leave out the search's options.")
    if model and (structure or folds or groups or repeats or estimation != DEFAULT_ESTIMATION):
        raise UsageError("--model is scored as it is. To fit its graph in each fold, pass it as --structure.")
    if (plot or predictions) and target is None:
        raise UsageError("--plot and --predictions need the column to predict. Name it with --target.")
    validate_picture_path(plot, data)
    if predictions is not None:
        TableOutput(output=predictions).validate_path(data)
    fold_option = _parse_folds(folds)
    with translate_error_keywords(), show_progress():
        frame, names = table_input.open_table(data, scheduler)
        print_reading_notes(frame)
        graph: Any = load_any_structure(structure, names, model_input) if structure else None
        fitted = model_input.load_model(model) if model else None
        temporal = sequences.to_keywords(max_lag=max_lag, split=split)
        evaluate: Any = partial(ss.evaluate, **_drop_unset({"groups": groups, "repeats": repeats}))
        if temporal or is_dynamic_structure(graph if fitted is None else fitted, names):
            if isinstance(fold_option, str) or (groups, repeats, plot, predictions) != (None,) * 4:
                raise UsageError(
                    "--groups, --repeats, --plot, --predictions and a column in --folds are not for "
                    "sequences. Use --split."
                )
            evaluate, frame = ss.evaluate_dynamic, _load_sequences(frame, data, scheduler, table_input)
        result = evaluate(
            frame,
            target,
            model=fitted,
            structure=graph,
            folds=fold_option,
            hidden=_parse_hidden_variables(hidden, graph or ()),
            unknown=get_unknown_policy(ignore_unknown),
            seed=seed,
            **temporal,
            **columns.to_keywords(names) | search.to_keywords(names) | estimation.to_keywords(),
        )
        if plot is not None:
            save_picture(ss.draw(result), plot)
        if predictions is not None:
            rows = result.out_of_fold
            rows.insert(0, "row", rows.index + 1)
            with raise_on_signals():
                TableOutput(output=predictions).write_table(iter([rows]), None)
    print_result(result, as_json)


def _parse_folds(text: str | None) -> int | str:
    """Return the value of --folds: a number of folds, or the name of a column."""
    if text is None:
        return 5
    if math.isnan(number := convert_to_number(text)):
        return text
    if number < 0 or not number.is_integer():
        raise UsageError(f"--folds takes a non-negative integer or the name of a column, but got {text}.")
    return int(number)


def _resolve_evaluation_inputs(
    inputs: Sequence[str], model: str | None, target: str | None
) -> tuple[str | None, str, str | None]:
    """Return the model, data and target of `[MODEL] DATA [TARGET]`. `model` and `target` are the options."""
    from sepset.workbench.storage import is_data_table_name

    def is_table(path: str) -> bool:
        return is_data_table_name(path) or is_multi_file_path(path)

    for text in inputs:
        if text.startswith("-") and text != STANDARD_STREAM and not os.path.exists(text):
            raise UsageError(f"Unknown option: {text}.")
    remaining = list(inputs)
    if model is None and len(inputs) > 1:
        first, second = inputs[:2]
        is_second_data = is_table(second) or second == STANDARD_STREAM or os.path.isfile(second)
        if target is not None or len(inputs) > 2 or (is_second_data and not is_table(first)):
            model = remaining.pop(0)
    if target is None and len(remaining) == 2:
        target = remaining.pop()
    is_model_alone = len(inputs) == 1 and (
        inputs[0].endswith(tuple(f".{name}" for name in READABLE_FORMATS if name != "xlsx"))  # or data
        or (inputs[0] in ss.examples.ALL_EXAMPLES and not os.path.exists(inputs[0]))
    )
    if len(remaining) != 1 or is_model_alone:
        raise UsageError("Give DATA or MODEL DATA, and name the column to predict with --target.")
    return model, remaining[0], target


text_app = App(name="text", help="Classify documents with naive Bayes.")

Classifier = Annotated[str, Parameter(help="A file that 'sepset text learn' saved.")]
TextColumn = Annotated[str, Parameter(name="--text", metavar="COLUMN", help="The column of documents.")]


@text_app.command(name="learn", sort_key=0)
def run_text_learn(
    data: Data,
    /,
    *,
    column: TextColumn,
    target: Annotated[str, Parameter(alias="-t", metavar="COLUMN")],
    output: Annotated[str, Parameter(alias="-o", metavar="FILE")],
    kind: Literal["multinomial", "bernoulli"] = "multinomial",
    characters: bool = False,
    ngrams: Annotated[int | None, INTEGER] = None,
    alpha: Annotated[float, Parameter(metavar="N")] = 1.0,
    as_json: AsJson = False,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Learn a classifier from a table of documents and their classes.

    Args:
        target: The column of classes.
        output: Where to save the classifier, as JSON.
        kind: Use term counts (multinomial, the default), or only term presence (bernoulli).
        characters: Use character n-grams, for text without spaces.
        ngrams: The maximum n-gram length. Default: 1 word, or 2 characters.
        alpha: The smoothing pseudo-count of each term in each class. Default: 1.
    """
    validate_output_path(output, data)
    with translate_error_keywords(), show_progress():
        frame = table_input.read_frame(data)
        print_reading_notes(frame)
        documents, classes = _get_column(frame, column), _get_column(frame, target)
        if classes.isna().any():
            line = line_of(frame, row := int(classes.isna().to_numpy().argmax()))
            raise DataError(
                f"{f'Line {line}' if line else f'Row {row + 1}'} has no {target!r}. Fill or remove it."
            )
        model = ss.TextClassifier(
            kind, unit="character" if characters else "word", ngrams=ngrams, alpha=alpha
        )
        model.fit(documents, classes.astype(str))
    with raise_on_signals():
        ss.save_classifier(model, output)
    class_counts = dict(zip(model.classes_.tolist(), map(int, model.estimator_.class_count_), strict=True))
    if as_json:
        print_json({"documents": len(frame), "classes": class_counts, "terms": len(model.terms_)})
    else:
        class_summary = ", ".join(f"{name} ({size:,})" for name, size in class_counts.items())
        print_lines(
            f"Data     {len(frame):,} documents, {len(model.terms_):,} terms\n"
            f"Classes  {class_summary}\nSaved    {output}"
        )


@text_app.command(name="predict", sort_key=1)
def run_text_predict(
    classifier: Classifier,
    data: Data,
    /,
    *,
    column: TextColumn,
    table_output: TableOutput = DEFAULT_TABLE_OUTPUT,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Copy a table, adding to each row its document's most probable class and the class probabilities."""
    model = _load_text_classifier(classifier)
    states = list(map(str, model.classes_))
    table_output.write_predictions(
        table_input, data, model.target_, states, lambda rows: model.predict_proba(_get_column(rows, column))
    )


@text_app.command(name="explain", sort_key=2)
def run_text_explain(classifier: Classifier, document: str, /, *, as_json: AsJson = False) -> None:
    """Classify one document, as the prior odds times each term's likelihood ratio.

    Args:
        document: The text of the document.
    """
    [odds] = _load_text_classifier(classifier).explain([document])
    print_result(odds, as_json)


def _load_text_classifier(path: str) -> ss.TextClassifier:
    model = ss.load_classifier(path)
    if not isinstance(model, ss.TextClassifier):
        raise FormatError(f"{path} holds a classifier of tables, not of documents.")
    return model


def _get_column(frame: pd.DataFrame, name: str) -> Any:
    if name not in frame:
        raise DataError(f"The table has no column {name!r}. {suggest_choices(name, frame.columns)}")
    return frame[name]
