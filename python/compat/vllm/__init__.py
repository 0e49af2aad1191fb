"""vLLM's names for tokenmill's Python API."""

import tokenmill_vllm

# Only a path that was set by hand leads here past a real vLLM.
if (_real := tokenmill_vllm.find_real_vllm()) is not None:
    raise ImportError(
        f"tokenmill-vllm will not shadow the vLLM {_real.version} in {_real.locate_file('')}. "
        "Uninstall that, or import tokenmill, which has the same names."
    )
tokenmill_vllm.offer_names()

from tokenmill import *  # noqa: E402, F403
from vllm import _modules  # noqa: E402

__version__ = tokenmill_vllm.VLLM_VERSION
__version_tuple__ = tuple(map(int, tokenmill_vllm.VLLM_VERSION.split(".")))
_modules.register()
