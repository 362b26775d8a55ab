#include "tuner/invocation/interpreter.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "launcher/process/spawn.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFrameworks[] = {"accelerate",    "deepspeed",
                                            "paddlefleet",   "paddleformers",
                                            "trl",           "flash_attn",
                                            "megatron_core", "paddlenlp",
                                            "paddlepaddle",  "paddlepaddle_gpu",
                                            "torch",         "torchtitan",
                                            "transformers",  "transformer_engine",
                                            "triton",        "flash_attn_3",
                                            "liger_kernel",  "torchao",
                                            "xformers"};

// The rest of the file's first line that starts so, without its spaces and punctuation.
std::string value_after(const fs::path& file, std::string_view start) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with(start)) continue;
    line.erase(0, start.size());
    std::erase_if(line, [](char letter) {
      return std::string_view(" \t=\"").find(letter) != std::string_view::npos;
    });
    return line;
  }
  return "";
}

// A virtual environment lies around the link, and any other installation around its target.
fs::path prefix_of(const fs::path& python) {
  std::error_code unreadable;
  const fs::path around = fs::absolute(python).parent_path().parent_path();
  const fs::path target = fs::weakly_canonical(python, unreadable);
  return fs::exists(around / "lib" / target.filename(), unreadable)
             ? around
             : target.parent_path().parent_path();
}

std::vector<fs::path> package_folders(const fs::path& python,
                                      const launcher::Environment& environment) {
  std::vector<fs::path> folders;
  for (const std::string& each :
       launcher::split(launcher::lookup(environment, "PYTHONPATH").value_or(""), ':'))
    folders.emplace_back(each);
  std::error_code unreadable;
  const fs::path name = fs::weakly_canonical(python, unreadable).filename();
  const fs::path prefix = prefix_of(python);
  folders.insert(folders.end(), {prefix / "lib" / name / "site-packages",
                                 prefix / "local/lib" / name / "dist-packages",
                                 prefix / "lib/python3/dist-packages"});
  return folders;
}

// "torch-2.4.1.dist-info"
void add_frameworks(const fs::path& packages, storage::Facts& facts) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(packages, unreadable)) {
    const fs::path extension = entry.path().extension();
    if (extension != ".dist-info" && extension != ".egg-info") continue;
    const std::vector<std::string> parts = launcher::split(entry.path().stem().string(), '-');
    if (parts.size() > 1 && std::ranges::count(kFrameworks, to_lower(parts[0])) > 0) {
      facts.emplace(to_lower(parts[0]), parts[1]);
    }
  }
}

}  // namespace

storage::Facts interpreter_versions(const std::string& program,
                                    const launcher::Environment& environment) {
  const auto found = launcher::find_program(program, launcher::lookup(environment, "PATH"));
  if (!found) return {};
  std::error_code unreadable;
  const fs::path real = fs::weakly_canonical(*found, unreadable);
  storage::Facts facts{{"interpreter", real}};
  const std::string python = real.filename();  // "python3.11"
  if (!python.starts_with("python")) return facts;

  std::string version =
      value_after(real.parent_path().parent_path() / "include" / python / "patchlevel.h",
                  "#define PY_VERSION ");
  if (version.empty()) version = value_after(prefix_of(*found) / "pyvenv.cfg", "version ");
  facts["python"] = version.empty() ? python.substr(std::strlen("python")) : version;
  for (const fs::path& packages : package_folders(*found, environment))
    add_frameworks(packages, facts);
  return facts;
}

bool is_installed_package(const std::string& python, const launcher::Environment& environment,
                          const std::string& name) {
  const auto found = launcher::find_program(python, launcher::lookup(environment, "PATH"));
  std::error_code unreadable;
  return found &&
         std::ranges::any_of(package_folders(*found, environment), [&](const fs::path& packages) {
           return fs::is_directory(packages / name, unreadable);
         });
}

}  // namespace partune::tuner
