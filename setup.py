"""Builds what pyproject.toml cannot describe: the Cython kernels and the gRPC stubs."""

import os
import shutil
from importlib.resources import files
from pathlib import Path

from Cython.Build import cythonize
from grpc_tools import protoc
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

CHECKED = os.environ.get("CTXSVC_CHECKED_BUILD") == "1"
BUILD = Path("build/checked" if CHECKED else "build/cython")
# Holds what Cython would otherwise write into every kernel, which halves the time to build.
SHARED = "ctxsvc._core._shared"


class BuildWithStubs(build_py):
    def run(self) -> None:
        super().run()
        target = "." if self.editable_mode else self.build_lib
        protos = sorted(Path("protos/ctxsvc/v1").glob("*.proto"))
        includes = ["-Iprotos", f"-I{files('grpc_tools') / '_proto'}"]
        outputs = [f"--{kind}_out={target}" for kind in ("python", "pyi", "grpc_python")]
        if protoc.main(["protoc", *includes, *outputs, *map(str, protos)]):
            raise SystemExit("protoc could not compile protos/")
        for proto in protos:
            shutil.copy(proto, Path(target, "ctxsvc/v1"))


def kernel(source: Path) -> Extension:
    # Without contraction a score is the same in a vector lane and in a loop's tail.
    flags = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
    flags.append("-fno-strict-aliasing")  # the sorts read scores as integers
    return Extension(
        f"ctxsvc._core.{source.stem}",
        [str(source)],
        include_dirs=[str(source.parent)],
        depends=[str(header) for header in sorted(source.parent.glob("*.h"))],
        extra_compile_args=flags if CHECKED else [*flags, "-g0"],
    )


def gather_declarations() -> str:
    """Cython finds a .pxd file by its module's name, and every kernel's is ctxsvc._core.NAME."""
    root = BUILD / "include"
    shutil.rmtree(root, ignore_errors=True)
    (package := root / "ctxsvc/_core").mkdir(parents=True)
    for declarations in Path("ext").rglob("*.pxd"):
        shutil.copy2(declarations, package)  # with its time, by which Cython knows what to rebuild
    return str(root)


BUILD.mkdir(parents=True, exist_ok=True)
setup(
    cmdclass={"build_py": BuildWithStubs},
    options={"build_ext": {"parallel": os.cpu_count()}},
    ext_modules=cythonize(
        [kernel(source) for source in [*sorted(Path("ext").rglob("*.pyx")), BUILD / "_shared.c"]],
        build_dir=str(BUILD),
        shared_utility_qualified_name=SHARED,
        include_path=[gather_declarations()],
        compiler_directives={
            "language_level": 3,
            "autotestdict": False,
            "auto_pickle": False,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    ),
)
