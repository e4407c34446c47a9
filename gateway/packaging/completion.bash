# shellcheck shell=bash
# The executable knows its own commands. Where it offers nothing, file names are completed.
_holdpoint() {
  mapfile -t COMPREPLY < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _holdpoint holdpoint
