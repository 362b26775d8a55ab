#!/usr/bin/env bash

_partune_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2"); }

# The kind of value that a command's flag takes, then its choices. Hyphens stand for underscores.
_partune_value() {
  local name value
  while read -r name value; do
    if [[ ${name//-/_} == "${2//-/_}" ]]; then echo "$value"; fi
  done < <(_partune_flags "$1")
}

# Where this offers nothing, bash offers file names.
_partune() {
  local command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]} value=none at
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _partune_offer "$(_partune_commands) --help --version" "$word"
    return
  fi

  # Bash makes words of "=" and ":", as in --master=HOST:PORT.
  for ((at = 2; at < COMP_CWORD; at++)); do
    if [[ ${COMP_WORDS[at]} == [=:] ]]; then
      if [[ $value == none ]]; then value=other; fi
    elif [[ $value != none ]]; then
      value=none
    elif [[ ${COMP_WORDS[at]} == -* ]]; then
      value=$(_partune_value "$command" "${COMP_WORDS[at]}")
      value=${value:-none}
    elif [[ " $(_partune_commands_with_script) " == *" $command "* ]]; then
      return
    fi
  done

  if [[ $word == = ]]; then word=; fi
  case $value in
    choice*) _partune_offer "${value#choice}" "$word" ;;
    folder) compopt +o default -o dirnames 2>/dev/null ;;
    other) compopt +o default 2>/dev/null ;;
    none)
      if [[ $word == -* ]]; then
        _partune_offer "$(_partune_flags "$command" | cut -d' ' -f1)" "$word"
      fi
      ;;
  esac
}

complete -o default -F _partune partune
