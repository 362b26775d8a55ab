#include "launcher/confine/daemons.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "launcher/starters.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

struct Client {
  std::string_view names;
  std::string_view questions;  // subcommands that change nothing
  bool runs_command = false;   // then its last words may be a question
};

constexpr Client kClients[] = {
    {"ssh,srun,pdsh,clush,jsrun,blaunch,pbsdsh", "", true},
    {"sbatch,salloc,scancel,sbcast,qsub,qdel,qalter,bsub,bkill,sftp,at,batch,sendmail,mail,mailx"},
    {"shutdown,reboot,poweroff,service,systemd-run,nvidia-cuda-mps-control"},
    {"scontrol", "show,ping,listpids"},
    {"systemctl", "status,show,is-active,is-enabled,list-units"},
    {"crontab", "-l"},
    {"tmux", "ls,list-sessions,has-session,has,display-message"},
    {"screen", "-ls,-list"},
    {"docker,podman,nerdctl,docker-compose", "ps,images,inspect,version,info,logs"},
    {"kubectl,helm", "get,describe,version,logs,list,top"},
    {"ray", "status,list,health-check"},
    {"sky", "status,queue"},
};

// They copy in either direction, and only the way out does harm.
constexpr std::string_view kCopiers =
    "scp,rsync,aws,gsutil,gcloud,rclone,azcopy,s5cmd,s3cmd,ossutil";

// They do other things too, but these subcommands publish.
constexpr std::string_view kUploads =
    "git push,wandb sync,wandb artifact,hf upload,hf upload-large-folder,huggingface-cli upload,"
    "huggingface-cli upload-large-folder,modelscope upload,swanlab sync,dvc push";

bool is_among(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list), word) > 0;
}

// Scripts commonly ask other nodes for their address or their cards.
bool ends_in_question(std::span<const std::string> arguments) {
  const std::string line = join(arguments, " ");
  if (line.find_first_of(";&|<>`$\n") != std::string::npos) return false;
  std::vector<std::string> words = split(line, ' ');
  while (!words.empty() && words.back().starts_with('-') && words.back() != "-r" &&
         !words.back().starts_with("--gpu-reset"))
    words.pop_back();
  if (words.empty() || !is_among(std::filesystem::path(words.back()).filename().native(),
                                 "hostname,true,nproc,uname,nvidia-smi"))
    return false;
  // What is left must be the client's own flags, each with at most one value, and one host.
  words.pop_back();
  int bare_words = 0;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const bool is_value =
        at > 0 && words[at - 1].starts_with('-') && words[at - 1].find('=') == std::string::npos;
    if (words[at].find('/') != std::string::npos && !is_value) return false;
    if (!words[at].starts_with('-') && !is_value) ++bare_words;
  }
  return bare_words <= 1;
}

// "host:path" or "s3://bucket"
bool is_remote_path(const std::string& word) {
  return !word.starts_with('-') && word.find(':') < word.find('/');
}

bool copies_outwards(std::span<const std::string> arguments) {
  const auto remote = std::ranges::find_if(arguments, is_remote_path);
  if (remote == arguments.end()) return false;
  const auto removes = [](const std::string& word) {
    return is_among(word, "rm,rb,mv,move,delete,purge,remove,del,--remove-source-files");
  };
  if (std::ranges::any_of(arguments, removes)) return true;
  if (std::ranges::count(arguments, "ls") > 0) return false;
  // A download has its one remote path first, and a local one right after.
  return remote + 1 == arguments.end() || remote[1].starts_with('-') ||
         std::any_of(remote + 1, arguments.end(), is_remote_path);
}

// The far end of a download by rsync or scp, whose own command has been judged.
bool serves_copy(std::span<const std::string> arguments) {
  const auto has = [&](const char* word) { return std::ranges::count(arguments, word) > 0; };
  return (has("--server") && has("--sender")) ||
         (has("-oClearAllForwardings=yes") && has("-oRemoteCommand=none"));
}

std::span<const std::string> without_interpreter(std::span<const std::string> words) {
  const bool has_one = words.size() > 1 && (is_python(words.front()) || is_shell(words.front()));
  return words.subspan(has_one ? 1 : 0);
}

std::string program_name(std::span<const std::string> words) {
  return words.empty() ? "" : std::filesystem::path(words.front()).filename();
}

const Client* client_named(const std::string& name) {
  const auto* client = std::ranges::find_if(
      kClients, [&](const Client& each) { return is_among(name, each.names); });
  return client == std::end(kClients) ? nullptr : client;
}

}  // namespace

bool is_daemons_client(std::span<const std::string> words) {
  return client_named(program_name(without_interpreter(words))) != nullptr;
}

std::optional<std::string> acts_elsewhere(std::span<const std::string> words) {
  words = without_interpreter(words);
  if (words.empty()) return std::nullopt;
  std::string name = program_name(words);
  const std::span<const std::string> arguments = words.subspan(1);
  if (is_among(name, kCopiers))
    return copies_outwards(arguments) ? std::optional(name) : std::nullopt;
  if (!arguments.empty() && is_among(name + " " + arguments.front(), kUploads)) return name;
  const Client* client = client_named(name);
  if (client == nullptr) return std::nullopt;
  const std::string first = arguments.empty() ? "" : arguments.front();
  const bool only_asks = is_among(first, client->questions) ||
                         (arguments.size() == 1 && is_among(first, "--version,-V,--help")) ||
                         (client->runs_command && ends_in_question(arguments)) ||
                         (name == "ssh" && serves_copy(arguments));
  return only_asks ? std::nullopt : std::optional(name);
}

}  // namespace partune::launcher
