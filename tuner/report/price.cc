#include "tuner/report/price.h"

#include <fmt/core.h>

#include <cmath>

#include "tuner/report/gain.h"
#include "tuner/report/wording.h"
#include "tuner/text/display.h"

namespace partune::tuner {

std::string describe_cost(double gpu_hours, const storage::Run& run) {
  std::string text = format_gpu_hours(gpu_hours, run.hardware);
  if (const auto& price = run.settings.gpu_hour_price)
    text += fmt::format(" ({:.2f} at {:g} each)", gpu_hours * *price, *price);
  return text;
}

std::string describe_payback(const Report& report) {
  const std::optional<double> payback = steps_to_pay_back(report);
  if (!payback) return "";
  const std::string steps = format_number(std::llround(*payback));
  const std::optional<Saving> saving = time_saved(report);
  if (!saving) return fmt::format("the search pays for itself after {} steps", steps);
  if (*payback <= saving->steps) {
    return fmt::format("the search pays for itself after {} of the job's {} steps", steps,
                       format_number(saving->steps));
  }
  return fmt::format("the search pays for itself only after {} steps, which is {} of the job",
                     steps, count_of(std::ceil(*payback / saving->steps), "run"));
}

}  // namespace partune::tuner
