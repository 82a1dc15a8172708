"""Each PTX instruction that computes, as C. One that isn't here is an error, never a guess."""

import re

TYPES = re.compile(r"[bus](8|16|32|64)|f(16|32|64)|bf16|pred")
_DIRECTED = {"rm", "rp", "rz"}

# `{0}` and so on are the operands, and `{f}` marks the float32 functions.
_FOR_FLOATS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "__builtin_fma{f}({0}, {1}, {2})",
    "neg": "-{0}",
    "abs": "__builtin_fabs{f}({0})",
    "min": "__builtin_fmin{f}({0}, {1})",
    "max": "__builtin_fmax{f}({0}, {1})",
    "copysign": "__builtin_copysign{f}({1}, {0})",
    "rcp": "1 / {0}",
    "sqrt": "__builtin_sqrt{f}({0})",
    "rsqrt": "1 / __builtin_sqrt({0})",
    "ex2": "__builtin_exp2f({0})",
    "lg2": "__builtin_log2f({0})",
    "sin": "__builtin_sinf({0})",
    "cos": "__builtin_cosf({0})",
    "tanh": "__builtin_tanhf({0})",
}
_AS_FMA = {
    "add": "{0}, 1, {1}",
    "sub": "{1}, -1, {0}",
    "mul": "{0}, {1}, -0.0",
    "fma": "{0}, {1}, {2}",
}
# `{3}` is the number of bits, and `{4}` the type of twice as many.
_FOR_INTEGERS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "mad": "{0} * {1} + {2}",
    "mul.hi": "({4}){0} * {1} >> {3}",
    "mad.hi": "(({4}){0} * {1} >> {3}) + {2}",
    "div": "{1} == 0 ? -1 : {1} < 0 && {1} == -1 ? -{0} : {0} / {1}",
    "rem": "{1} == 0 ? -1 : {1} < 0 && {1} == -1 ? 0 : {0} % {1}",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "shl": "(u32){1} < {3} ? {0} << {1} : 0",
    "shr": "(u32){1} < {3} ? {0} >> {1} : -({0} < 0)",
    "shf.l.wrap": "((u64){1} << 32 | {0}) << ({2} & 31) >> 32",
    "shf.r.wrap": "((u64){1} << 32 | {0}) >> ({2} & 31)",
    "popc": "__builtin_popcountll({0})",
    "clz": "{0} ? __builtin_clzll({0}) - 64 + {3} : {3}",
    "prmt": "permuted({0}, {1}, {2})",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def bits_of(kind):
    return int(kind.lstrip("busf"))


def is_float(kind):
    return "f" in kind


def read(kind, operand, flags=()):
    """Return C for a register's or a number's bits, seen as a type."""
    if not is_float(kind):
        return f"(({kind}){operand})"
    number = f"as_{kind}({operand})"
    return f"flushed({number})" if kind == "f32" and "ftz" in flags else number


def bits(kind, number, flags=()):
    """Return C for the bits of a result."""
    if not is_float(kind):
        return f"({number}) & 1" if kind == "pred" else f"({kind})({number})"
    if "sat" in flags:
        number = f"__builtin_fmin(__builtin_fmax({number}, 0), 1)"
    return f"of_{kind}({'flushed' * (kind == 'f32' and 'ftz' in flags)}({number}))"


def _compare(test, a, b):
    if test in ("nan", "num"):
        return f"{'!' * (test == 'num')}__builtin_isunordered({a}, {b})"
    if test == "ne":  # false for NaN, as all that don't end in "u"
        return f"({a} < {b} || {a} > {b})"
    plain = f"{a} {_COMPARISONS[test[:2]]} {b}"
    return f"({plain} || {a} != {a} || {b} != {b})" if test.endswith("u") else f"({plain})"


def _convert(to, source, flags, x):
    x = read(source, x, flags)
    if whole := next((_TO_WHOLE[flag] for flag in flags if flag in _TO_WHOLE), None):
        x = f"__builtin_{whole}({x})"
    if not is_float(to):
        if is_float(source):
            return f"saturated({x}, {bits_of(to)}, {int(to[0] == 's')})"
        assert "sat" not in flags
    elif directed := _DIRECTED.intersection(flags):
        assert to == "f32"
        x = f"narrowed({directed.pop()}, {x})"
    return bits(to, x, flags)


def _with_carry(name, flags, kind, xs):
    """Long arithmetic, in which `carry` goes from one instruction to the next."""
    size, (a, b, *c) = bits_of(kind), (f"(u128)(u{bits_of(kind)}){x}" for x in xs)
    sign = "-" if name.startswith("sub") else "+"
    if name.startswith("mad"):
        a, b = f"(u128)(u{size})({a} * {b} >> {size * ('hi' in flags)})", c[0]
    total = f"u128 total = {a} {sign} {b} {f'{sign} carry' * name.endswith('c')};"
    return f"({{ {total} {f'carry = total >> {size} & 1;' * ('cc' in flags)} total; }})"


def computed(name, flags, kinds, xs):
    """Return C for the bits of an instruction's result, given its operands' bits."""
    kind = kinds[-1]
    typed = [read(kind, x, flags) for x in xs]
    if name == "cvt":
        return _convert(*kinds, flags, *xs)
    if name == "selp":
        return f"{xs[2]} ? {xs[0]} : {xs[1]}"
    if name == "setp":
        assert len(xs) == 2
        return _compare(flags[0], *typed)
    if name == "testp":
        return {"finite": "__builtin_isfinite({0})", "notanumber": "{0} != {0}"}[flags[0]].format(
            *typed
        )
    if is_float(kind):
        if directed := _DIRECTED.intersection(flags):
            number = f"fma_{kind}({directed.pop()}, {_AS_FMA[name].format(*typed)})"
        else:
            number = _FOR_FLOATS[name].format(*typed, f="f" * (kind == "f32"))
        if "NaN" in flags:
            number = f'{_compare("nan", *typed)} ? __builtin_nanf("") : {number}'
        return bits(kind, number, flags)
    if "cc" in flags or name in ("addc", "subc", "madc"):
        return bits(kind, _with_carry(name, flags, kind, xs))
    size = 1 if kind == "pred" else bits_of(kind)
    wide = f"{'s' if kind[0] == 's' else 'u'}{2 * size}"
    if flags == ["wide"]:
        return bits(wide, " + ".join([f"({wide}){typed[0]} * {typed[1]}", *xs[2:]]))
    if name in ("dp2a", "dp4a"):  # a dot product of small integers that are packed into words
        count, first = int(name[2]), 16 * ("hi" in flags)
        a, b = f"({kinds[0][0]}{32 // count})({xs[0]} >> ", f"({kinds[1][0]}8)({xs[1]} >> "
        terms = (f"{a}{n * 32 // count}) * {b}{first + 8 * n})" for n in range(count))
        return " + ".join([*terms, xs[2]])
    if name == "bfe":
        return f"bit_field({typed[0]}, (u8){xs[1]}, (u8){xs[2]}, {size}, {int(kind[0] == 's')})"
    if name == "bfi":
        return f"with_bit_field({xs[0]}, {xs[1]}, (u8){xs[2]}, (u8){xs[3]})"
    template = _FOR_INTEGERS[".".join([name, *(flag for flag in flags if flag != "lo")])]
    return bits(kind, template.format(*[*typed, "", ""][:3], size, wide))
