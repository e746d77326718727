"""Restate the library's messages for the page, which has no Python calls, keywords or command-line options.

Advice that the page can follow is reworded. Any other is removed, so a new message needs no entry here.
"""

import re

from sepset._utils.error_advice import replace_phrases

_PHRASE_REPLACEMENTS = {
    r"Ask about fewer variables, or observe more: both shrink": "Observe more, which shrinks",
    r"(?<=as a fault\. )Name the targets\.": "Choose one to diagnose, or give it that role in Inspect.",
    r"(?<=\. )Give fewer findings\b": "Retract some findings",
    r"(?<=\. )Query fewer variables\b": "Compute only the selected variables",
    r"\buse recall='limited'": "choose limited recall in Inspect",
    r"\bUse recall='limited' and": "Choose limited recall in Inspect, and",
    r"\bis of the type (Gaussian|Logistic|Equation)Node\b": r"is of the kind \1",
    r"\bthe (Gaussian|Logistic|Equation|Decision|Utility)Node\b": r"the \1 node",
    r"\bthe EquationUtilityNode\b": "the Utility node",
    r"\(EquationNode\) has no likelihood to fit or score\.": (
        "is an equation, which cannot be fitted or validated. Discretise the network first."
    ),
    r"^This call needs\b": "This analysis needs",
    r"\bPass format='\w+-agrum'.*again\.": "Export it as BIFXML from the tool that made the network.",
    r"\bRange\(None, ([-+.e\d]+)\)": r"..\1",
    r"\bRange\(([-+.e\d]+), None\)": r"\1..",
    r"\bRange\(([-+.e\d]+), ([-+.e\d]+)\)": r"\1..\2",
    r"\bpass them in missing=": "name them as missing markers",
    r'\bpass unknown="missing"': "set “Unknown values” to treat them as missing",
    r"\ba NoisyOr\b": "a Noisy-OR gate",
    r"\ba NoisyAnd\b": "a Noisy-AND gate",
    r"\ba NoisyMax\b": "a Noisy-MAX gate",
    r"\bOmit `score`": "Choose another score",
    r"(?<=columns out) with `ignore`": "",
    r"`(tiers|overrides|bins|bounds)`": r"\1",
    r"\bSet max_parents or seconds\b": "Limit the parents or the time",
    r"\bmax_parents is\b": "the limit on parents is",
    r"(?<=\. )Pass fewer rows\b": "Use fewer rows",
    r"\b(an?) (narrow )?Range\b": r"\1 \2range",
}
_MODEL_ENCODING_REPLACEMENTS = {
    r"\bPass the correct encoding=": "Save the file as UTF-8",
    r"\bpass encoding=": "save the file as UTF-8",
}
_READING_KEYWORDS = ("separator", "encoding", "decimal", "header", "skip", "skip_footer", "sheet")
_QUOTED = r"""(?<![\w=])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# Quoted text is a user's, so each pattern consumes it first, and only its named group is a real match.
_SENTENCE_BREAK = re.compile(rf"{_QUOTED}|(?P<match>(?<=\.) (?=[A-Z]))")
_ALTERNATIVE_BREAK = re.compile(rf"{_QUOTED}|(?P<match>, or )")
_PYTHON_SYNTAX = re.compile(
    rf"""{_QUOTED}|(?P<match>
        \b(?P<keyword>[a-z_]+)=(?=[\s,'"\[{{]|\.(?!\d)|$|True|False)
        | (?<![\w-])--[a-z]
        | \b(?:ss|net|Network|Strategy|Dag)\.[a-z_]+
        | \b\w+\(\)
        | \b(?:Gaussian|Logistic|Equation|Decision|Utility)Node\b
        | \b(?:memory_limit|max_bytes|max_iterations|draw_count|read_table|optimize_strategy)\b
        | \b(?:write|load|predict)_[a-z]+\b
        | \b(?:use\ discretize|equivalent_sample_size|InfluenceDiagram|[Pp]ass\ (?:the|its)\ path)\b
    )""",
    re.VERBOSE,
)


def restate_message(message: str, *, is_about_table: bool = False) -> str:
    """Return `message` with only the advice that the page can follow. Its first clause, the cause, stays.

    If `is_about_table`, advice on the keywords of `read_table` is retained: the page has a field for each.
    """
    message = replace_phrases(message, _PHRASE_REPLACEMENTS)
    form_keywords = _READING_KEYWORDS if is_about_table else ()
    if not is_about_table:
        message = replace_phrases(message, _MODEL_ENCODING_REPLACEMENTS)

    def is_followable(clause: str) -> bool:
        return all(match["keyword"] in form_keywords for match in _find_matches(_PYTHON_SYNTAX, clause))

    sentences = []
    for index, sentence in enumerate(_split_text(_SENTENCE_BREAK, message)):
        first, *others = clauses = _split_text(_ALTERNATIVE_BREAK, sentence)
        has_first = index == 0 or is_followable(first)
        retained = [first] * has_first + list(filter(is_followable, others))
        if retained == clauses:
            sentences.append(sentence)
        elif text := ", or ".join(retained).removesuffix("."):
            sentences.append(f"{text if has_first else text[0].upper() + text[1:]}.")
    return " ".join(sentences)


def _find_matches(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    return [match for match in pattern.finditer(text) if match["match"]]


def _split_text(separator: re.Pattern[str], text: str) -> list[str]:
    bounds = [0, *(bound for match in _find_matches(separator, text) for bound in match.span()), len(text)]
    return [text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
