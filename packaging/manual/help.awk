# Reads `partune --help`, then each command's help after a line "@command NAME". The other scripts
# here print the result:
#   version, purpose
#   command[c], summary[c]                for c in 1..commands
#   kind[c, i], text[c, i]                for i in 1..lines[c]; a kind is "prose", "usage",
#                                         "heading", "example", "argument" or "flag"
#   names[c, i], value[c, i]              of an argument or flag: "-o,--output" and "TEXT"
#   repeats[c, i]                         whether it may be given again
#   takes_script[c]                       whether the words after the first argument are not ours

function trim(s) {
  gsub(/^ +| +$/, "", s)
  return s
}

function add(line_kind, line_text) {
  at = current SUBSEP (++lines[current])
  kind[at] = line_kind
  text[at] = trim(line_text)
}

function add_term(line,    term, words) {
  match(line, /^  [^ ]+( (TEXT:[^ ]*|[A-Z.][^ a-z]*))*( |$)/)
  term = substr(line, 1, RLENGTH)
  add(line ~ /^  -/ ? "flag" : "argument", substr(line, RLENGTH + 1))
  split(term, words, " ")
  names[at] = words[1]
  value[at] = kind[at] == "flag" ? words[2] : ""
  sub(/^TEXT:/, "", value[at])
  repeats[at] = term ~ / \.\.\./ || line ~ /repeatable/
}

# The values that a flag's help lists, apart by spaces.
function choices(c, i,    list) {
  if (value[c, i] == "BOOL") return "true false"
  if (value[c, i] ~ /^[{]/) {
    list = value[c, i]
  } else if (value[c, i] != "" && match(text[c, i], /^[a-z_-]+, ([a-z_-]+, )+([a-z_-]+ or [a-z_-]+)?/)) {
    list = substr(text[c, i], 1, RLENGTH)
  }
  gsub(/[{},]| or /, " ", list)
  gsub(/ +/, " ", list)
  return trim(list)
}

# "none" for a switch; otherwise "choice", "folder", "file" or "other".
function value_kind(c, i) {
  if (value[c, i] == "") return "none"
  if (choices(c, i) != "") return "choice"
  if (value[c, i] == "DIR") return "folder"
  return value[c, i] ~ /^(TEXT|FILE|DB|PROGRAM)$/ ? "file" : "other"
}

function replace_all(s, old, new,    result, found) {
  while ((found = index(s, old)) > 0) {
    result = result substr(s, 1, found - 1) new
    s = substr(s, found + length(old))
  }
  return result s
}

function shell_quoted(s) { return "'" replace_all(s, "'", "'\\''") "'" }

$1 == "@version" { version = $3; next }
$1 == "@command" { current++; section = ""; next }
NF == 0 { next }

!current {
  if (purpose == "") purpose = $0
  if (/^  [a-z_]+  /) {
    command[++commands] = $1
    summary[commands] = trim(substr($0, length($1) + 3))
  }
  next
}

/^(Usage:|      ) partune / {
  add("usage", substr($0, 8))
  if (/\[ARGS\]/) takes_script[current] = 1
  next
}
/^[^ ].*:$/ { section = substr($0, 1, length($0) - 1); add("heading", section); next }
section == "Examples" && /^ / { add("example", ""); text[at] = substr($0, 3); next }
section != "" && /^  [^ ]/ { add_term($0); next }
section != "" && /^   / { text[at] = trim(text[at] " " trim($0)); next }
{ add("prose", $0) }
