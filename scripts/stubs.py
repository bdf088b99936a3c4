"""Generates the typed Python stubs from the proto; with --check, fails where they are stale."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "clients/python/tunery/v1"

# Generated code loads under its generator's protobuf and grpcio or later ones, so this release sets both floors in
# pyproject.toml. It requires protobuf 4, and is therefore kept out of the development environment.
OLD_GRPCIO_TOOLS = "1.62.3"


def generate() -> dict[str, bytes]:
    sources = sorted((ROOT / "proto/tunery/v1").glob("*.proto"))
    services = [source for source in sources if "\nservice " in source.read_text()]
    old_python = python_for_old_generator()
    old = {"PYTHONPATH": str(install_old_generator(old_python))}
    plugins = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    with tempfile.TemporaryDirectory() as out:
        protoc(old_python, old, f"--python_out={out}", *sources)
        protoc(old_python, old, f"--grpc_python_out={out}", *services)
        protoc(sys.executable, plugins, f"--mypy_out={out}", *sources)
        protoc(sys.executable, plugins, f"--mypy_grpc_out={out}", *services)
        return {path.name: path.read_bytes() for path in Path(out, "tunery/v1").iterdir()}


def protoc(python: str, env: dict[str, str], *arguments: str | Path) -> None:
    command = [python, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", *arguments]
    if subprocess.run(command, env=os.environ | env).returncode:
        sys.exit("protoc failed")


def python_for_old_generator() -> str:
    python = sys.executable if sys.version_info < (3, 13) else shutil.which("python3.12") or shutil.which("python3.11")
    return python or sys.exit(f"grpcio-tools {OLD_GRPCIO_TOOLS} needs python3.11 or python3.12; put one on PATH")


def install_old_generator(python: str) -> Path:
    """Its protoc is self-contained, so none of its requirements is installed."""
    folder = ROOT / "build" / f"grpcio-tools-{OLD_GRPCIO_TOOLS}"
    # Without -S it would find the development environment's. A copy for another Python does not load either.
    probe = [python, "-S", "-c", "import grpc_tools._protoc_compiler"]
    if subprocess.run(probe, env={"PYTHONPATH": str(folder)}, capture_output=True).returncode:
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--upgrade", "--no-deps"]
        subprocess.run([*pip, "--target", folder, f"grpcio-tools=={OLD_GRPCIO_TOOLS}"], check=True)
    return folder


def main() -> None:
    fresh = generate()
    present = {path.name: path.read_bytes() for path in PACKAGE.glob("*_pb2*.py*")}
    stale = sorted(name for name in fresh.keys() | present.keys() if fresh.get(name) != present.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"stale stubs: {', '.join(stale)}; run `make stubs`")
    for name in stale:
        if name in fresh:
            (PACKAGE / name).write_bytes(fresh[name])
        else:
            (PACKAGE / name).unlink()


if __name__ == "__main__":
    main()
