# shellcheck shell=bash
# Completion for tokenmill in bash. The program itself lists the candidates.

_tokenmill() {
  local line=${COMP_LINE:0:COMP_POINT} words candidate takes_files=
  # Not COMP_WORDS, which is also split at = and :.
  read -ra words <<<"${line//\\$'\n'/ }"
  [[ $line == *[[:space:]] ]] && words+=("")
  # Bash replaces only $2, the part of the last word after such a sign.
  local kept=${words[-1]%"$2"}
  COMPREPLY=()
  while IFS=$'\t' read -r candidate _; do
    if [[ $candidate == :files ]]; then
      takes_files=1
    else
      COMPREPLY+=("${candidate#"$kept"}")
    fi
  done < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
  if [[ $takes_files ]]; then
    compopt -o default
    ((${#COMPREPLY[@]} == 0)) || compopt -o plusdirs
  fi
  return 0
}

complete -F _tokenmill tokenmill
