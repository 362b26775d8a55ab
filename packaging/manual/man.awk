# Prints partune.1.

function roff(s) {
  s = replace_all(s, "\\", "\\e")
  s = replace_all(s, "-", "\\-")
  s = replace_all(s, "'", "\\(aq")
  s = replace_all(s, "`", "\\(ga")
  return "\\&" s
}

function print_line(c, i,    flags) {
  if (kind[c, i] == "prose") print ".PP\n" roff(text[c, i])
  if (kind[c, i] == "heading") print ".SS " roff(text[c, i])
  if (kind[c, i] == "example") print ".EX\n" roff(text[c, i]) "\n.EE"
  if (kind[c, i] == "usage") {
    print (kind[c, i - 1] == "usage" ? ".br" : ".PP") "\n\\fB" roff(text[c, i]) "\\fR"
  }
  if (kind[c, i] == "flag" || kind[c, i] == "argument") {
    flags = roff(replace_all(names[c, i], ",", ", "))
    print ".TP\n\\fB" flags "\\fR" (value[c, i] == "" ? "" : " \\fI" roff(value[c, i]) "\\fR")
    print roff(text[c, i])
  }
}

END {
  print ".TH PARTUNE 1 \"\" \"partune " version "\" \"User Commands\"\n.nh\n.ad l"
  sub(/^partune /, "", purpose)
  sub(/\.$/, "", purpose)
  print ".SH NAME\npartune \\- " purpose
  print ".SH SYNOPSIS\n\\fBpartune\\fR \\fICOMMAND\\fR [\\fIARGS\\fR]"
  print ".br\n\\fBpartune \\-\\-help\\fR | \\fB\\-\\-version\\fR"
  print ".SH COMMANDS"
  for (c = 1; c <= commands; c++) print ".TP 12\n.B " command[c] "\n" roff(summary[c])
  for (c = 1; c <= commands; c++) {
    print ".SH PARTUNE " toupper(command[c])
    for (i = 1; i <= lines[c]; i++) print_line(c, i)
  }
  print ".SH EXIT STATUS"
  print ".TP\n.B 1\nNo trial succeeded, or the work failed."
  print ".TP\n.B 2\nBad usage or input, found before anything ran."
  print ".PP\nA launch passes on the exit code of the first worker to fail (128 + N for signal N)."
  print ".SH FILES\nUnder the folder that holds \\fIbin/partune\\fR:"
  print ".TP\n.I share/doc/partune/\nThe manual, the licence and the notices."
  print ".TP\n.I share/partune/examples/\nA small training job with its tuner file."
  print ".TP\n.I share/partune/presets/\nCopies of the built-in presets, to start your own from."
}
