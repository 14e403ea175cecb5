"""Turns CUDA source into C++ for g++. Macros do nearly all of it; the rest is here, and moves no line."""

import re

_COMMENT_OR_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ALIGNMENT = re.compile(r"(?:__align__|alignas)\s*\([^;]*?\)(?=\s)")
_DYNAMIC_SHARED = re.compile(r"\bextern\s+([^;{}]*?\b__shared__\b[^;]*?)(\w+)\s*\[\s*\]\s*;")
_STATIC_SHARED = re.compile(r"[^;{}\n]*\b__shared__\b[^;]*;")
_LAUNCH_BOUNDS = re.compile(r"^(?!\s*#)[^\n]*?\b__launch_bounds__\s*\(", re.MULTILINE)
_SCALAR_ARRAY = re.compile(r"\s*(?:static\s+)?__shared__\s+([\w ]+?)\s+\w+\s*\[")
_SCALAR_BYTES = {
    "bool": 1,
    "char": 1,
    "unsigned char": 1,
    "Half": 2,
    "short": 2,
    "unsigned short": 2,
    "int": 4,
    "unsigned": 4,
    "unsigned int": 4,
    "float": 4,
    "double": 8,
    "long long": 8,
    "unsigned long long": 8,
}


def translate(code, name_expression):
    """Return a translation unit that exports the one kernel."""
    code = _enforce_launch_bounds(_DYNAMIC_SHARED.sub(_bind_dynamic_shared, _without_comments(code)))
    return f'#line 1 "kernel.cu"\n{code}\n#line 1 "name_expression"\nEMULATOR_EXPORT({name_expression})\n'


def promised_alignments(code):
    """Map the names of `__shared__` arrays of scalars without `__align__` to the alignment a GPU gives them.

    The host often aligns an array to 16 bytes, which would hide a vector access to one of these.
    """
    alignments = {}
    for declaration in _STATIC_SHARED.findall(_without_comments(code)):
        scalar = None if _ALIGNMENT.search(declaration) else _SCALAR_ARRAY.match(declaration)
        alignment = _SCALAR_BYTES.get(scalar[1], 16) if scalar else 16
        for name in re.findall(r"(\w+)\s*[\[;]", declaration):
            alignments[name] = max(alignment, alignments.get(name, 1))
    return alignments


def _without_comments(code):
    def blank(match):
        return match[0] if match[0].startswith('"') else " " + "\n" * match[0].count("\n")

    return _COMMENT_OR_STRING.sub(blank, code)


def _bind_dynamic_shared(match):
    element = _ALIGNMENT.sub("", match[1]).replace("__shared__", "").replace("\n", " ")
    binding = f"static auto& {match[2]} = reinterpret_cast<{element}(&)[]>(emulator::emulator_dynamic_shared);"
    return binding + "\n" * match[0].count("\n")


def _enforce_launch_bounds(code):
    """Repeat each bound as its kernel's first statement, where template parameters are in scope."""
    for match in reversed(list(_LAUNCH_BOUNDS.finditer(code))):
        end, depth = match.end(), 1
        while depth and end < len(code):
            depth += {"(": 1, ")": -1}.get(code[end], 0)
            end += 1
        body = re.compile(r"[^;{]*\{").match(code, end)
        if body:
            bounds = code[match.end() : end].replace("\n", " ")
            code = f"{code[: body.end()]} emulator::launch_bounds({bounds};{code[body.end() :]}"
    return code
