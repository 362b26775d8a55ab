#include "tuner/record/value_kinds.h"

#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

constexpr std::size_t kLongestOrdinaryText = 5;

// Families whose numbers, switches and paths are settings. Their other texts may be anything, as
// in TRITON_API_KEY.
constexpr const char* kSpeedFamilies =
    "(ASCEND|BKCL|CUBLAS|CUDA|CUDNN|DS|FI|FLAGS|GLOO|HCCL|HIP|HSA|MALLOC|MKL|NCCL|NPU|NVTE|OMP|"
    "OPENBLAS|PYTORCH|RCCL|ROCR|TRITON|UCX|XLA|XPU)_.*|NVIDIA_TF32.*|TORCH.*";

// The endings of those in the families that take a text.
constexpr const char* kSpeedTexts =
    ".*_(ALGO|PROTO|DEBUG|DEBUG_SUBSYS|IFNAME|FAMILY|HCA|NET|PLUGIN|LEVEL|POLICY|VISIBLE_DEVICES|"
    "NET_DEVICES|DEVICE_ORDER|MODULE_LOADING|ALLOC_CONF|MALLOC_CONF|WORKSPACE_CONFIG|ARCH_LIST|"
    "ARCH|PROVIDER|TLS|TRANSPORT|BIND|PLACES|SCHEDULE|THREADING_LAYER|INSTRUCTIONS|ALLOCATOR|"
    "BACKEND|BACKENDS|MODE|LOGS|FLAGS|strategy)";

constexpr const char* kSessionNames =
    "_|HOME|PWD|OLDPWD|USER|USERNAME|LOGNAME|MAIL|SHELL|SHLVL|PS[1-4]|PROMPT_COMMAND|HOST|HOSTNAME|"
    "HOSTTYPE|OSTYPE|MACHTYPE|TZ|LANG|LANGUAGE|LC_[A-Z]+|TERM|TERM_[A-Z_]+|COLORTERM|COLUMNS|LINES|"
    "LS_COLORS|LESS[A-Z]*|PAGER|EDITOR|VISUAL|HIST[A-Z]+|DISPLAY|WINDOWID|STY|TMUX|TMUX_PANE|"
    "TMPDIR|MOTD_SHOWN|DEBIAN_FRONTEND|INVOCATION_ID|JOURNAL_STREAM|XDG_[A-Z_]+|"
    "DBUS_SESSION_BUS_ADDRESS|SSH_(CLIENT|CONNECTION|TTY|AUTH_SOCK|AGENT_PID)|"
    "VSCODE_(IPC_HOOK_CLI|GIT_IPC_HANDLE)|"
    // Environments and modules
    "VIRTUAL_ENV.*|CONDA_(DEFAULT_ENV|PREFIX.*|PROMPT_MODIFIER|SHLVL|EXE|PYTHON_EXE)|_CE_.*|"
    "PYENV_.*|LOADEDMODULES|_LMFILES_|_ModuleTable.*|_*LMOD_.*|_*MODULES?_.*|"
    // Schedulers and launchers
    "(SLURMD?|SRUN|SBATCH|PBS|LSB|LSF|SGE|PMIX?|OMPI|PADDLE|TORCHELASTIC|PET|KUBERNETES|POD)_.*|"
    ".*_SERVICE_(HOST|PORT.*)|.*_PORT_\\d+_(TCP|UDP).*|ENVIRONMENT|JOB_COMPLETION_INDEX|"
    "MASTER_(ADDR|PORT)|(NODE_|LOCAL_|GROUP_)?RANK|(LOCAL_)?WORLD_SIZE|PARTUNE_.*|"
    // Switches of Python and of trackers
    "PYTHON(WARNINGS|IOENCODING)|WANDB_MODE|TRANSFORMERS_VERBOSITY";

bool exists_on_disk(const std::string& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent);
}

// One that does not exist yet must not look random, since base64 has slashes too.
bool is_a_path(const std::string& value) {
  static const RE2 shape(R"([\w.~+-]*(/[\w.+=-]*)+)");
  return exists_on_disk(value) || (RE2::FullMatch(value, shape) && reads_as_words(value));
}

bool has_credentials_name(const std::string& name) {
  static const RE2 credential(
      "(?i)((^|[-_.])(pass|pwd|pw|pin|pat|jwt|secret|credentials?|token)|pass(word|wd|phrase)|"
      "(api|access|secret|private|license|wandb)[-_]?key)$");
  static const RE2 of_a_tokenizer(
      "(?i)(^|[-_.])(bos|eos|pad|unk|sep|cls|mask|eod|eot|start|end|stop|special|image|per|max|"
      "first|last|next|new)[-_]token$");
  return RE2::PartialMatch(name, credential) && !RE2::PartialMatch(name, of_a_tokenizer);
}

}  // namespace

bool matters_to_speed(const std::string& name, const std::string& value) {
  static const RE2 families(kSpeedFamilies);
  static const RE2 texts(kSpeedTexts);
  if (!RE2::FullMatch(name, families) || is_named_credential(name, value)) return false;
  return is_ordinary(value) || is_numeric(value) ||
         (RE2::FullMatch(name, texts) && value.find("://") == std::string::npos);
}

bool describes_session(const std::string& name) {
  static const RE2 names(kSessionNames);
  return RE2::FullMatch(name, names) && (name == "PWD" || !has_credentials_name(name));
}

bool is_ordinary(const std::string& value) {
  static const RE2 long_digits(R"((^|[^.\d])\d{6})");
  if (value.size() <= kLongestOrdinaryText || to_bool(value)) return true;
  if (is_numeric(value)) return !RE2::PartialMatch(value, long_digits) || value.ends_with("000");
  if (value.find("://") != std::string::npos) return false;
  const std::vector<std::string> paths = launcher::split(value, ':');
  return std::ranges::all_of(paths, is_a_path);
}

bool is_numeric(const std::string& value) {
  static const RE2 numbers(R"([-+.]{0,2}\d{1,15}(([-+.,:;_ ]+|[eE][-+]?)\d{1,15})*\.?)");
  return RE2::FullMatch(value, numbers);
}

bool reads_as_words(const std::string& value) {
  static const RE2 run_of_letters("([A-Za-z0-9]+)");
  static const RE2 word(
      R"(([A-Za-z][a-z]+){0,3}[A-Za-z]{0,3}\d*([A-Za-z]{1,2}\d*[a-zB]?)?|\d+[a-z]+)");
  static const RE2 organisation("^[A-Z]+/");  // as in THUDM/glm-4-9b
  static const RE2 too_many_capitals("[A-Z]{4}");
  constexpr std::size_t kLongestWord = 20;
  re2::StringPiece rest(value);
  RE2::Consume(&rest, organisation);
  for (std::string piece; RE2::FindAndConsume(&rest, run_of_letters, &piece);) {
    if (piece.size() > kLongestWord || !RE2::FullMatch(piece, word) ||
        RE2::PartialMatch(piece, too_many_capitals))
      return false;
  }
  return value.find('@') == std::string::npos;
}

bool is_named_credential(const std::string& name, const std::string& value) {
  static const RE2 no_value(R"((?i)none|null|auto|\?*|\d{1,3}|[-$<\[{%].*)");
  return name != "PWD" && has_credentials_name(name) && !to_bool(value) &&
         !RE2::FullMatch(value, no_value) &&
         !(value.find('/') != std::string::npos && exists_on_disk(value));
}

}  // namespace partune::tuner
