#pragma once

#include "monitors/monitor.h"

namespace memvigil {

// Tells the sampler how closely to look.
class SamplerSteering : public Monitor {
 public:
  explicit SamplerSteering(const MonitorContext& context) : context_(context) {}

  void observe(const Observation& observation) override;

 private:
  const MonitorContext& context_;
  int64_t resident_high_ = 0;
  double growing_until_ = 0;
};

}  // namespace memvigil
