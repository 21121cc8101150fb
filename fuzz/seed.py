"""Fill `fuzz/corpus` with programs to start from: each `.mlir` file under the given folders, in every format."""

import argparse
import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from jaxlib import _jax
from jaxlib.mlir.dialects import stablehlo

CORPUS = Path(__file__).parent / "corpus"
# A longer program slows the fuzzer and reaches little more.
MOST_BYTES = 6000
BYTECODE_VERSIONS = ("0.9.0", "1.8.0", "1.24.0")


def executable(format_number: int, source: bytes) -> bytes:
    """A serialized executable of format version 1 for one device, without its checksum."""
    length = bytes([len(source) & 0x7F | 0x80, len(source) >> 7])
    return b"pjrt-rust-cpu\0\1\0\0\0" + bytes([0x08, format_number, 0x12]) + length + source + b"\x18\1\x20\1"


def forms(text: str) -> Iterator[tuple[str, bytes]]:
    """The targets and their inputs. Those that jaxlib cannot write for this program are left out."""
    yield "stablehlo_text", text.encode()
    with contextlib.suppress(ValueError, RuntimeError):
        bytecode = stablehlo.serialize_portable_artifact_str(text, BYTECODE_VERSIONS[len(text) % 3])
        yield "stablehlo_bytecode", bytecode
        if len(bytecode) <= MOST_BYTES:
            yield "executable", executable(0, bytecode) if len(text) % 2 else executable(1, text.encode())
    with contextlib.suppress(ValueError, RuntimeError):
        computation = _jax.mlir.mlir_module_to_xla_computation(text, use_tuple_args=False, return_tuple=False)
        yield "hlo_text", computation.as_hlo_text(print_large_constants=True).encode()
        proto = computation.as_serialized_hlo_module_proto()
        yield "hlo_proto", proto
        if len(proto) <= MOST_BYTES and len(text) % 3 == 0:
            yield "executable", executable(2, proto)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    for path in (path for folder in parser.parse_args().folders for path in sorted(folder.rglob("*.mlir"))):
        for text in path.read_text().split("// -----"):
            for target, seed in forms(text) if len(text) <= MOST_BYTES else ():
                if len(seed) <= MOST_BYTES:
                    (CORPUS / target).mkdir(parents=True, exist_ok=True)
                    (CORPUS / target / hashlib.sha256(seed).hexdigest()[:16]).write_bytes(seed)


if __name__ == "__main__":
    main()
