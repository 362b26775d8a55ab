#include "tuner/batch/index.h"

#include <algorithm>

#include "tuner/text/field.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

fs::path index_path(const fs::path& folder) { return folder / ".batch_index"; }

}  // namespace

BatchIndex::Entry* BatchIndex::find(const std::string& name) {
  const auto found = std::ranges::find(sweeps, name, &Entry::name);
  return found == sweeps.end() ? nullptr : &*found;
}

BatchIndex read_index(const fs::path& folder) {
  const fs::path path = index_path(folder);
  if (!fs::exists(path)) return {};
  const Document document = parse_document(read_file(path), Syntax::kJson, path);
  FieldReader reader(document.root, path);
  BatchIndex index{.current = reader.root()["current"].text(),
                   .is_in_slurm = reader.root()["has_submitted"].boolean()};
  if (const Field place = reader.root()["kubernetes"])
    index.kubernetes = {place["context"].text(), place["namespace"].text(),
                        place["storage"].text()};
  for (const Field& sweep : reader.root()["sweeps"].members()) {
    index.sweeps.push_back({sweep.key(), sweep["definition"].text(),
                            sweep["is_tune"].maybe_boolean().value_or(false),
                            sweep["earlier_run"].integer(0), sweep["is_started"].boolean(),
                            sweep["is_cancelled"].boolean()});
  }
  return index;
}

void write_index(const fs::path& folder, const BatchIndex& index) {
  Node root = Node::object();
  root.set("current", Node::from_value(index.current));
  root.set("has_submitted", Node::from_value(index.is_in_slurm));
  if (index.kubernetes) {
    Node& place = root.set("kubernetes", Node::object());
    place.set("context", Node::from_value(index.kubernetes->context));
    place.set("namespace", Node::from_value(index.kubernetes->name_space));
    place.set("storage", Node::from_value(index.kubernetes->storage));
  }
  Node& sweeps = root.set("sweeps", Node::object());
  for (const BatchIndex::Entry& entry : index.sweeps) {
    Node& sweep = sweeps.set(entry.name, Node::object());
    sweep.set("definition", Node::from_value(entry.definition));
    sweep.set("is_tune", Node::from_value(entry.is_tune));
    sweep.set("earlier_run", Node::from_value(entry.earlier_run));
    sweep.set("is_started", Node::from_value(entry.is_started));
    sweep.set("is_cancelled", Node::from_value(entry.is_cancelled));
  }
  write_file_atomically(index_path(folder), write_document(root, Syntax::kJson));
}

}  // namespace partune::tuner
