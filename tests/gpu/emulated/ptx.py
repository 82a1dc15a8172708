"""PTX, which is NVRTC's assembly language, translated into C a statement at a time."""

import re
from typing import NamedTuple

from tests.gpu.emulated.instructions import TYPES, bits, bits_of, computed, read

_HEAD = re.compile(
    r"(?:\.(?:visible|weak|extern)\s+)*\.(entry|func)\s*(?:\((.*?)\))?\s*([\w$]+)\s*(?:\((.*?)\))?"
    r"([^{;]*)",
    re.DOTALL,
)
_VARIABLE = re.compile(
    r"(?:\.(?:visible|weak|extern)\s+)*\.(global|const|shared|local|param)\s+"
    r"(?:\.align (\d+)\s+)?\.(\w+)\s+(?:\.ptr.*?\.align \d+\s+)?"
    r"([\w$]+)(?:\[(\d*)\])?(?:\s*=\s*(.*))?",
    re.DOTALL,
)
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|[^;]+;)")
_OPERAND = re.compile(r"\{.*?\}|\(.*?\)|[^,\s][^,]*", re.DOTALL)
_SPECIAL = {"%laneid": "(tid.x + ntid.x * (tid.y + ntid.y * tid.z)) % 32", "WARP_SZ": "32"}
_ATOMICS = {"exch": "{1}", "cas": "{0} == {1} ? {2} : {0}", "inc": "{0} >= {1} ? 0 : {0} + 1"}
_MEETINGS = re.compile(r"\b(barrier|shuffle|ballot)\(")


class Entry(NamedTuple):
    """A kernel: the bytes of each parameter, and what its launch needs."""

    parameters: list[int]
    most_threads: int
    shared_bytes: int
    has_barriers: bool


def _c(name):
    return "_" + re.sub(r"[%$]", "_", name)


def _size(variable):
    return bits_of(variable[3]) // 8 * int(variable[5] or 1)


def _parameters(text):
    return [_VARIABLE.match(each.strip()) for each in (text or "").split(",") if each.strip()]


class Translation:
    """A module as C `source`, in which `_<name>(char **arguments)` runs one thread of a kernel."""

    def __init__(self, ptx):
        ptx = re.sub(r"//.*|^\s*\.(version|target|address_size|loc|file)\b.*", "", ptx, flags=re.M)
        self.entries, self._lines = {}, ['#include "device.h"']
        self._shared, self._shared_bytes = {}, 0
        at = 0
        while at := self._top_level(ptx, at):
            pass
        self.source = "\n".join(self._lines)

    def _top_level(self, ptx, at):
        """Translate one function or variable. Return where the next begins, or 0."""
        at = re.compile(r"[\s\0]*").match(ptx, at).end()
        if at == len(ptx):
            return 0
        if not (head := _HEAD.match(ptx, at)):
            end = ptx.index(";", at)
            self._lines.append(self._variable(ptx[at:end]))
            return end + 1
        kind, results, name, given, directives = head.groups()
        parameters = _parameters(results) + _parameters(given)
        if ptx[head.end()] == ";":  # only declared; `__assertfail` never gets a body
            self._lines.append(
                f"static void {_c(name)}(char **)"
                + (" { trap(); }" if ".extern" in head[0] else ";")
            )
            return head.end() + 1
        first, outer = len(self._lines), self._shared_bytes
        self._lines.append(f"{'static ' * (kind == 'func')}void {_c(name)}(char **arguments) {{")
        self._lines += [f"char *{_c(x[4])} = arguments[{n}];" for n, x in enumerate(parameters)]
        self._lines.append("u64 carry, __, is_valid;")
        at, depth = head.end(), None
        while depth != 0:
            statement = _STATEMENT.match(ptx, at)
            at, depth = statement.end(), (depth or 0) + {"{": 1, "}": -1}.get(statement[1], 0)
            try:
                self._lines.append(self._statement(statement[1].rstrip(";").strip()))
            except (AssertionError, LookupError, TypeError, ValueError) as error:
                raise NotImplementedError(f"The emulator lacks `{statement[1]}`") from error
        self._lines.append("}")
        if kind == "entry":
            most = re.search(r"\.maxntid (\d+)", directives)
            meets = any(map(_MEETINGS.search, self._lines[first:]))
            sizes = [*map(_size, parameters)]
            self.entries[name] = Entry(
                sizes, int(most[1]) if most else 1024, self._shared_bytes, meets
            )
            self._shared_bytes = outer
        else:
            assert not any(map(_MEETINGS.search, self._lines[first:])), "a barrier in a function"
        return at

    def _variable(self, text):
        variable = _VARIABLE.match(text)
        space, alignment, kind, name, count, first = variable.groups()
        if space == "shared":
            self._shared[name] = "dynamic_shared" if count == "" else self._shared_bytes
            self._shared_bytes += -(-_size(variable) // 16) * 16
            return ""
        declared = f"_Alignas({alignment or 8}) u{bits_of(kind)} {_c(name)}[{count or 1}]"
        if space in ("local", "param"):
            return f"{declared};"
        numbers = [self._value(x) for x in (first or "0").strip("{}").split(",")]
        return f"static {declared} = {{{', '.join(numbers)}}};"

    def _value(self, operand):
        """Return C for the bits of a register, a number, or the address of a name."""
        operand = operand.strip()
        if re.fullmatch(r"0[fFdD][0-9A-Fa-f]+", operand):
            return f"0x{operand[2:]}ull"
        if re.match(r"-?\d", operand):
            return f"({operand.rstrip('U')}ull)"
        if re.fullmatch(r"%n?(tid|ctaid)\.[xyz]", operand):
            return operand[1:]
        if operand.startswith("!"):
            return f"!{self._value(operand[1:])}"
        if "+" in operand:
            return f"({' + '.join(map(self._value, operand.split('+')))})"
        return f"({_SPECIAL.get(operand) or self._shared.get(operand, f'(u64){_c(operand)}')})"

    def _statement(self, text):
        if text in ("{", "}"):
            return text
        if text.endswith(":"):
            return f"{_c(text[:-1])}:;"
        if text.startswith(".pragma") or not text:
            return ""
        if registers := re.fullmatch(r"\.reg\s*\.\w+\s+(.*)", text, re.DOTALL):
            names = []
            for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", registers[1]):
                names += [f"{name}{n}" for n in range(int(count))] if count else [name]
            return f"u64 {', '.join(map(_c, names))};"
        if text.startswith("."):
            return self._variable(text)
        guard, opcode, rest = re.fullmatch(
            r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", text, re.DOTALL
        ).groups()
        name, *modifiers = opcode.split(".")
        kinds = [each for each in modifiers if TYPES.fullmatch(each)]
        flags = [each for each in modifiers if each not in kinds]
        operands = [each.strip() for each in _OPERAND.findall(rest)]
        if method := getattr(self, f"_do_{name}", None):
            code = method(flags, kinds, *operands)
        else:
            result, *sources = operands
            code = f"{_c(result)} = {computed(name, flags, kinds, [*map(self._value, sources)])};"
        return f"if ({self._value(guard)}) {{ {code} }}" if guard else code

    # Control

    def _do_bra(self, flags, kinds, label):
        return f"goto {_c(label)};"

    def _do_ret(self, flags, kinds):
        return "return;"

    def _do_trap(self, flags, kinds):
        return "trap();"

    def _do_call(self, flags, kinds, *operands):
        (name,) = (each for each in operands if each[0] != "(")
        given = re.findall(r"[\w$]+", " ".join(each for each in operands if each != name))
        return f"{_c(name)}((char *[]){{{''.join(f'(char *){_c(x)}, ' for x in given)}0}});"

    def _do_bar(self, flags, kinds, *operands):
        assert "red" not in flags and len(operands) == 1
        return "ballot(0);" if "warp" in flags else f"barrier({len(self._lines)});"

    _do_barrier = _do_bar

    def _do_fence(self, flags, kinds):
        return ""  # one thread runs at a time

    _do_membar = _do_fence

    def _do_shfl(self, flags, kinds, results, *operands):
        result, _, is_valid = results.partition("|")
        given = ", ".join(map(self._value, operands[:3]))
        code = f"{_c(result)} = shuffle({flags[1]}, {given}, &is_valid);"
        return code + f"{_c(is_valid)} = is_valid;" * bool(is_valid)

    # Moving bits

    def _do_mov(self, flags, kinds, result, source):
        parts = (result if result[0] == "{" else source).strip("{}").split(",")
        if len(parts) == 1:
            return f"{_c(result)} = {self._value(source)}{' & 1' * (kinds == ['pred'])};"
        size = bits_of(kinds[0]) // len(parts)
        if result[0] == "{":
            pieces = (
                f"{_c(x.strip())} = (u{size})(whole >> {n * size});" for n, x in enumerate(parts)
            )
            return f"{{ u64 whole = {self._value(source)}; {' '.join(pieces)} }}"
        pieces = (f"(u64)(u{size}){self._value(x)} << {n * size}" for n, x in enumerate(parts))
        return f"{_c(result)} = {' | '.join(pieces)};"

    def _do_cvta(self, flags, kinds, result, address):
        shift = f" {'-' if 'to' in flags else '+'} (u64)shared_memory" * ("shared" in flags)
        return f"{_c(result)} = {self._value(address)}{shift};"

    def _at(self, flags, kind, address, count=1):
        """Declare `at`, which points to what an instruction may read or write."""
        size, address = bits_of(kind), self._value(address[1:-1])
        if not {"param", "local", "const"}.intersection(flags):
            check = next((f"in_{x}" for x in flags if x in ("global", "shared")), "anywhere")
            address = f"{check}({address}, {size // 8 * count})"
        return f"{'s' if kind[0] == 's' else 'u'}{size} *at = (void *){address};"

    def _do_ld(self, flags, kinds, results, address):
        results = results.strip("{}").split(",")
        loads = "".join(f"{_c(x.strip())} = at[{n}];" for n, x in enumerate(results))
        return f"{{ {self._at(flags, *kinds, address, len(results))} {loads} }}"

    def _do_st(self, flags, kinds, address, sources):
        sources = sources.strip("{}").split(",")
        stores = "".join(f"at[{n}] = {self._value(x)};" for n, x in enumerate(sources))
        return f"{{ {self._at(flags, *kinds, address, len(sources))} {stores} }}"

    def _do_atom(self, flags, kinds, result, address, *operands):
        (kind,), xs = kinds, ["old", *map(self._value, operands)]
        name = next(x for x in flags if x in (*_ATOMICS, "add", "min", "max", "and", "or", "xor"))
        if name in _ATOMICS:
            new = bits(kind, _ATOMICS[name].format(*(read(kind, x) for x in xs)))
        else:
            new = computed(name, [], kinds, xs)
        update = f"u64 old = *at; *at = {new}; {_c(result)} = old;"
        return f"{{ {self._at(flags, kind, address)} {update} }}"

    def _do_red(self, flags, kinds, *operands):
        return self._do_atom(flags, kinds, "_", *operands)
