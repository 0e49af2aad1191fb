#!/usr/bin/env bash
# Usage: start_server.sh MODEL [FLAG...]
# Takes the arguments of `vllm serve`. Settings of your own go before "$@", whose flags then win.
exec tokenmill serve "$@"
