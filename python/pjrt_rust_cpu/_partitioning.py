"""`jax.experimental.custom_partitioning`, whose callback gives the program of one partition during compilation."""

import ctypes
import json
import math
import traceback
from typing import Any

from jaxlib import xla_client

from . import _library


def install() -> None:
    _library.set_partitioner(_answer)


def hlo_sharding(tiles: list[int], partitions: list[int]) -> Any:
    """The sharding with so many tiles along each axis, which the partitions hold in this order."""
    if not partitions:
        return xla_client.HloSharding.replicate()
    copies = len(partitions) // math.prod(tiles)
    message = xla_client.OpSharding()
    message.type = xla_client.OpSharding.Type.OTHER
    message.tile_assignment_dimensions = [*tiles, copies] if copies > 1 else tiles
    message.tile_assignment_devices = partitions
    message.replicate_on_last_tile_dim = copies > 1
    return xla_client.HloSharding.from_proto(message)


def _answer(question: int) -> int:
    try:
        reply = _partition(**json.loads(ctypes.c_char_p.from_address(question).value or b""))
    except Exception:
        reply = {"error": traceback.format_exc()}
    _library.reply(question, json.dumps(reply).encode())
    return 0


def _partition(key: str, operands: list[dict[str, Any]], results: list[dict[str, Any]]) -> dict[str, Any]:
    from jax._src import custom_partitioning
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    def shapes(arrays: list[dict[str, Any]]) -> list[Any]:
        return [xla_client.Shape(f"{array['type']}{array['dims']}") for array in arrays]

    def shardings(arrays: list[dict[str, Any]]) -> list[Any]:
        return [hlo_sharding(**array["sharding"]) for array in arrays]

    whole = xla_client.Shape.tuple_shape(shapes(results))
    wanted = xla_client.HloSharding.tuple_sharding(whole, shardings(results))
    bytecode, taken, given = custom_partitioning._custom_partitioning_partition(
        shapes(operands), shardings(operands), whole, wanted, key.encode()
    )
    with mlir.make_ir_context():
        program = ir.Module.parse(bytecode).operation.get_asm(enable_debug_info=False)
    return {"program": program, "operands": [*map(_tiling, taken)], "results": [*map(_tiling, given.tuple_elements())]}


def _tiling(sharding: Any) -> dict[str, list[int]]:
    if sharding.is_replicated():
        return {"tiles": [], "partitions": []}
    tiles = list(sharding.tile_assignment_dimensions())
    return {
        "tiles": tiles[: len(tiles) - sharding.replicate_on_last_tile_dim()],
        "partitions": list(sharding.tile_assignment_devices()),
    }
