"""Passes the check that vLLM's Ascend plug-in is installed. tokenmill needs no plug-in."""

from tokenmill_vllm import VLLM_VERSION

version = __version__ = VLLM_VERSION
