# Prints the tables that complete.bash reads.

function print_flag(c, i,    count, spellings, s) {
  count = split(names[c, i], spellings, ",")
  for (s = 1; s <= count; s++) {
    print "    " shell_quoted(trim(spellings[s] " " value_kind(c, i) " " choices(c, i))) " \\"
  }
}

END {
  print "# Bash completion for partune " version ", generated from its help.\n"
  for (c = 1; c <= commands; c++) {
    all = all " " command[c]
    if (takes_script[c]) with_script = with_script " " command[c]
  }
  print "_partune_commands() { echo" all "; }"
  print "_partune_commands_with_script() { echo" with_script "; }\n"
  print "# A line a flag: its name, the kind of value that it takes, and the choices."
  print "_partune_flags() {\n  case $1 in"
  for (c = 1; c <= commands; c++) {
    print "  " command[c] ") printf '%s\\n' \\"
    for (i = 1; i <= lines[c]; i++) {
      if (kind[c, i] == "flag" && names[c, i] !~ /--help$/) print_flag(c, i)
    }
    print "    '--help none' ;;"
  }
  print "  esac\n}"
}
