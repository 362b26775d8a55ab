// Paddle's launcher runs in the job's own Python, and so knows which one that is and what its
// Paddle can use. We have to find out.
#pragma once

#include <string>

#include "launcher/options.h"

namespace partune::launcher {

enum class Framework { kUnknown, kPaddle, kTorch };

// By torchrun's flags, or else by what the script imports.
Framework framework_of(const LaunchOptions& options);

// The interpreter in which the framework's own launcher would have run. Python is started only if
// PATH offers more than one.
std::string default_python(const Environment& environment,
                           Framework framework = Framework::kUnknown);

enum class CpuPaddle {
  kNo,       // the job is not Paddle's, or its Paddle can use accelerators
  kPerhaps,  // its Python has such a build, but also PyTorch, and nothing shows which it uses
  kYes,
};

// Whether the job runs on a build of Paddle that can use only the CPU. Starts Python to ask.
CpuPaddle runs_cpu_paddle(const LaunchOptions& options);

}  // namespace partune::launcher
