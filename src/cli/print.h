// Output that several commands share.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "bitmill/cost.h"
#include "bitmill/report.h"

namespace bitmill::cli {

using Json = nlohmann::ordered_json;

/// Text from a model, with control characters made harmless to a terminal. Line breaks stay.
std::string printable(std::string_view text);

void print_json(const Json& json);

/// "123 iops, 456 cvm_ops", or why there is no such figure.
std::string summary_of(const Cost& cost);

Json to_json(const StepReport& step);

/// The step's kernel, output, operators and first node, as columns under `kStepHeading`.
std::string step_columns(const StepReport& step);
inline constexpr std::string_view kStepHeading =
    "kernel        output                      operators (first node)";

}  // namespace bitmill::cli
