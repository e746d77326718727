"""The picture that a command writes beside its printed result."""

import sepset as ss
from sepset.cli.console import print_diagnostic
from sepset.cli.options import validate_output_path
from sepset.cli.process import raise_on_signals


def validate_picture_path(output: str | None, data: str) -> None:
    if output is not None:
        from sepset.drawing.picture import resolve_picture_format

        validate_output_path(output, data)
        resolve_picture_format(output, None)


def save_picture(picture: ss.Picture, output: str) -> None:
    with raise_on_signals():
        picture.save(output)
    print_diagnostic("saved", output)
