"""The rules by which gradients change weights."""

from deepkit.configs.configurable import serialize
from deepkit.names.missing import explain_missing_names
from deepkit.optimizers import legacy, schedules
from deepkit.optimizers.adafactor import Adafactor
from deepkit.optimizers.adagrad import Adadelta, Adagrad, Ftrl
from deepkit.optimizers.adam import Adam, Adamax, AdamW, Lamb, Nadam
from deepkit.optimizers.conjugate_gradient import ConjugateGradient
from deepkit.optimizers.lbfgs import LBFGS
from deepkit.optimizers.lion import Lion
from deepkit.optimizers.loss_scaling import LossScaleOptimizer
from deepkit.optimizers.muon import Muon
from deepkit.optimizers.newton import Newton, NewtonCG
from deepkit.optimizers.optimizer import Optimizer, deserialize, get
from deepkit.optimizers.rmsprop import RMSprop
from deepkit.optimizers.schedule_free import ScheduleFreeAdamW
from deepkit.optimizers.searching import SteepestDescent
from deepkit.optimizers.several import MultiOptimizer, OptimizerMap
from deepkit.optimizers.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "ConjugateGradient",
    "Ftrl",
    "Lamb",
    "Lion",
    "LossScaleOptimizer",
    "MultiOptimizer",
    "Muon",
    "Nadam",
    "Newton",
    "NewtonCG",
    "Optimizer",
    "OptimizerMap",
    "RMSprop",
    "ScheduleFreeAdamW",
    "SteepestDescent",
    "deserialize",
    "get",
    "legacy",
    "schedules",
    "serialize",
]

explain_missing_names(__name__)
