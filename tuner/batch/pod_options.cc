#include "tuner/batch/pod_options.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "tuner/batch/job_options.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr char kDnsLabel[] = "[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?";
constexpr char kDnsName[] = "[a-z0-9](?:[-.a-z0-9]{0,251}[a-z0-9])?";
constexpr char kLabelWord[] = "[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?";
constexpr char kQuantity[] = R"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+|[numkMGTPE]|[KMGTPE]i)?)";

// Fields that the batch sets itself, with what to write instead.
struct OwnField {
  std::string_view section;
  std::string_view name;
  std::string_view remedy;
};
constexpr OwnField kOwnFields[] = {
    {"job_spec", "completions", R"(write "nodes" beside "kubernetes")"},
    {"job_spec", "parallelism", R"(write "nodes" beside "kubernetes")"},
    {"job_spec", "completionMode", "remove it"},
    {"job_spec", "selector", "remove it"},
    {"job_spec", "template", R"(use "pod_spec" and "container")"},
    {"pod_spec", "containers", R"(use "container", or "initContainers" for a sidecar)"},
    {"pod_spec", "hostname", "remove it"},
    {"pod_spec", "subdomain", "remove it"},
    {"pod_spec", "restartPolicy", "remove it"},
    {"container", "name", "remove it"},
    {"container", "image", R"(write "image" beside "container")"},
    {"container", "resources", R"(write "resources" beside "container")"},
    {"container", "command", R"(write "command" beside "kubernetes")"},
    {"container", "args", R"(write "args" beside "kubernetes")"}};

// "a.b.c" is a with "b.c", since the keys of labels and resources have dots of their own.
std::pair<std::string, std::string> split_key(const std::string& key) {
  const std::size_t dot = key.find('.');
  return {key.substr(0, dot), dot == std::string::npos ? "" : key.substr(dot + 1)};
}

std::string checked(std::string_view text, const Field& source, const std::string& pattern,
                    std::string_view what) {
  std::string trimmed(trim(text));
  if (!RE2::FullMatch(trimmed, pattern) || printable(trimmed) != trimmed)
    source.fail(fmt::format("must be {}, not \"{}\"", what, printable(text)));
  return trimmed;
}

void merge_fields(Node& fields, const std::string& key, const Node& value, const Fill& fill) {
  Node* old = fields.find(key);
  if (old == nullptr || !old->is_object() || !value.is_object())
    return visit_texts(fields.set(key, value), [&](std::string& text) { text = fill(text); });
  for (const Node& child : value.children) merge_fields(*old, child.key, child, fill);
}

class PodOptionReader {
 public:
  PodOptionReader(const Fill& fill, const fs::path& work_dir, PodOptions& options)
      : fill_(fill), work_dir_(work_dir), options_(options) {}

  void read(const Change& entry) {
    const auto [written, rest] = split_key(entry.key);
    const std::string name = snake_case(written);
    const Change inner{rest, entry.value};
    if (name == "resources") return read_resources(inner);
    if (name == "node_selector") return read_labels(inner, options_.node_selector);
    if (name == "labels") return read_labels(inner, options_.labels);
    if (name == "annotations") return read_labels(inner, options_.annotations);
    if (name == "job_spec") return read_fields(name, inner, options_.job_spec);
    if (name == "pod_spec") return read_fields(name, inner, options_.pod_spec);
    if (name == "container") return read_fields(name, inner, options_.container);
    read_whole(name, inner);
  }

 private:
  void read_whole(const std::string& name, const Change& inner) {
    static const std::vector<std::string> kKnown{
        "image",     "volume",  "resources", "node_selector", "labels",   "annotations", "partune",
        "namespace", "context", "max_jobs",  "job_spec",      "pod_spec", "container",   "volumes"};
    const Field& value = inner.value;
    if (std::ranges::count(kKnown, name) == 0) {
      const std::string hint = suggestion(name, kKnown);
      value.fail("is an unknown key" + (hint.empty() ? R"(; Kubernetes' own fields go under )"
                                                       R"("job_spec", "pod_spec" or "container")"
                                                     : hint));
    }
    if (!inner.key.empty()) value.fail(fmt::format("cannot be set alone; set {} as a whole", name));
    if (name == "image") {
      options_.image = value ? text(value, R"([!-~]+)", "an image's name, without spaces") : "";
    } else if (name == "partune") {
      options_.partune = value ? text(value, ".+", "the program's path in the pods") : "";
    } else if (name.starts_with("volume")) {
      read_volumes(value);
    } else if (!value.name().starts_with("kubernetes.")) {
      value.fail("is for the whole batch; move it to the top-level \"kubernetes\"");
    }
  }

  std::string text(const Field& field, const std::string& pattern, std::string_view what) const {
    if (!field) field.expected(what);
    return checked(fill_(field.text()), field, pattern, what);
  }

  // An object's members, or the one that a dotted key names. Null takes all back.
  template <typename Held>
  static std::vector<Change> members_of(const Change& entry, Held& held, const Held& none = {}) {
    if (!entry.key.empty()) return {entry};
    if (!entry.value) held = none;
    return changes_in(entry.value);
  }

  void read_resources(const Change& entry) {
    if (entry.key.empty() && !entry.value) options_.requests.clear();
    for (const Change& member : members_of(entry, options_.limits)) {
      const auto [first, rest] = split_key(member.key);
      PodOptions::Texts& amounts = first == "requests" ? options_.requests : options_.limits;
      const bool is_section = first == "requests" || first == "limits";
      for (const Change& amount :
           is_section ? members_of({rest, member.value}, amounts) : std::vector{member}) {
        read_amount(amount, amounts);
      }
    }
  }

  void read_amount(const Change& entry, PodOptions::Texts& amounts) const {
    const auto& [name, value] = entry;
    const bool is_device = RE2::FullMatch(name, fmt::format("{}/{}", kDnsName, kLabelWord));
    if (!is_device && !RE2::FullMatch(name, "cpu|memory|ephemeral-storage|hugepages-.+"))
      value.fail("is not a resource; write cpu, memory, or a device's name such as nvidia.com/gpu");
    amounts.erase(name);
    if (!value) return;
    if (is_device && !value.node().is_text()) {
      amounts[name] = std::to_string(value.integer(0));
      return;
    }
    amounts[name] = is_device ? text(value, R"(\d+k?)", "a whole number")
                              : text(value, kQuantity, "an amount such as 8, 500m or 64Gi");
  }

  void read_labels(const Change& entry, PodOptions::Texts& labels) const {
    for (const auto& [name, value] : members_of(entry, labels)) {
      if (!RE2::FullMatch(name, fmt::format("(?:{}/)?{}", kDnsName, kLabelWord)))
        value.fail("is not a key that Kubernetes allows; write NAME or DOMAIN/NAME");
      if (name.starts_with("partune/")) value.fail("is set by the batch; remove it");
      labels.erase(name);
      if (!value) continue;
      labels[name] = &labels == &options_.annotations
                         ? fill_(value.text())
                         : text(value, fmt::format("(?:{})?", kLabelWord),
                                "up to 63 letters and digits, with - _ and . between them");
    }
  }

  void read_fields(std::string_view section, const Change& entry, Node& fields) const {
    for (const auto& [key, value] : members_of(entry, fields, Node::object())) {
      // Only the first dot of a dotted key can be told from one within a field's name.
      const auto [name, rest] = entry.key.empty() ? std::pair{key, std::string()} : split_key(key);
      for (const OwnField& own : kOwnFields) {
        if (own.section == section && own.name == name)
          value.fail(fmt::format("is set by the batch; {}", own.remedy));
      }
      Node nested = Node::object();
      nested.set(rest, value.node());
      merge_fields(fields, name, rest.empty() ? value.node() : nested, fill_);
    }
  }

  void read_volumes(const Field& list) {
    options_.volumes.clear();
    for (const Field& item : list.items()) {
      const PodVolume volume = read_volume(item);
      if (std::ranges::count(options_.volumes, volume.path, &PodVolume::path) > 0)
        item.fail(fmt::format("is a second volume at {}; drop one", volume.path.string()));
      options_.volumes.push_back(volume);
    }
  }

  PodVolume read_volume(const Field& object) const {
    constexpr char kShape[] = "a path and one of claim, nfs and host_path";
    if (!object.node().is_object())
      object.expected(fmt::format("{}, such as {{claim: training, path: /mnt/training}}", kShape));
    PodVolume volume;
    int source_count = 0;
    for (const auto& [key, value] : changes_in(object)) {
      const std::string name = snake_case(key);
      if (!value) continue;
      if (name == "path" || name == "mount_path") {
        const fs::path path = text(value, "[^:]+", "a folder's path without a colon");
        volume.path = ((work_dir_ / path).lexically_normal() / "").parent_path();
      } else if (name == "sub_path") {
        volume.sub_path = text(value, "[^/].*", "a path relative to the volume's root");
      } else if (name == "read_only") {
        volume.is_read_only = value.boolean();
      } else {
        read_source(name, value, volume);
        ++source_count;
      }
    }
    if (source_count != 1 || volume.path.empty()) object.expected(kShape);
    return volume;
  }

  void read_source(const std::string& name, const Field& value, PodVolume& volume) const {
    if (name == "claim" || name == "claim_name") {
      volume.source = text(value, kDnsName, "the name of a PersistentVolumeClaim");
    } else if (name == "nfs") {
      volume.kind = PodVolume::Kind::kNfs;
      volume.source = text(value, R"([^/\s]+:/.*)", "SERVER:/EXPORT");
    } else if (name == "host_path") {
      volume.kind = PodVolume::Kind::kHostPath;
      volume.source = text(value, "/.*", "an absolute path on the nodes");
    } else {
      value.fail(
          "is an unknown key; a volume has path, claim, nfs, host_path, sub_path and read_only");
    }
  }

  const Fill& fill_;
  const fs::path& work_dir_;
  PodOptions& options_;
};

}  // namespace

const PodVolume* PodOptions::volume_holding(const fs::path& path) const {
  const PodVolume* innermost = nullptr;
  std::size_t longest = 0;
  for (const PodVolume& volume : volumes) {
    std::error_code unreadable;
    const std::string root = fs::weakly_canonical(volume.path, unreadable) / "";
    if (root.size() <= longest || !(path / "").string().starts_with(root)) continue;
    innermost = &volume;
    longest = root.size();
  }
  return innermost;
}

std::optional<int> PodOptions::device_count() const {
  static const RE2 kAccelerator(R"((?i).*/(?:.*[gnx]pu|mig-.*|ascend.*|mlu.*|dcu|gaudi))");
  for (const auto& [name, amount] : limits) {
    if (RE2::FullMatch(name, kAccelerator)) return launcher::to_int(amount);
  }
  return std::nullopt;
}

void set_pod_option(const Change& entry, const Fill& fill, const fs::path& work_dir,
                    PodOptions& options) {
  PodOptionReader(fill, work_dir, options).read(entry);
}

KubernetesPlace read_kubernetes_place(const Field& section) {
  KubernetesPlace place;
  for (const auto& [key, value] : changes_in(section)) {
    if (value && snake_case(key) == "context")
      place.context = checked(value.text(), value, ".+", "the name of one of kubectl's contexts");
    if (value && snake_case(key) == "namespace")
      place.name_space = checked(value.text(), value, kDnsLabel,
                                 "up to 63 small letters and digits, with - between them");
  }
  return place;
}

}  // namespace partune::tuner
