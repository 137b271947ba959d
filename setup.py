"""Builds the Cython extensions; everything else is declared in pyproject.toml."""

import os
import sys
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("CFGDECODE_CHECKED") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

if CHECKED:
    compile_flags = ["-std=c++20", "-O1", "-g", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS]
else:
    compile_flags = ["/std:c++20"] if sys.platform == "win32" else ["-std=c++20", "-O2", "-g0"]

tree_parts = set(glob("ext/trees/*.pyx"))
core_parts = set(glob("ext/**/*.pyx", recursive=True)) - tree_parts
extensions = [
    Extension(
        name,
        [source],
        depends=sorted(parts),
        language="c++",
        define_macros=[("CFGDECODE_CHECKED", str(int(CHECKED)))],
        extra_compile_args=compile_flags,
        extra_link_args=SANITIZERS if CHECKED else [],
    )
    for name, source, parts in [
        ("cfgdecode._core", "ext/_core.pyx", core_parts),
        ("cfgdecode._trees", "ext/trees/_trees.pyx", tree_parts),
    ]
]
directives = {
    "language_level": 3,
    "auto_pickle": False,
    "autotestdict": False,
    "boundscheck": CHECKED,
    "cdivision": True,
    "wraparound": False,
}
build = "build/checked" if CHECKED else "build"  # Neither kind may reuse the other's files.
setup(
    ext_modules=cythonize(extensions, build_dir=build, compiler_directives=directives),
    options={"build": {"build_base": build}},
)
