// What logs and the vendors' tools show of the devices.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/observe/watched_trial.h"

namespace partune::tuner {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

std::string judgement_of(std::string_view exception, int exit_code = 1) {
  WatchedTrial trial;
  trial.train(3);
  trial.raise(0, exception);
  trial.exit(0, exit_code);
  return trial.judgement();
}

TEST(DeviceSigns, TellsWhoseMemoryRanOut) {
  for (const char* exception :
       {"RuntimeError: CUDA driver error: out of memory",
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58",
        "ValueError: No available memory for the cache blocks.",
        "ValueError: 9 GiB KV cache is needed, which is larger than the available KV cache memory",
        "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.",
        "RuntimeError: NPU function error: aclrtMalloc, error code is 207001",
        "ray.exceptions.RayTaskError(OutOfMemoryError): CUDA out of memory."}) {
    EXPECT_EQ(judgement_of(exception), "oom/gpu_oom/0") << exception;
  }
  for (const char* exception :
       {"ray.exceptions.OutOfMemoryError: 2 workers were killed",
        "RuntimeError: 3 Workers (tasks / actors) killed due to memory pressure (OOM)",
        "java.lang.OutOfMemoryError: Java heap space"}) {
    EXPECT_EQ(judgement_of(exception), "oom/host_oom/0") << exception;
  }
}

TEST(DeviceSigns, TheAllocatorsAssertionIsAProbableOom) {
  WatchedTrial trial;
  trial.die(0,
            "RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "
            "\"c10/cuda/CUDACachingAllocator.cpp\":995, please report a bug to PyTorch.");
  EXPECT_TRUE(trial.finish().result.device_oom);
  EXPECT_THAT(trial.finish().evidence.line, StartsWith("probably out of memory: RuntimeError"));
  EXPECT_EQ(judgement_of("RuntimeError: NVML_SUCCESS == DriverAPI::get()->nvmlInit_v2_() INTERNAL "
                         "ASSERT FAILED at \"c10/cuda/CUDACachingAllocator.cpp\":963"),
            "error/user_error/0");
}

TEST(DeviceSigns, TimeoutsAndCtrlCAreNotTheScriptsFault) {
  for (const char* exception : {"RuntimeError: ACL stream synchronize failed, error code:507048",
                                "RuntimeError: NPU function error: sync, error code is 107020",
                                "RuntimeError: HCCL watchdog timed out"}) {
    EXPECT_EQ(judgement_of(exception), "comm_error/timeout/0") << exception;
  }
  EXPECT_EQ(judgement_of("RuntimeError: NPU function error: add, error code is 161002"),
            "error/user_error/0");
  for (const int code : {-2, 130, 1})
    EXPECT_EQ(judgement_of("KeyboardInterrupt", code), "error/terminated/0");
}

std::optional<double> peak_in(std::initializer_list<std::string_view> lines) {
  WatchedTrial trial;
  for (const std::string_view line : lines) trial.print(0, line);
  return trial.finish().result.peak_memory_mib;
}

TEST(DeviceSigns, ReadsMemoryFromKeysSentencesAndColumns) {
  EXPECT_EQ(peak_in({"MA 1 GB  Max_MA 2 GB  CA 2.5 GB  Max_CA 3 GB"}), 3072);
  EXPECT_EQ(peak_in({"peak_memory_active:2 peak_memory_alloc:2 peak_memory_reserved:2.5"}), 2560);
  EXPECT_EQ(peak_in({"peak_memory_reserved: 512"}), std::nullopt);
  EXPECT_EQ(peak_in({"Peak GPU memory usage was 700 MiB"}), 700);
  EXPECT_EQ(peak_in({"GPU = T4. Max memory = 14 GB.", "Peak reserved memory = 2 GB."}), 2048);
  EXPECT_EQ(peak_in({"max memory is 80 GB"}), std::nullopt);
  constexpr std::string_view kHead = "  Epoch  lr  GPU_mem  loss";
  EXPECT_EQ(peak_in({kHead, " 1/9  0.1  2.5G  4.1", "all 9 99G 1", "2 files 7M saved"}), 2560);
  EXPECT_EQ(peak_in({kHead, " 1/9  0.1  3G  4.1: 50%|#  | 1/2 [00:01<00:01, 1.00it/s]"}), 3072);
  EXPECT_EQ(peak_in({kHead, " 1/9  0.1  0G  4.1"}), std::nullopt);
}

TEST(DeviceSigns, AnEarlyReservedPeakYieldsToAHigherAllocatedOne) {
  EXPECT_EQ(peak_in({"max_reserved: 1000", "max_allocated: 4000"}), 4000);
}

TEST(DeviceSigns, EachEpochsFinishedBarIsAReading) {
  WatchedTrial trial({}, "it/s");
  for (const auto& [epoch, rate] : {std::pair(1, 2), {1, 2}, {2, 5}, {3, 6}, {3, 4}})
    trial.print(0, fmt::format("Epoch {}: 100%|####| 30/30 [00:09<00:00, {}.00it/s]", epoch, rate));
  EXPECT_THAT(trial.values(), ElementsAre(2, 5, 6));
}

// With so many MiB more in each step.
search::Result after_growth(std::optional<int> allocated, int reserved) {
  WatchedTrial trial;
  for (int step = 1; step <= 40; ++step) {
    std::string figures = fmt::format("max_reserved: {}", 9000 + reserved * step);
    if (allocated || step == 1)
      figures += fmt::format(" max_allocated: {}", 5000 + allocated.value_or(0) * step);
    trial.train(1, 100, figures);
    trial.observer.saw_device_memory(0, 9500 + reserved * step);
  }
  return trial.finish().result;
}

TEST(DeviceSigns, AllocatedMemorySaysWhetherThereIsALeak) {
  EXPECT_FALSE(after_growth(0, 50).memory_growing);
  EXPECT_EQ(after_growth(0, 50).memory_growth_mib_per_step, std::nullopt);
  EXPECT_TRUE(after_growth(20, 0).memory_growing);
  EXPECT_EQ(after_growth(20, 50).memory_growth_mib_per_step, 20);
  EXPECT_EQ(after_growth(std::nullopt, 50).memory_growth_mib_per_step, 50);
}

TEST(DeviceSigns, AnOomBesideANeighbourIsNoBoundOnMemory) {
  WatchedTrial trial;
  trial.die(0, kCudaOom);
  const Verdict verdict = trial.finish({.neighbours = "somebody"});
  EXPECT_FALSE(verdict.result.device_oom);
  EXPECT_EQ(verdict.evidence.device_load, "somebody");
}

TEST(DeviceSigns, OurKillForTheHostsSakeIsAnOom) {
  WatchedTrial trial({.on_cpu = true});
  trial.train(9);
  trial.observer.ran_host_low(0, search::Cause::kHostOom, "too little is left", trial.now_s);
  trial.train(1);
  trial.exit(1, -9);
  trial.exit(0, -9);
  EXPECT_EQ(trial.judgement(), "oom/host_oom/0");
  EXPECT_TRUE(trial.finish().result.device_oom);
}

}  // namespace
}  // namespace partune::tuner
