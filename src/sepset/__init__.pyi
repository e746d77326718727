# The public names. Type checkers and editors read this file, and so does `__init__.py`: one import a line.

from . import examples as examples
from . import progress as progress
from .errors import DataError as DataError
from .errors import EvidenceError as EvidenceError
from .errors import FormatError as FormatError
from .errors import ImpossibleEvidence as ImpossibleEvidence
from .errors import ModelError as ModelError
from .errors import NotIdentifiable as NotIdentifiable
from .errors import SepsetError as SepsetError
from .errors import SepsetWarning as SepsetWarning
from .errors import TooLarge as TooLarge
from .examples import example as example
from .formats import load as load
from .formats import load_evidence as load_evidence
from .formats import save as save
from .graph import Dag as Dag
from .graph.pdag import Pdag as Pdag
from .inference.warming import warm_up as warm_up
from .learning.binning import Binning as Binning
from .learning.evaluation import evaluate as evaluate
from .learning.fitting import fit as fit
from .learning.fitting import update as update
from .learning.learners import learn as learn
from .learning.learners import learn_structure as learn_structure
from .learning.performance import Evaluation as Evaluation
from .learning.resampling import ArcStrengths as ArcStrengths
from .learning.resampling import bootstrap as bootstrap
from .model import Deterministic as Deterministic
from .model import Node as Node
from .model import NoisyMax as NoisyMax
from .model import NoisyOr as NoisyOr
from .model.factor import Factor as Factor
from .model.independence import independent as independent
from .model.independence import is_faithful as is_faithful
from .model.independence import is_imap as is_imap
from .model.independence import minimal_imap as minimal_imap
from .model.report import Report as Report
from .network import Likelihood as Likelihood
from .network import Network as Network
from .results import Distribution as Distribution
from .results import Explanation as Explanation
from .results import Marginals as Marginals
from .results.plan import Plan as Plan

__version__: str
