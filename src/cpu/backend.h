#pragma once

#include "cpu/kernels.h"
#include "plan/builder.h"

namespace bitmill::cpu {

/// Runs float32 groups on kernels, and leaves the rest to the plain evaluator.
class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const Kernels& kernels) : kernels_(kernels) {}

  void lower(const Group& group, PlanBuilder& plan) const override;
  void copy(const View& from, const View& to, PlanBuilder& plan) const override;

 private:
  void add_copy(const View& from, const View& to, PlanBuilder& plan) const;
  const Kernels& kernels_;
};

}  // namespace bitmill::cpu
