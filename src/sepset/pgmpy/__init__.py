"""pgmpy's API on top of sepset: replace `pgmpy` with `sepset.pgmpy` in a program's imports.

The modules mirror pgmpy's. `bridge` holds what they share: the mapping between pgmpy's names and sepset's
strings, data frame conversion, and the errors for unsupported features. "Native" refers to sepset's objects.
"""

from sepset.pgmpy.bridge.unsupported import register_module, register_unsupported_modules
from sepset.pgmpy.global_vars import config, logger

__all__ = ["config", "logger"]
__version__ = "1.1.2"  # of the pgmpy whose behaviour this follows

register_module(__name__)
register_unsupported_modules(__name__, "datasets", "identification", "metrics", "prediction")
