"""Each elementwise primitive as a C expression of its operands `{0}`, `{1}` and `{2}`."""

from __future__ import annotations

from deepkit.core.dtypes import DType
from deepkit.random.generator import SCRAMBLE_ROUNDS

_ROUNDS = " ".join(f"x = (x ^ x >> {shift}) * {factor}u;" for shift, factor in SCRAMBLE_ROUNDS)

HELPERS = f"""
__device__ inline unsigned scramble(unsigned x) {{ {_ROUNDS} return x; }}
template <class T> __device__ inline void add_atomically(T* total, T x) {{ atomicAdd(total, x); }}
__device__ inline void add_atomically(long long* total, long long x) {{
  atomicAdd((unsigned long long*)total, (unsigned long long)x);
}}
template <class T> __device__ inline T floor_divide(T a, T b) {{
  if (b == 0) return 0;
  if (b < 0 && b == (T)-1) return (T)(0ull - (unsigned long long)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}}
template <class T> __device__ inline T float_mod(T a, T b) {{
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : copysign(rest, b);
}}
template <class T> __device__ inline T float_floor_divide(T a, T b) {{
  const T rest = fmod(a, b), wraps = rest != 0 && (rest < 0) != (b < 0);
  return b == 0 ? a / b : copysign(rint((a - rest) / b) - wraps, a / b);
}}
"""

# Solves P(a, x) = u for a > 1, where P is the gamma distribution's cumulative function. It starts
# from Wilson and Hilferty's cube, or from P's first term, and takes Halley's steps.
HELPERS += """
__device__ inline double inverse_gamma(double u, double a) {
  const double root = 1 - 1 / (9 * a) + normcdfinv(u) / (3 * sqrt(a)), whole = lgamma(a);
  double x = a * root * root * root;
  if (a > 1e7 || !(u > 0 && u < 1)) return u == 0 ? 0 : x;
  x = fmax(x, exp((log(u * a) + whole) / a));
  for (int step = 0; step < 20; step++) {
    double term = 1 / a, series = term;
    for (double k = a + 1; term > 1e-17 * series; k++) series += term *= x / k;
    const double newton = x * series - u * exp(x + whole - (a - 1) * log(x));
    const double change = newton / (1 - fmin(newton * ((a - 1) / x - 1), 1.0) / 2);
    x = fmax(x - change, x / 2);
    if (fabs(change) < 1e-7 * x) break;
  }
  return x;
}
"""

COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="}
COMPARISONS |= {"greater": ">", "greater_equal": ">="}
_OPERATORS = {
    "fiu": {"add": "+", "subtract": "-", "multiply": "*"},
    "f": {"divide": "/"},
    "iub": {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
    "fiub": COMPARISONS,
}

# Primitives that C's mathematics has, under the same name or another. `{f}` marks float32's.
_SAME_NAME = "sqrt cbrt exp expm1 log log2 log10 log1p erf erfc erfinv floor rint"
_FUNCTIONS = {name: name for name in f"{_SAME_NAME} sin cos tan sinh cosh tanh".split()}
_FUNCTIONS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}

# For each primitive and kind of its first operand's dtype, the expression.
_RULES: dict[tuple[str, str], str] = {
    (name, kind): expression
    for name, kinds, expression in [
        *((n, k, f"{{0}} {s} {{1}}") for k, table in _OPERATORS.items() for n, s in table.items()),
        *((name, "f", c_name + "{f}({0})") for name, c_name in _FUNCTIONS.items()),
        ("power", "f", "pow{f}({0}, {1})"),
        ("arctan2", "f", "atan2{f}({0}, {1})"),
        ("hypot", "f", "hypot{f}({0}, {1})"),
        ("floor_divide", "iu", "floor_divide({0}, {1})"),
        ("mod", "iu", "{1} == 0 ? 0 : {0} - floor_divide({0}, {1}) * {1}"),
        ("floor_divide", "f", "float_floor_divide({0}, {1})"),
        ("mod", "f", "float_mod({0}, {1})"),
        ("left_shift", "iu", "(unsigned long long){1} < 8 * sizeof({0}) ? {0} * (1ull << {1}) : 0"),
        (
            "right_shift",
            "iu",
            "(unsigned long long){1} < 8 * sizeof({0}) ? {0} >> {1} : -({0} < 0)",
        ),
        ("inverse_gamma", "f", "inverse_gamma({0}, {1})"),
        ("negative", "fiu", "-{0}"),
        ("square", "fiu", "{0} * {0}"),
        ("abs", "f", "fabs{f}({0})"),
        ("abs", "iu", "{0} < 0 ? -{0} : {0}"),
        ("sign", "fiu", "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"),
        ("maximum", "fiub", "{0} > {1} || {0} != {0} ? {0} : {1}"),  # NaN wins, as in NumPy
        ("minimum", "fiub", "{0} < {1} || {0} != {0} ? {0} : {1}"),
        ("relu", "fiu", "{0} < 0 ? 0 : {0}"),
        ("sigmoid", "f", "1 / (1 + exp{f}(-{0}))"),
        ("softplus", "f", "({0} < 0 ? 0 : {0}) + log1p{f}(exp{f}(-fabs{f}({0})))"),
        ("invert", "iu", "~{0}"),
        ("invert", "b", "!{0}"),
        ("where", "b", "{0} ? {1} : {2}"),
        ("scramble", "u", "scramble({0})"),
    ]
    for kind in kinds
}


def has_rule(name: str, dtype: DType) -> bool:
    return (name, dtype.kind) in _RULES


def expression(name: str, dtype: DType, *operands: str) -> str:
    """Return a primitive in C, given the dtype of its first operand."""
    return _RULES[name, dtype.kind].format(*operands, f="f" * (dtype.itemsize == 4))
