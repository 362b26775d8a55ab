// What the launcher offers to code that runs many jobs on one cluster.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <future>

#include "launcher/cluster/ports.h"
#include "launcher/cluster/sources.h"
#include "launcher/launch.h"
#include "launcher/rendezvous/membership.h"
#include "launcher/roles/collective.h"
#include "tests/launcher/scratch.h"

namespace partune::launcher {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

const Environment kFourGpus{{"CUDA_VISIBLE_DEVICES", "4,5,6,7"}};

TEST(Master, D16AnEtcdHostKeepsItsFirstLetters) {
  const auto options = options_of({"--master=etcd://dc-etcd:2379", "--host=127.0.0.1", "true"});
  EXPECT_EQ(options.cluster.master, "dc-etcd:2379");
}

TEST(JobShape, CountsDevicesAndNodesFromAnySource) {
  EXPECT_THAT(job_shape(options_of({"--per_node", "--nnodes=3", "true"}, kFourGpus)),
              FieldsAre(3, 4, true, "gpu", ElementsAre("4", "5", "6", "7")));
  EXPECT_THAT(
      job_shape(options_of({"--simulate_nodes=2", "--nproc_per_node=1", "true"}, kFourGpus)),
      FieldsAre(2, 1, false, "gpu", ElementsAre("4", "5")));
  EXPECT_THAT(
      job_shape(options_of({"--ips=10.0.0.1,10.0.0.2", "--host=10.0.0.1", "--nproc=3", "true"})),
      FieldsAre(2, 3, true, "cpu", ElementsAre()));
}

TEST(Workers, TakeTheCallersCommandAsItIs) {
  const auto workers =
      local_workers(options_of({"--simulate_nodes=2", "true", "unused"}), [](int node) {
        return NodeCommand{{"--output_dir", "x"}, {{"NODE", std::to_string(node)}}};
      });
  EXPECT_THAT(workers.at(1).argv, ElementsAre("true", "--output_dir", "x"));
  EXPECT_EQ(workers.at(1).env.at("NODE"), "1");
}

TEST(Workers, CanRunOnSomeOfANodesDevices) {
  const LaunchOptions options = options_of({"true"}, kFourGpus);
  const auto workers =
      collective_workers(options, {.nodes = {fresh_node(options, kLoopback, {"6", "7"})}});
  EXPECT_EQ(workers.at(1).env.at("CUDA_VISIBLE_DEVICES"), "6,7");
  EXPECT_EQ(workers.at(1).env.at("WORLD_SIZE"), "2");
}

TEST(Options, ExtraFlagsAreCollected) {
  const std::vector<ExtraFlag> extra{{"fresh", "", ""}, {"warm_start", "DB", ""}};
  const std::vector<std::string> words{"--warm_start=a", "--fresh", "--warm-start", "b",
                                       "--dry_run",      "t.py"};
  const auto given = parse_launch_options(words, extra, {{"CUDA_VISIBLE_DEVICES", ""}})->extra;
  EXPECT_THAT(given.at("warm_start"), ElementsAre("a", "b"));
  EXPECT_THAT(given.at("fresh"), ElementsAre(""));
}

RC_GTEST_PROP(Options, AnyArgumentsReachTheWorker, (const std::vector<std::string>& args)) {
  std::vector<std::string> words{"true", "--"};
  words.insert(words.end(), args.begin(), args.end());
  const std::vector<std::string> argv = local_workers(options_of(words), {}).at(0).argv;
  RC_ASSERT(std::vector(argv.begin() + 1, argv.end()) == args);
}

TEST(Membership, ListedNodesCanMeetAndTalk) {
  PortClaims ports({});
  const std::string start_port = std::to_string(ports.claim());
  SignalQueue signals;
  const auto node = [&](const std::string& host) {
    Membership membership(through_store(options_of(
        {"--ips=127.0.0.3,127.0.0.2", "--host", host, "--start_port", start_port, "true"})));
    EXPECT_FALSE(membership.join(signals));
    const std::unique_ptr<Store> store = membership.store_client();
    store->put(membership.key_prefix() + host, "");
    EXPECT_TRUE(store->wait_for_count(membership.key_prefix(), 2, 60));
    EXPECT_EQ(membership.leave({}, signals).exit_code, 0);
    return membership.cluster();
  };
  auto second = std::async(std::launch::async, node, "127.0.0.2");
  const Cluster first = node("127.0.0.3");
  EXPECT_EQ(first.self, 0);
  EXPECT_EQ(second.get().this_node().endpoints, first.nodes.at(1).endpoints);
}

}  // namespace
}  // namespace partune::launcher
