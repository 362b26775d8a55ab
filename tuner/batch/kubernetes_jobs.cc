// A batch's Jobs in a Kubernetes cluster, where they are known by a label. All goes through
// kubectl.
#include <fmt/core.h>
#include <re2/re2.h>

#include <set>

#include "launcher/text.h"
#include "storage/scratch_folder.h"
#include "tuner/batch/job_listing.h"
#include "tuner/batch/manifest.h"
#include "tuner/batch/scheduler.h"
#include "tuner/batch/tool.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

// Its own words come after a line of its libraries' log for each attempt.
std::string without_log_lines(std::string text) {
  static const RE2 kLogLine(R"([EW]\d{4} \d\d:\d\d:\d\d\.\d+ .*\n)", RE2::Latin1);
  RE2::GlobalReplace(&text, kLogLine, "");
  return text;
}

class KubernetesJobs : public Scheduler {
 public:
  KubernetesJobs(const fs::path& batch_folder, const KubernetesPlace& place)
      : place_(place), label_(batch_label(batch_folder, place)) {}

  std::vector<QueuedJob> jobs() override {
    return read_job_listing(
        kubectl({"get", "jobs.batch,pods", fmt::format("--selector={}={}", kBatchLabel, label_),
                 job_listing_format()}));
  }

  void prepare(const Batch& batch, std::span<const BatchSweep* const> sweeps,
               BatchIndex& index) override {
    std::set<std::string> tried;
    for (const BatchSweep* sweep : sweeps) {
      // Under a name that no Job has. Sweeps that differ only in their scripts are tried once.
      const BatchSweep nameless{.name = "check", .nodes = sweep->nodes, .pod = sweep->pod};
      const Json manifest = write_manifest(batch, nameless, "partune-check-" + label_);
      if (!tried.insert(compact_json(manifest)).second) continue;
      try {
        try_on_server(manifest);
        for (const PodVolume& volume : sweep->pod.volumes) {
          if (volume.kind == PodVolume::Kind::kClaim) check_claim(volume.source, sweep->nodes);
        }
      } catch (const std::runtime_error& error) {
        throw InputError(fmt::format("{}: {} cannot be submitted, so no sweep was: {}",
                                     batch.file.string(), sweep->name, error.what()));
      }
    }
    index.is_in_slurm = false;
    index.kubernetes = place_;
  }

  std::string preview(const Batch& batch, const BatchSweep& sweep) const override {
    return fmt::format("# {}\n{}", BatchSweepFiles(batch, sweep).manifest().string(),
                       dump_json(write_manifest(batch, sweep, kubernetes_job_name(batch, sweep))));
  }

  bool holds_jobs_back() const override { return false; }

  std::string submit(const Batch& batch, const BatchSweep& sweep) override {
    std::string name = kubernetes_job_name(batch, sweep);
    const Json manifest = write_manifest(batch, sweep, name);
    write_file_atomically(BatchSweepFiles(batch, sweep).manifest(), dump_json(manifest),
                          kPrivateMode);
    remove({name});  // what an earlier run has left
    // The Service first and alone: a Job without it would wait for its first pod in vain.
    create(dump_json(manifest["items"][0]), {});
    std::string answer;
    try {
      answer = create(dump_json(manifest["items"][1]), {"--output=jsonpath=uid={.metadata.uid};"});
    } catch (const std::runtime_error&) {
      remove({name});  // the Service, and the Job too if only the answer was lost
      throw;
    }
    std::string uid;
    if (RE2::PartialMatch(answer, "uid=([-0-9a-f]+);", &uid)) tie_service_to_job(name, uid);
    return name;
  }

  void cancel(std::span<const QueuedJob> jobs) override {
    std::vector<std::string> names;
    for (const QueuedJob& job : jobs) {
      if (job.is_active()) names.push_back(job.id);
    }
    if (!names.empty()) remove(names);
  }

 private:
  std::string kubectl(std::vector<std::string> words) const {
    words.insert(words.begin(), "kubectl");
    if (!place_.context.empty()) words.push_back("--context=" + place_.context);
    if (!place_.name_space.empty()) words.push_back("--namespace=" + place_.name_space);
    try {
      return ask_tool(words, launcher::current_environment(), "install it, or do this where it is");
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(without_log_lines(error.what()));
    }
  }

  // From a scratch file, since kubectl takes the commas and stars of a path for syntax.
  std::string create(const std::string& objects, std::vector<std::string> flags) const {
    const storage::ScratchFolder scratch;
    const std::string path = scratch.path() / "job.json";
    write_file_atomically(path, objects);
    flags.insert(flags.begin(), {"create", "--filename=" + path});
    try {
      return kubectl(flags);
    } catch (const std::runtime_error& error) {
      std::string message = error.what();
      RE2::GlobalReplace(&message, RE2::QuoteMeta(path), "job.json");
      throw std::runtime_error(message);
    }
  }

  void remove(const std::vector<std::string>& names) const {
    std::vector<std::string> words{"delete", "jobs.batch,services", "--ignore-not-found",
                                   "--wait=false"};
    words.insert(words.end(), names.begin(), names.end());
    kubectl(words);
  }

  // The answer names the namespace, so the Jobs are found even if kubectl's default changes.
  void try_on_server(const Json& manifest) {
    // Not as a List, whose fields kubectl would check itself, after fetching every schema.
    std::string objects;
    for (const Json& object : manifest["items"]) objects += dump_json(object);
    const std::string answer =
        create(objects, {"--dry-run=server", "--output=jsonpath=namespace={.metadata.namespace};"});
    RE2::PartialMatch(answer, "namespace=([-a-z0-9]+);", &place_.name_space);
    for (const std::string& line : launcher::split(answer, '\n')) {
      std::string warning;
      if (RE2::PartialMatch(line, "Warning: (.*)", &warning)) warn_once("Kubernetes: " + warning);
    }
  }

  void check_claim(const std::string& claim, int nodes) {
    std::string answer;
    try {
      answer = kubectl({"get", "persistentvolumeclaim", claim, "--ignore-not-found",
                        "--output=jsonpath=modes={.spec.accessModes}"});
    } catch (const std::runtime_error&) {
      return;  // one may be allowed to use a claim but not to read it
    }
    if (answer.find("modes=") == std::string::npos) {
      throw InputError(
          fmt::format("kubernetes.volume names the claim \"{}\", which the namespace {} lacks; "
                      "`kubectl get pvc` lists its claims",
                      claim, place_.name_space));
    }
    if (nodes > 1 && answer.find("Many") == std::string::npos) {
      warn_once(fmt::format(
          "the claim {} can be mounted on only one node, but a sweep has {} pods; use one that is "
          "ReadWriteMany",
          claim, nodes));
    }
  }

  // So that the Service goes when the Job does.
  void tie_service_to_job(const std::string& name, const std::string& uid) {
    const Json owner{{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", name}, {"uid", uid}};
    const Json patch{{"metadata", {{"ownerReferences", Json::array({owner})}}}};
    try {
      kubectl({"patch", "service", name, "--type=merge", "--patch=" + compact_json(patch)});
    } catch (const std::runtime_error& error) {
      warn(fmt::format(
          "the Service {} will not be deleted with its Job, so delete it yourself afterwards: {}",
          name, error.what()));
    }
  }

  void warn_once(const std::string& message) {
    if (warnings_.insert(message).second) warn(message);
  }

  KubernetesPlace place_;
  const std::string label_;
  std::set<std::string> warnings_;
};

}  // namespace

std::unique_ptr<Scheduler> kubernetes_scheduler(const fs::path& batch_folder,
                                                const KubernetesPlace& place) {
  return std::make_unique<KubernetesJobs>(batch_folder, place);
}

}  // namespace partune::tuner
