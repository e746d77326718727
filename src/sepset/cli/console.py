"""Terminal output: results on standard output, and diagnostics and progress on standard error.

The library's messages name Python keywords. The `translate_*` functions rewrite those as options.
"""

from __future__ import annotations

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol, TextIO

from sepset._utils.error_advice import replace_phrases
from sepset._utils.text import escape_unprintable
from sepset.errors import FormatError, SepsetError
from sepset.progress import listening

if TYPE_CHECKING:
    from rich.progress import Progress

    from sepset.results.record_list import RecordList


STANDARD_STREAM = "-"
_PROGRESS_DELAY_SECONDS = 0.5


class UsageError(Exception):
    """The options are invalid, whatever the model or data."""


def print_diagnostic(kind: str, message: str) -> None:
    """Print `kind: message` on standard error, with control characters escaped."""
    print(f"{kind}: {escape_unprintable(message)}", file=sys.stderr)


def print_lines(text: str, names: Iterable[str] = ()) -> None:
    """Print `text` with control characters escaped, including any line break inside one of `names`."""
    for name in sorted((name for name in names if "\n" in name), key=len, reverse=True):
        text = text.replace(name, escape_unprintable(name))
    print("\n".join(map(escape_unprintable, text.split("\n"))))


def print_json(value: object) -> None:
    """Print `value` as ASCII JSON, with numbers at full precision."""
    print(json.dumps(value, allow_nan=False))


class _SupportsToDict(Protocol):
    def to_dict(self) -> object: ...


def print_result(result: _SupportsToDict, as_json: bool, names: Iterable[str] = ()) -> None:
    """Print `result` as JSON or as text. `names` is as for `print_lines`."""
    if as_json:
        print_json(result.to_dict())
    else:
        print_lines(str(result), names)


def get_data_stream() -> TextIO:
    """Return standard output for a file's content: in UTF-8 whatever the locale, unless it is a terminal."""
    stream = sys.stdout
    if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    return stream


_KEYWORD_REPLACEMENTS = {
    r'unknown="missing"': "--ignore-unknown",
    r'impossible="mark"': "--mark-impossible",
    r"\bskip_footer=": "--skip-footer ",
    r"header=True": "--header",
    r"header=False": "--no-header",
    r"\bencoding=": "--data-encoding",
    r"\bmax_bytes=": "--max-data-bytes",
    r"\bhidden=\{.*?\}": "--hidden NAME=2",
    r"(?<=[Pp]ass )equivalent_sample_size": "--equivalent-sample-size",
    r"\bmax_lag=(?=\d)": "--max-lag ",
    r"\bmax_lag\b=?": "--max-lag",
    r'\bsplit="(sequence|time)"': r"--split \1",
    r"continuous=False": "--continuous none",
    r"continuous=True": "--continuous",
    r"\bcontinuous=(?![\w\"'\[])": "--continuous",
    r"`(score|test|alpha|method|seconds|seed|ignore)`": r"--\1",
    r"`max_(given|parents)`": r"--max-\1",
    r"`tiers`": "--tier",
    r"`equivalent_sample_size`": "--equivalent-sample-size",
    r'\b(score|method)="([\w-]+)"': r"--\1 \2",
    r'\bbins=Binning\("mdl", target=NAME\)': "--bins mdl:COLUMN",
    r"\b(structure|static|interventions|states|separator)=(?=[.,:]| and | or |$)": r"--\1",
    r"\bheader=(?= needs)": "--names",
    r"\bthe outcome of estimate_effect\b": "the outcome, with --versus,",
    r"\b(separator|decimal|skip|every|sequence|time)=(?=[\d'\"])": r"--\1 ",
    r"\b(separator|decimal|skip|sheet|hidden|missing|ignore|bins|states)=(?=[.,:]|$)": r"--\1",
    r"\b(sequence|time|every)=": r"--\1",
    r"\bversus=\{'(.*)': '?(.*?)'?\}": r"--versus \1=\2",
    r"\b(versus|do)=(?= )": r"--\1",
    r"\bwith given=": "with -e",
    r"\bresamples=(?=\d)": "--resamples ",
    r"^max_(iterations|parents)\b": r"--max-\1",
    r"\bnoisy_mechanisms=True": "--noisy-mechanisms",
    r"\(minimal=True\) ": "",
    r" Another formula may exist: try identify\.": "",
    r"\ban intervention with do\.": "an intervention with 'sepset effect'.",
}


# Phrases that no name or label is likely to contain, so they are replaced in every error and warning.
_ADVICE_REPLACEMENTS = {
    r'\b\w+=(?:"\w+")? \((--[\w -]+)\)': r"\1",  # a keyword and its option, such as `seconds= (--seconds)`
    r"\bcall Network\.discretize": "run 'sepset discretize'",
    r"\bNetwork\.discretize": "'sepset discretize'",
    r'\bquery with method="sample"': "'sepset query'",
    r'\bmethod="sample"': "--method sample",
    r"Use marginals\(\), or sample\(count, evidence=\.\.\.\)": "Leave out --joint, or use 'sepset sample'",
    r", as `target`\.": ", as in 'sepset solve --information DECISION'.",
    r"(?<!`)\bmax_(bins|parents)\b": r"--max-\1",
    r"\bmemory_limit\b=?": "--memory-limit",
    r"\b(raise|with) seconds=(?!\d)": r"\1 --seconds",
    r"\b([Uu]se) (method|recall)[ =]['\"]([\w-]+)['\"]": r"\1 --\2 \3",
    r"\buse discretize\.": "use 'sepset discretize'.",
    r"\ba narrow Range\b": "a narrow range, as in NAME=1..1.1,",
    r"Use the network's graph, net\.dag, with": "Give the arcs in its place, with",
    r"Use predict or predict_proba\.": "Leave out --mean.",
    r"\bthe result of predict_proba\b": "the probabilities that are written without --mean",
    r"\bthe results of optimize_strategy\b": "the results of 'sepset solve'",
    r", or sample from Strategy\.to_network\(\)": ", or sample the network that -o saves",
    r", but got frozenset\(\{.*\}\)\. To rule out options, .*DecisionNode\.": ", not a set of options.",
    r"\bwith write_samples\b": "with -o",
    r"\brank_tests \(sepset tests\)": "'sepset tests'",
}
_RANGE_REPR = re.compile(r"(=| in )?\bRange\((None|[-+.e0-9]+), (None|[-+.e0-9]+)\)")


def translate_advice(text: str) -> str:
    """Replace the library calls and `Range` values in `text` with their command-line forms."""
    text = replace_phrases(text, _ADVICE_REPLACEMENTS)
    return _RANGE_REPR.sub(lambda match: _format_range(*match.groups()), text)


def _format_range(prefix: str | None, low: str, high: str) -> str:
    """Format a range as it is typed. `prefix` is the operator between it and a variable's name, if any."""
    if low == high == "None":
        return f"{prefix or ''}.."
    # Rounding removes the one-float offset of a strict comparison.
    texts = {bound: f"{round(float(bound), 300):z.14g}" for bound in (low, high) if bound != "None"}
    if "None" not in (low, high):
        return f"{'=' if prefix else ''}{texts[low]}..{texts[high]}"
    [(bound, text)] = texts.items()
    return f"{'<' if low == 'None' else '>'}{'=' if float(text) == float(bound) else ''}{text}"


def translate_keywords(text: str) -> str:
    """Replace the library keywords in `text` with the options that set them."""
    return replace_phrases(text, _KEYWORD_REPLACEMENTS)


@contextmanager
def translate_error_keywords() -> Iterator[None]:
    """Apply `translate_keywords` to the message of a `SepsetError` raised in the block."""
    try:
        yield
    except SepsetError as error:
        error.args = (translate_keywords(str(error)),)
        raise


@contextmanager
def translate_format_errors(**options: str) -> Iterator[None]:
    """Replace keywords in a `FormatError` raised in the block. `options` maps each keyword to its option."""
    try:
        yield
    except FormatError as error:
        keywords = rf"\b({'|'.join(options)})(?:=|(?<=_bytes))(?=[.:](?: |$))"
        message = re.sub(keywords, lambda match: options[match[1]], str(error))
        if "format" in options:
            message = re.sub(r"(?<=Pass )format='([\w-]+)'", rf"{options['format']} \1", message)
        raise FormatError(message) from None


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Show a progress bar on standard error during the block, if that is a terminal, and erase it after."""
    if not (enabled and sys.stderr.isatty()):
        yield
        return
    with closing(_DelayedProgressBar()) as bar, listening(bar.update):
        yield


class _DelayedProgressBar:
    """A progress bar that appears only after `_PROGRESS_DELAY_SECONDS`."""

    def __init__(self) -> None:
        self._display_time = monotonic() + _PROGRESS_DELAY_SECONDS
        self._display: Progress | None = None

    def update(self, task: str, done: float, total: float) -> None:
        if self._display is not None:
            self._display.update(self._display.task_ids[0], description=task, completed=done, total=total)
        elif done < total and monotonic() >= self._display_time:
            self._display = _start_progress_display(task, done, total)

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()


def _start_progress_display(task: str, done: float, total: float) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    label = TextColumn("{task.description}", markup=False)
    display = Progress(
        label, BarColumn(), TaskProgressColumn(), console=console, transient=True, redirect_stdout=False
    )
    display.add_task(task, total=total, completed=int(done))
    display.start()
    console.show_cursor()  # Ctrl-C ends the process immediately, and would leave the cursor hidden
    return display


def print_warning(message: object, *_: object, **__: object) -> None:
    """Print a library warning in the command line's terms. This replaces `warnings.showwarning`."""
    print_diagnostic("warning", translate_keywords(translate_advice(str(message))))


def print_records(records: RecordList[Any], top: int | None, as_json: bool) -> None:
    """Print the first `top` records, or all for 0. Truncated JSON includes the total `count`."""
    if not as_json:
        print(repr(records) if top is None else records.to_text(top or None))
    elif top:
        print_json({"count": len(records)} | records[:top].to_dict())
    else:
        print_json(records.to_dict())
