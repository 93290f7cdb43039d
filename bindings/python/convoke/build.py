"""Builds the backends for the installed PyTorch and JAX beside this package, for every user."""

import argparse
import importlib.util
import runpy
import sys
from pathlib import Path

from ._errors import Error
from ._frameworks import jaxlib_shim, torch_shim

SHIMS = {"torch": torch_shim, "jaxlib": jaxlib_shim}


def main() -> int:
    argparse.ArgumentParser("python -m convoke.build", description=__doc__).parse_args()
    # The frameworks are not imported, so this also works on a bare copy of their headers.
    specs = [importlib.util.find_spec(package) for package in SHIMS]
    roots = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    problems = [] if roots else [f"{sys.executable} has neither PyTorch nor JAX"]
    for root in roots:
        version = runpy.run_path(str(root / "version.py"))["__version__"]
        try:
            print(SHIMS[root.name](root, version).install())
        except Error as error:
            problems.append(str(error))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
