#pragma once

#include <string>
#include "bitmill/report.h"

namespace bitmill::cli {

/// One self-contained HTML page with the graph before and after, and the steps' times.
std::string page_of(const std::string& title, const RunReport& report);

}  // namespace bitmill::cli
