#include "formats/cvm/attributes.h"

#include <strings.h>

#include <algorithm>
#include <charconv>

#include "core/check.h"

namespace bitmill::cvm {

using Fallback = std::optional<std::string_view>;

std::string_view Attributes::text(std::string_view name, Fallback fallback) {
  const auto found = texts_.find(name);
  if (found == texts_.end() && !fallback) unsupported("attribute {} is missing", name);
  if (found == texts_.end()) return *fallback;
  read_.insert(found->first);
  return found->second;
}

std::vector<std::optional<Index>> Attributes::entries(std::string_view name, Fallback fallback) {
  constexpr std::string_view kBetween = "([ ,])";
  std::vector<std::optional<Index>> entries;
  const std::string_view whole = text(name, fallback);
  for (std::size_t at = 0;
       (at = whole.find_first_not_of(kBetween, at)) != std::string_view::npos;) {
    const std::string_view word = whole.substr(at, whole.find_first_of(kBetween, at) - at);
    at += word.size();
    std::int32_t number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    const std::string_view rest(end, word.end());
    if (word != "None" &&
        (error != std::errc() || !(rest.empty() || rest == "L" || rest == ".0"))) {
      unsupported("attribute {} is '{}', where int32 numbers belong", name, whole);
    }
    entries.push_back(word == "None" ? std::nullopt : std::optional<Index>(number));
  }
  return entries;
}

Dims Attributes::list(std::string_view name, Fallback fallback) {
  Dims numbers;
  for (const std::optional<Index> entry : entries(name, fallback)) {
    if (entry) numbers.push_back(*entry);
  }
  return numbers;
}

Index Attributes::integer(std::string_view name, Fallback fallback) {
  const Dims numbers = list(name, fallback);
  if (numbers.size() != 1) unsupported("attribute {} must be one number", name);
  return numbers[0];
}

Index Attributes::between(std::string_view name, Index low, Index high, Fallback fallback) {
  const Index number = integer(name, fallback);
  require(number >= low && number <= high, "{} must be from {} to {}, not {}", name, low, high,
          number);
  return number;
}

bool Attributes::flag(std::string_view name, bool fallback) {
  const std::string given(text(name, fallback ? "1" : "0"));
  if (given == "1" || strcasecmp(given.c_str(), "true") == 0) return true;
  if (given != "0" && strcasecmp(given.c_str(), "false") != 0) {
    unsupported("attribute {} is '{}', not true or false", name, given);
  }
  return false;
}

Dims Attributes::pair(std::string_view name, Index least, Fallback fallback) {
  const Dims given = list(name, fallback);
  const Dims both = given.size() == 1 ? given + given : given;
  require(both.size() == 2 && std::ranges::min(both) >= least && std::ranges::max(both) <= 4096,
          "{} must be two numbers from {} to 4096, not {}", name, least, given);
  return both;
}

void Attributes::expect(std::string_view name, std::initializer_list<std::string_view> texts) {
  const std::string_view given = text(name, *texts.begin());
  require(std::ranges::count(texts, given) > 0, "{} must be {}, not '{}'", name,
          fmt::to_string(fmt::join(texts, " or ")), given);
}

void Attributes::require_all_read() const {
  for (const auto& [name, value] : texts_) {
    if (!read_.contains(name) && !(name.starts_with("__") && name.ends_with("__"))) {
      unsupported("it has no attribute {}", name);
    }
  }
}

}  // namespace bitmill::cvm
