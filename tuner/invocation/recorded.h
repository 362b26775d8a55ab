// Launches that are on record, whose files may be gone or changed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/invocation/line.h"

namespace partune::tuner {

// What an edit found and left, for people: "2", "on" for a bare flag. Empty if it is not set.
std::string shown_value(const storage::Place& place, const Words& words);

// "--micro-batch-size", "-o Model.depth", "ds.json: zero_optimization.stage"
std::string shown_name(const storage::Place& place);

// Changes the texts in its words, files and variables. The key is empty where there is none.
using TextChange = std::function<void(const std::string& key, std::string& text)>;
void change_texts(storage::Launch& launch, const TextChange& change);

// A tool's arguments with the edits that the launch made in those of the tool's script. Where they
// lack something that an edit removes, these are the script's arguments, which tools take too.
Words with_edits_of(const storage::Launch& launch, const Words& tool_args);

// For a database that holds no edits: those that lead from the one launch's line and files to the
// other's. Each must hold all of its files.
std::vector<storage::Edit> edits_between(const storage::Launch& own, const storage::Launch& tuned);

}  // namespace partune::tuner
