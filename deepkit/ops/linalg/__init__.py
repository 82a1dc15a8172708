"""Linear algebra, under the names of `keras.ops.linalg`, and otherwise of SciPy.

The last two axes hold a matrix, and any others a stack of them. LAPACK does the work, on the host
and in float64. A matrix that holds NaN or an infinity gives NaN.
"""

from deepkit.core.aliases import Function
from deepkit.names.missing import explain_missing_names
from deepkit.ops.linalg.determinants import det, logdet, slogdet
from deepkit.ops.linalg.elimination import lu_factor
from deepkit.ops.linalg.factors import cholesky, cholesky_inverse, eigh, qr, svd
from deepkit.ops.linalg.lyapunov import solve_continuous_lyapunov, solve_discrete_lyapunov
from deepkit.ops.linalg.measures import matrix_rank, norm
from deepkit.ops.linalg.systems import inv, lstsq, matrix_power, pinv, solve, solve_triangular

jvp: Function  # `deepkit.ops` puts it here

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "det",
    "eigh",
    "inv",
    "jvp",
    "logdet",
    "lstsq",
    "lu_factor",
    "matrix_power",
    "matrix_rank",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_continuous_lyapunov",
    "solve_discrete_lyapunov",
    "solve_triangular",
    "svd",
]

explain_missing_names(__name__)
