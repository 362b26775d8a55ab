#include "tuner/batch/manifest.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <csignal>

#include "launcher/cluster/kubernetes.h"
#include "launcher/cluster/slurm.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr char kContainerName[] = "partune";
constexpr std::size_t kLongestNamePart = 32;  // leaves room for a pod's index in 63 letters
constexpr int kRestartsPerPod = 6;
constexpr int kTimeToStopS = 60;  // the workers have half of it
constexpr int kKeepEndedJobS = 24 * 3600;
constexpr int kKilledExitCode = 128 + SIGKILL;

// The kubelet expands $(NAME) in a command, and takes $$ for $.
std::string safe_from_expansion(std::string text) {
  RE2::GlobalReplace(&text, R"(\$)", "$$");
  return text;
}

// Objects merge, lists are appended to, and null removes a field.
void add_fields(Json& ours, const Json& theirs) {
  for (const auto& [key, value] : theirs.items()) {
    if (value.is_null()) {
      ours.erase(key);
    } else if (value.is_object() && ours.contains(key) && ours[key].is_object()) {
      add_fields(ours[key], value);
    } else if (value.is_array() && ours.contains(key) && ours[key].is_array()) {
      for (const Json& item : value) ours[key].push_back(item);
    } else {
      ours[key] = value;
    }
  }
}

Json with_fields(Json ours, const Node& theirs) {
  add_fields(ours, Json::parse(to_compact_json(theirs)));
  return ours;
}

Json volume_of(const PodVolume& volume, const std::string& name) {
  const std::string& source = volume.source;
  if (volume.kind == PodVolume::Kind::kClaim)
    return {{"name", name}, {"persistentVolumeClaim", {{"claimName", source}}}};
  if (volume.kind == PodVolume::Kind::kHostPath)
    return {{"name", name}, {"hostPath", {{"path", source}, {"type", "Directory"}}}};
  const std::size_t colon = source.find(":/");
  return {{"name", name},
          {"nfs", {{"server", source.substr(0, colon)}, {"path", source.substr(colon + 1)}}}};
}

struct Storage {
  Json volumes = Json::array();
  Json mounts = Json::array();
};

Storage storage_of(const PodOptions& options, const Json& users_container) {
  Storage storage;
  std::map<std::string, std::string> names;  // a pod that lists a claim twice may never start
  for (const PodVolume& volume : options.volumes) {
    const auto [named, is_new] =
        names.emplace(volume.source, fmt::format("partune-{}", names.size()));
    if (is_new) storage.volumes.push_back(volume_of(volume, named->second));
    Json mount{{"name", named->second}, {"mountPath", volume.path.string()}};
    if (!volume.sub_path.empty()) mount["subPath"] = volume.sub_path;
    if (volume.is_read_only) mount["readOnly"] = true;
    storage.mounts.push_back(mount);
    // The batch's own paths have their symbolic links resolved.
    std::error_code unreadable;
    const fs::path real_path = fs::weakly_canonical(volume.path, unreadable);
    mount["mountPath"] = real_path.string();
    if (!unreadable && real_path != volume.path) storage.mounts.push_back(mount);
  }
  // A container's own is 64 MiB, too little for NCCL and for data loaders.
  const auto has_shared_memory = [](const Json& mounts) {
    return compact_json(mounts).find(R"("mountPath":"/dev/shm")") != std::string::npos;
  };
  if (!has_shared_memory(storage.mounts) && !has_shared_memory(users_container)) {
    storage.volumes.push_back({{"name", "partune-shm"}, {"emptyDir", {{"medium", "Memory"}}}});
    storage.mounts.push_back({{"name", "partune-shm"}, {"mountPath", "/dev/shm"}});
  }
  return storage;
}

Json job_uid_variable(const char* name) {
  const Json field{{"fieldPath", "metadata.labels['batch.kubernetes.io/controller-uid']"}};
  return {{"name", name}, {"valueFrom", {{"fieldRef", field}}}};
}

Json pod_spec_of(const PodOptions& options, const fs::path& script, const std::string& job_name) {
  const Storage storage = storage_of(options, with_fields(Json::object(), options.container));
  Json container{
      {"name", kContainerName},
      {"image", options.image},
      {"command", Json::array({"/bin/bash", safe_from_expansion(script)})},
      // The UID is random, the same in every pod of the Job, and known only within the namespace.
      {"env", Json::array({job_uid_variable(launcher::kJobUidVariable),
                           job_uid_variable("PARTUNE_TOKEN")})},
      {"volumeMounts", storage.mounts},
      {"terminationMessagePolicy", "FallbackToLogsOnError"}};
  if (!options.limits.empty()) container["resources"]["limits"] = options.limits;
  if (!options.requests.empty()) container["resources"]["requests"] = options.requests;
  Json spec{{"restartPolicy", "Never"},
            {"subdomain", job_name},
            {"terminationGracePeriodSeconds", kTimeToStopS},
            {"containers", Json::array({with_fields(container, options.container)})},
            {"volumes", storage.volumes}};
  if (!options.node_selector.empty()) spec["nodeSelector"] = options.node_selector;
  spec = with_fields(spec, options.pod_spec);
  // Otherwise a pod on the host's network cannot resolve the first pod's name.
  if (spec.value("hostNetwork", Json()) == true)
    spec.emplace("dnsPolicy", "ClusterFirstWithHostNet");
  return spec;
}

// An evicted pod is replaced for free, and one that was stopped or killed a limited number of
// times. Any other exit is the sweep's own verdict, which a restart would not change.
Json failure_policy() {
  const Json disrupted{{"type", "DisruptionTarget"}, {"status", "True"}};
  const Json verdicts{{"containerName", kContainerName},
                      {"operator", "NotIn"},
                      {"values", {kKilledExitCode, launcher::kEvictedExitCode}}};
  return {
      {"rules", Json::array({{{"action", "Ignore"}, {"onPodConditions", Json::array({disrupted})}},
                             {{"action", "FailJob"}, {"onExitCodes", verdicts}}})}};
}

void require_on_volume(const PodOptions& options, const fs::path& path, std::string_view what,
                       bool is_written) {
  const PodVolume* volume = options.volume_holding(path);
  if (volume == nullptr) {
    throw InputError(fmt::format(
        "{} {} is on no kubernetes.volume, so the pods would not see it; move it to a volume that "
        "is mounted on this machine too, and give that mount point as the volume's path",
        what, path.string()));
  }
  if (is_written && volume->is_read_only) {
    throw InputError(
        fmt::format("{} {} is on a read_only kubernetes.volume; choose another with --sweep_dir",
                    what, path.string()));
  }
}

}  // namespace

std::string batch_label(const fs::path& batch_folder, const KubernetesPlace& place) {
  return checksum(place.storage + "\n" + batch_folder.string());
}

std::string kubernetes_job_name(const Batch& batch, const BatchSweep& sweep) {
  static const RE2 kUnfit("[^a-z0-9]+", RE2::Latin1);
  std::string part = to_lower(sweep.name);
  RE2::GlobalReplace(&part, kUnfit, "-");
  const std::string mark = checksum(sweep.name + batch_label(batch.folder, *batch.kubernetes));
  std::string name = fmt::format("partune-{}-{}", part.substr(0, kLongestNamePart), mark.substr(6));
  RE2::GlobalReplace(&name, kUnfit, "-");
  return name;
}

// The port differs between Jobs, whose pods may share the network of a host.
std::string first_pod_endpoint(const std::string& job_name) {
  return fmt::format("{0}-0.{0}:{1}", job_name, launcher::port_for_job(job_name));
}

std::string pod_program(const BatchSweep& sweep) {
  if (!sweep.pod.partune.empty()) return sweep.pod.partune;
  const fs::path own = fs::read_symlink("/proc/self/exe");
  return sweep.pod.volume_holding(own) != nullptr ? own.string() : "partune";
}

void check_pod_options(const Batch& batch, const BatchSweep& sweep) {
  if (sweep.pod.image.empty())
    throw InputError("kubernetes.image is missing; name the image that the training script needs");
  require_on_volume(sweep.pod, batch.work_dir, "the batch file's folder", false);
  require_on_volume(sweep.pod, batch.folder, "the sweeps' folder", true);
  if (printable(batch.folder.string()) != batch.folder.string())
    throw InputError("Kubernetes takes only paths in UTF-8; choose another with --sweep_dir");
}

Json write_manifest(const Batch& batch, const BatchSweep& sweep, const std::string& job_name) {
  const PodOptions& options = sweep.pod;
  Json marks{{"labels", options.labels}, {"annotations", options.annotations}};
  marks["labels"][kBatchLabel] = batch_label(batch.folder, *batch.kubernetes);
  marks["labels"][kJobLabel] = job_name;
  marks["annotations"][kSweepAnnotation] = sweep.name;
  Json metadata{{"name", job_name}};
  if (!batch.kubernetes->name_space.empty()) metadata["namespace"] = batch.kubernetes->name_space;
  metadata.update(marks);

  // The first pod's name must resolve before the pod is ready, if it has a probe.
  const Json service_spec{{"clusterIP", "None"},
                          {"publishNotReadyAddresses", true},
                          {"selector", {{kJobLabel, job_name}}}};
  const fs::path script = BatchSweepFiles(batch, sweep).script();
  const Json job_spec{
      {"completionMode", "Indexed"},
      {"completions", sweep.nodes},
      {"parallelism", sweep.nodes},
      {"backoffLimit", kRestartsPerPod * sweep.nodes},
      {"podFailurePolicy", failure_policy()},
      {"ttlSecondsAfterFinished", kKeepEndedJobS},
      {"template", {{"metadata", marks}, {"spec", pod_spec_of(options, script, job_name)}}}};
  const auto object = [&](const char* version, const char* kind, const Json& spec) {
    return Json{{"apiVersion", version}, {"kind", kind}, {"metadata", metadata}, {"spec", spec}};
  };
  return {
      {"apiVersion", "v1"},
      {"kind", "List"},
      {"items", Json::array({object("v1", "Service", service_spec),
                             object("batch/v1", "Job", with_fields(job_spec, options.job_spec))})}};
}

}  // namespace partune::tuner
