#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "bitmill/dims.h"

namespace bitmill::cvm {

/// An operator's attributes. All are text in the file. One without a fallback is required.
class Attributes {
 public:
  explicit Attributes(std::map<std::string, std::string, std::less<>> texts)
      : texts_(std::move(texts)) {}

  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {});
  /// "(1, 2)", "[1, 2]", "(3,)", "()" or "3". An entry may be None.
  std::vector<std::optional<Index>> entries(std::string_view name,
                                            std::optional<std::string_view> fallback = {});
  Dims list(std::string_view name, std::optional<std::string_view> fallback = {});
  Index integer(std::string_view name, std::optional<std::string_view> fallback = {});
  Index between(std::string_view name, Index low, Index high,
                std::optional<std::string_view> fallback = {});
  bool flag(std::string_view name, bool fallback);
  /// One for each spatial axis, from `least` to 4096.
  Dims pair(std::string_view name, Index least, std::optional<std::string_view> fallback = {});
  /// It must be absent, or else one of these.
  void expect(std::string_view name, std::initializer_list<std::string_view> texts);

  /// Throws if one has not been asked for.
  void require_all_read() const;

 private:
  std::map<std::string, std::string, std::less<>> texts_;
  std::set<std::string_view> read_;
};

}  // namespace bitmill::cvm
