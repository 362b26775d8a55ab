#include "launcher/confine/daemons.h"

#include <algorithm>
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

// Scripts commonly ask other nodes for their address or their cards.
bool ends_in_question(std::span<const std::string> arguments) {
  const std::string line = join(arguments, " ");
  if (line.find_first_of(";&|<>`$\n") != std::string::npos) return false;
  std::vector<std::string> words = split(line, ' ');
  while (!words.empty() && words.back().starts_with('-') && words.back() != "-r" &&
         !words.back().starts_with("--gpu-reset"))
    words.pop_back();
  if (words.empty() || !is_listed(file_name(words.back()), "hostname,true,nproc,uname,nvidia-smi"))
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
    return is_listed(word, "rm,rb,mv,move,delete,purge,remove,del,--remove-source-files");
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
  const bool has_one = words.size() > 1 && !words[1].starts_with('-') &&
                       (is_python(words.front()) || is_shell(words.front()));
  return words.subspan(has_one ? 1 : 0);
}

// A proxy or a mirror on this machine only stands for the network.
bool is_told_to_use(const std::string& listener, const Environment& variables) {
  const std::size_t colon = listener.rfind(':');
  return colon != std::string::npos && std::ranges::any_of(variables, [&](const auto& each) {
           const std::string name = to_upper(each.first);
           return name != "NO_PROXY" &&
                  (name.ends_with("_PROXY") || name.ends_with("_INDEX_URL") ||
                   name == "HF_ENDPOINT") &&
                  (each.second + "/").find(listener.substr(colon) + "/") != std::string::npos;
         });
}

const Client* client_named(const std::string& name) {
  const auto* client = std::ranges::find_if(
      kClients, [&](const Client& each) { return is_listed(name, each.names); });
  return client == std::end(kClients) ? nullptr : client;
}

}  // namespace

std::string program_name(const Call& call) {
  const std::span<const std::string> words = without_interpreter(call.words);
  // Python may have given itself a title in place of its words.
  if (words.empty() || (is_python(call.executable.native()) && !is_python(call.words.front())))
    return call.executable.filename();
  return file_name(words.front());
}

bool is_daemons_client(const Call& call) { return client_named(program_name(call)) != nullptr; }

bool acts_elsewhere(const Call& call) {
  const std::span<const std::string> words = without_interpreter(call.words);
  if (words.empty()) return false;
  const std::string name = program_name(call);
  const std::span<const std::string> arguments = words.subspan(1);
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (is_listed(name, kCopiers)) return copies_outwards(arguments);
  if (is_listed(name + " " + first, kUploads)) return true;
  const Client* client = client_named(name);
  if (client == nullptr) {
    // The tools of cards ask their drivers' daemons.
    return !call.outside_listener.empty() && !name.ends_with("-smi") &&
           !is_told_to_use(call.outside_listener, call.environment);
  }
  const bool only_asks = is_listed(first, client->questions) ||
                         (arguments.size() == 1 && is_listed(first, "--version,-V,--help")) ||
                         (client->runs_command && ends_in_question(arguments)) ||
                         (name == "ssh" && serves_copy(arguments));
  return !only_asks;
}

}  // namespace partune::launcher
