"""Code that runs at set points of training."""

from deepkit.callbacks.averaging import SwapEMAWeights
from deepkit.callbacks.backup import BackupAndRestore
from deepkit.callbacks.callback import Callback
from deepkit.callbacks.checkpoints import ModelCheckpoint
from deepkit.callbacks.csv_logger import CSVLogger
from deepkit.callbacks.functions import LambdaCallback
from deepkit.callbacks.history import History
from deepkit.callbacks.lists import CallbackList
from deepkit.callbacks.live import LiveCurves
from deepkit.callbacks.progress import ProgbarLogger
from deepkit.callbacks.rates import LearningRateScheduler, ReduceLROnPlateau
from deepkit.callbacks.stopping import EarlyStopping, StopAtLoss, TerminateOnNaN
from deepkit.callbacks.tensorboard import TensorBoard
from deepkit.names.missing import explain_missing_names

__all__ = [
    "BackupAndRestore",
    "CSVLogger",
    "Callback",
    "CallbackList",
    "EarlyStopping",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "LiveCurves",
    "ModelCheckpoint",
    "ProgbarLogger",
    "ReduceLROnPlateau",
    "StopAtLoss",
    "SwapEMAWeights",
    "TensorBoard",
    "TerminateOnNaN",
]

explain_missing_names(__name__)
