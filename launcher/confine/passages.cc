#include "launcher/confine/passages.h"

#include <fnmatch.h>

#include <algorithm>

#include "launcher/confine/fixed_text.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

namespace fs = std::filesystem;

// Each starts at the folder that a variable names. $CACHE, $HUGGINGFACE and $TEMP stand for the
// variables and defaults in with_usual_folders. Folders that also hold logins are named by their
// parts.
constexpr std::string_view kCaches = R"(
  $HUGGINGFACE/hub $HUGGINGFACE/datasets $HUGGINGFACE/modules $HUGGINGFACE/assets $HUGGINGFACE/xet
  $HUGGINGFACE/metrics $HUGGINGFACE/evaluate $HUGGINGFACE/transformers $HF_HUB_CACHE
  $HUGGINGFACE_HUB_CACHE $HF_DATASETS_CACHE $HF_MODULES_CACHE $HF_ASSETS_CACHE $HF_XET_CACHE
  $TRANSFORMERS_CACHE $SENTENCE_TRANSFORMERS_HOME $CACHE/modelscope $MODELSCOPE_CACHE
  $CACHE/torch $TORCH_HOME/hub $CACHE/clip $CACHE/whisper $CACHE/cached_path
  $TIKTOKEN_CACHE_DIR $TEMP/data-gym-cache $HOME/nltk_data $NLTK_DATA
  $HOME/.keras/datasets $HOME/.keras/models $HOME/tensorflow_datasets $TFDS_DATA_DIR
  $HOME/.cache/paddle $HOME/.paddlenlp $HOME/.paddleformers $HOME/.paddleocr $HOME/.paddleclas
  $HOME/.paddlex/official_models $PPNLP_HOME/models $PPNLP_HOME/datasets
  $CACHE/torch_extensions $TORCH_EXTENSIONS_DIR $HOME/.cache/paddle_extensions $PADDLE_EXTENSION_DIR
  $TEMP/torchinductor_* $TORCHINDUCTOR_CACHE_DIR $HOME/.triton $TRITON_HOME/.triton
  $TRITON_CACHE_DIR $PYTORCH_KERNEL_CACHE_PATH $HOME/.nv $CUDA_CACHE_PATH $HOME/.cupy
  $CUPY_CACHE_DIR $NUMBA_CACHE_DIR $JAX_COMPILATION_CACHE_DIR $CACHE/flashinfer $CACHE/vllm
  $HOME/.deep_gemm $HOME/.tilelang $HOME/.cache/miopen $HOME/.config/miopen $MIOPEN_CUSTOM_CACHE_DIR
  $MIOPEN_USER_DB_PATH $CACHE/comgr $ASCEND_CACHE_PATH $CACHE/ccache $HOME/.ccache $CCACHE_DIR
  $CACHE/pip $PIP_CACHE_DIR $CACHE/uv $UV_CACHE_DIR $CACHE/matplotlib $PYTHONPYCACHEPREFIX
)";

Environment with_usual_folders(Environment variables) {
  std::erase_if(variables, [](const auto& each) { return each.second.empty(); });
  const std::string home = lookup(variables, "HOME").value_or("/nonexistent");
  const std::string cache = lookup(variables, "XDG_CACHE_HOME").value_or(home + "/.cache");
  variables["CACHE"] = cache;
  variables["HUGGINGFACE"] = lookup(variables, "HF_HOME").value_or(cache + "/huggingface");
  variables["TEMP"] = lookup(variables, "TMPDIR").value_or("/tmp");
  return variables;
}

// Python's compiled form of installed packages, which some installers leave to the first import.
bool is_compiled_package(std::string_view path) {
  const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  return (has("/__pycache__/") || path.ends_with("/__pycache__")) &&
         (has("/site-packages/") || has("/dist-packages/") || has("/lib/python"));
}

// Its first so many names.
std::string leading_names(std::string_view path, std::ptrdiff_t count) {
  while (std::ranges::count(path, '/') > count) path = folder_of(path);
  return std::string(path);
}

Reach reach_of(const Passage& passage, std::string_view path) {
  if (!passage.is_pattern) {
    if (lies_in(path, passage.path)) return passage.reach;
    return lies_in(passage.path, path) ? Reach::kOnTheWay : Reach::kNothing;
  }
  const auto depth = std::ranges::count(path, '/');
  const auto own_depth = std::ranges::count(passage.path, '/');
  if (fnmatch(leading_names(passage.path, depth).c_str(), leading_names(path, own_depth).c_str(),
              FNM_PATHNAME) != 0)
    return Reach::kNothing;
  if (depth > own_depth && passage.reach == Reach::kContents) return Reach::kNothing;  // of files
  return depth < own_depth ? Reach::kOnTheWay : passage.reach;
}

}  // namespace

void Passages::add_shared_memory() {
  for (const char* folder : {"/dev/shm", "/dev/hugepages", "/dev/mqueue"})
    add({folder, Reach::kSharedMemory});
}

void Passages::add(Passage passage) {
  std::error_code unreadable;
  const fs::path real = fs::weakly_canonical(passage.path, unreadable);
  if (!unreadable) passage.path = real;
  while (passage.path.ends_with('/')) passage.path.pop_back();
  passages_.push_back(std::move(passage));
}

void Passages::add_caches(const Environment& environment, const fs::path& working_folder) {
  const Environment variables = with_usual_folders(environment);
  const std::string home = lookup(variables, "HOME").value_or("");
  static const std::vector<std::string> caches = split(join(split(kCaches, '\n'), " "), ' ');
  for (const std::string& cache : caches) {
    const std::string name = cache.substr(1, cache.find('/') - 1);
    std::optional<std::string> start = lookup(variables, name);
    if (!start) continue;
    if (start->starts_with("~/")) start->replace(0, 1, home);
    const std::string path = working_folder / (*start + cache.substr(name.size() + 1));
    if (!caches_seen_.insert(path).second) continue;
    add({path, Reach::kNewFiles, cache.ends_with('*')});
    // A variable that names the user's own folder does not make a cache of it.
    const std::string& real = passages_.back().path;
    if (lies_in(working_folder.native(), real) || lies_in(home, real)) passages_.pop_back();
  }
}

Reach Passages::reach_at(std::string_view path) const {
  Reach reach = is_compiled_package(path) ? Reach::kNewFiles : Reach::kNothing;
  for (const Passage& passage : passages_) reach = std::max(reach, reach_of(passage, path));
  return reach;
}

}  // namespace partune::launcher
