"""Generates the typed Python stubs from the proto; with --check, fails where they are stale."""

import os
import sys
import sysconfig
import tempfile
from importlib import resources
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "clients/python/tunery/v1"


def generate() -> dict[str, bytes]:
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    sources = sorted((ROOT / "proto/tunery/v1").glob("*.proto"))
    services = [source for source in sources if "\nservice " in source.read_text()]
    includes = [f"-I{ROOT / 'proto'}", f"-I{resources.files('grpc_tools') / '_proto'}"]
    with tempfile.TemporaryDirectory() as out:
        for plugins, files in (("python", "mypy"), sources), (("grpc_python", "mypy_grpc"), services):
            outputs = [f"--{plugin}_out={out}" for plugin in plugins]
            if protoc.main(["protoc", *includes, *outputs, *map(str, files)]):
                sys.exit("protoc failed")
        return {path.name: path.read_bytes() for path in Path(out, "tunery/v1").iterdir()}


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
