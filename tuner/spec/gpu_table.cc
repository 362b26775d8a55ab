#include "tuner/spec/gpu_table.h"

#include <re2/re2.h>

#include <sstream>

#include "tuner/builtin_files.h"
#include "tuner/spec/document.h"
#include "tuner/spec/spelling.h"

namespace partune::tuner {
namespace {

constexpr double kMibPerGib = 1024;

// How many letters of the row's words `model` has, or 0 unless it has them all. A letter may follow
// a number, as in A10G, but not a digit: an A100 is no A10.
std::size_t match_length(const std::string& row_name, const std::string& model) {
  std::istringstream words(lower_case(row_name));
  std::size_t length = 0;
  for (std::string word; words >> word; length += word.size()) {
    const char* before = std::isdigit(word.front()) ? "(^|[^0-9])" : "(^|[^a-z])";
    const char* after = std::isdigit(word.back()) ? "($|[^0-9])" : "";
    if (!RE2::PartialMatch(model, before + word + after)) return 0;
  }
  return length;
}

void fill(double& figure, double value) {
  if (figure <= 0) figure = value;
}

}  // namespace

bool fill_from_gpu_table(search::Hardware& hardware) {
  const std::string model = lower_case(trimmed(hardware.gpu_model));
  if (model.empty()) return false;
  if (model == "cpu") return hardware.is_cpu = true;

  // A GH200's name gives the memory of its host.
  int gib = 0;
  if (RE2::PartialMatch(model, R"([ _-](\d{2,3}) ?g(?:i?b)?(?:$|[ _-]))", &gib) && gib < 400) {
    fill(hardware.memory_mib, gib * kMibPerGib);
  }

  const Node table =
      parse_document(std::string(builtin_file("gpus.json")), Syntax::kJson, "gpus.json").root;
  const Node* best = nullptr;
  std::size_t longest = 0;
  for (const Node& row : table.children) {
    const std::size_t length = match_length(row.find("name")->text, model);
    if (length <= longest) continue;
    best = &row;
    longest = length;
  }
  if (best == nullptr) return false;
  const auto figure = [&](const char* key) { return *parse_number(best->find(key)->text); };
  fill(hardware.memory_mib, figure("memory_gib") * kMibPerGib);
  fill(hardware.peak_tflops, figure("peak_tflops"));
  fill(hardware.intra_node_gb_per_s, figure("intra_node_bandwidth"));
  fill(hardware.inter_node_gb_per_s, figure("inter_node_bandwidth"));
  return true;
}

}  // namespace partune::tuner
