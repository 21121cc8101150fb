"""Write the readers' binary fixtures again from their text, with jaxlib's own serializers."""

from pathlib import Path

from jaxlib import _hlo
from jaxlib.mlir.dialects import stablehlo

CRATES = Path(__file__).parents[2] / "crates"


def main() -> None:
    source = CRATES / "stablehlo/tests/readers/fixtures/operations.mlir"
    for version in ("0.9.0", "1.24.0"):
        bytecode = stablehlo.serialize_portable_artifact_str(source.read_text(), version)
        source.with_name(f"operations-{version}.mlirbc").write_bytes(bytecode)
    source = CRATES / "hlo/tests/readers/fixtures/operations.hlo"
    module = _hlo.hlo_module_from_text(source.read_text())
    source.with_suffix(".pb").write_bytes(module.as_serialized_hlo_module_proto())


if __name__ == "__main__":
    main()
