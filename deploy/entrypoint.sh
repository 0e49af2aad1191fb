#!/bin/sh
# The image's entry point. vLLM's images differ in what follows the image's name, so it takes all
# of these: flags, a tokenmill command, another program, or a model and its flags.
case ${1:--} in
  -*) exec tokenmill "$@" ;;
esac
if tokenmill "$1" --help >/dev/null 2>&1; then
  exec tokenmill "$@"
elif program=$(command -v "$1") && [ ! -d "$program" ] && [ "${1%.gguf}" = "$1" ]; then
  exec "$@"
else
  exec tokenmill serve "$@"
fi
