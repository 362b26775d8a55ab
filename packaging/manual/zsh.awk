# Prints _partune, the completion for zsh.

function escaped(s) {
  s = replace_all(s, "\\", "\\\\")
  s = replace_all(s, "[", "\\[")
  s = replace_all(s, "]", "\\]")
  return replace_all(s, ":", "\\:")
}

function action(c, i) {
  if (value_kind(c, i) == "choice") return "(" choices(c, i) ")"
  if (value_kind(c, i) == "folder") return "_files -/"
  return value_kind(c, i) == "file" ? "_files" : " "
}

function print_flag(c, i,    count, spellings, s, spec) {
  count = split(names[c, i], spellings, ",")
  for (s = 1; s <= count; s++) {
    spec = (repeats[c, i] ? "*" : "") spellings[s]
    if (value[c, i] != "" && spellings[s] ~ /^--/) spec = spec "="
    spec = spec "[" escaped(text[c, i]) "]"
    if (value[c, i] != "") spec = spec ":" escaped(value[c, i]) ":" action(c, i)
    print "    " shell_quoted(spec) " \\"
  }
}

END {
  print "#compdef partune\n# Generated from the help of partune " version ".\n"
  print "if ((CURRENT == 2)); then\n  local -a subcommands=("
  for (c = 1; c <= commands; c++) print "    " shell_quoted(command[c] ":" summary[c])
  print "  )\n  _describe command subcommands\n  return\nfi\n"
  print "shift words\n((CURRENT--))\ncase $words[1] in"
  for (c = 1; c <= commands; c++) {
    print "  " command[c] ") _arguments " (takes_script[c] ? "-A '-*' " : "") "\\"
    for (i = 1; i <= lines[c]; i++) if (kind[c, i] == "flag") print_flag(c, i)
    print "    '*:file:_files' ;;"
  }
  print "esac"
}
