"""Errors and notes advise only what the page can do."""

import pytest

import sepset as ss
from sepset.workbench.advice import restate_message
from tests.workbench.client import ApiError, Client


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            "It needs 8 GB. Give fewer findings, or raise memory_limit=.",
            "It needs 8 GB. Retract some findings.",
        ),
        ("It is slow. If you can afford it, raise seconds= (--seconds).", "It is slow."),
        ("It is slow. Use marginals(), or observe more.", "It is slow. Observe more."),
        ("Too many. With weighted=False (--unweighted), no inference is needed.", "Too many."),
        ("It holds 2 GB. If you trust it, raise max_bytes.", "It holds 2 GB."),
        (
            "Not text. If it is a model, pass encoding=.",
            "Not text. If it is a model, save the file as UTF-8.",
        ),
        ("X=Range(1.5, 2.0) can never occur.", "X=1.5..2.0 can never occur."),
    ],
)
def test_removes_or_rewords_advice_for_python(message, expected):
    assert restate_message(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "There is no state 'x'. Choose from 'a. B, or f()', 'seconds=', '--none'.",
        "The evidence is impossible: seconds=high and flag=True cannot occur together. Retract one of them.",
        'There is no state "Joe\'s". Did you mean "Joe\'s net.x"?',
    ],
)
def test_retains_names_that_resemble_python(message):
    assert restate_message(message) == message


def test_retains_the_reading_options_of_a_table():
    message = 'Line 1 is ambiguous. Pass skip=1 and header=False, or pass decimal=",".'
    assert restate_message(message, is_about_table=True) == message


def test_export_error_does_not_advise_discretize():
    with pytest.raises(ApiError) as caught:
        Client(ss.Network([ss.GaussianNode("X")]))("export", format="bif")
    message = caught.value.error["message"]
    assert message.startswith("BIF cannot hold the Gaussian node 'X'. Save the model as JSON")
    assert "discretize" not in message


def test_note_on_the_encoding_of_a_model_advises_utf8(client):
    text = "network n {}\nvariable Größe { type discrete [ 1 ] { a }; }\nprobability ( Größe ) { table 1; }"
    upload = client("upload", text.encode("cp1252"), name="model.bif")["upload"]
    (note,) = client.send_change("open", upload=upload)["notes"]
    assert note.endswith("If names look wrong, save the file as UTF-8.")
