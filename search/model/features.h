// Configurations as vectors, for learning what the formulas do not know: their own errors, and the
// effects of custom dimensions.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "search/model/memory.h"
#include "search/model/step_time.h"

namespace partune::search {

// How much one unit of a feature may matter beyond the formulas, as standard deviations of natural
// logarithms.
struct Influence {
  double time = 0;
  double distance = 0;  // at a distance of 1, errors of the time formula are only loosely related
  double activations = 0;
  double state = 0;
  bool is_knob = false;  // the formulas know nothing of it
};

class Features {
 public:
  // Keeps the features that vary among `configs`.
  Features(const Job& job, std::span<const Config* const> configs);

  std::span<const Influence> influences() const { return influences_; }
  std::vector<double> of(const Config& config, const Layout& layout) const;

 private:
  // A custom dimension. Numbers, and the values of a very long list, are taken to act gradually;
  // other values are unrelated.
  struct Knob {
    std::string name;
    std::vector<Value> values;
    bool ordered = false;

    std::size_t width() const;
    void append(const Value& value, std::vector<double>& features) const;
  };

  std::vector<std::size_t> varying_;  // rows of the table of built-in features
  std::vector<Knob> knobs_;
  std::vector<Influence> influences_;
};

// All that the fits need to know of a configuration.
struct Profile {
  Profile(const Job& job, const Features& encoding, const Config& config);

  MemoryTerms memory;
  TimeTerms time;
  double pass_size = 1;       // the micro batch, in samples of the job's full length
  double overhead_share = 0;  // of the step, by the uncorrected formulas: all but the arithmetic
  double known_error = 0;  // of the time formula, in natural logarithms, as related sweeps found it
  std::vector<double> features;
};

}  // namespace partune::search
