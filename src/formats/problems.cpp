#include "formats/problems.h"

#include <fmt/format.h>

#include <span>

namespace bitmill {

void Problems::add(std::string_view subject, std::string_view name, const Error& error) {
  names_by_problem_[{std::string(subject), error.what()}].emplace_back(name);
  if (error.kind() != Error::Kind::unsupported) kind_ = error.kind();
}

void Problems::throw_if_any() const {
  constexpr std::size_t kNamesShown = 3;
  std::vector<std::string> lines;
  for (const auto& [problem, names] : names_by_problem_) {
    const auto shown = std::span(names).first(std::min(names.size(), kNamesShown));
    const std::size_t hidden = names.size() - shown.size();
    lines.push_back(fmt::format("{} '{}'{}: {}", problem.first, fmt::join(shown, "', '"),
                                hidden > 0 ? fmt::format(" and {} more", hidden) : "",
                                problem.second));
  }
  if (lines.size() == 1) throw Error(kind_, lines[0]);
  if (lines.size() > 1) {
    throw Error(kind_, fmt::format("{} problems:\n  {}", lines.size(), fmt::join(lines, "\n  ")));
  }
}

}  // namespace bitmill
