"""`from_dlpack` where it must copy. jaxlib 0.10 asks for that in a way that it cannot pass on to a plugin."""

from typing import Any

import jax
from jaxlib import _jax

from . import _library


def install() -> None:
    if jax.__version_info__[:2] >= (0, 12):
        return
    import_tensor = _jax.dlpack_managed_tensor_to_buffer

    def import_or_copy(tensor: Any, device: Any, stream: Any, copy: Any = None, *more: Any, **named: Any) -> Any:
        try:
            return import_tensor(tensor, device, stream, copy, *more, **named)
        except jax.errors.JaxRuntimeError as error:
            if device.platform != "cpu" or "HostBufferSemantics" not in str(error):
                raise
        _library.copy_views(True)
        try:
            return import_tensor(tensor, device, stream, False, *more, **named)
        finally:
            _library.copy_views(False)

    vars(_jax)["dlpack_managed_tensor_to_buffer"] = import_or_copy
