#include "plan/arena.h"

#include <algorithm>
#include <limits>
#include <map>
#include <queue>
#include <vector>

#include "core/arithmetic.h"
#include "core/memory.h"

namespace bitmill {
namespace {

/// The free stretches of an endless arena.
class Gaps {
 public:
  Index take(Index bytes) {
    const auto gap = std::ranges::find_if(
        end_by_begin_, [&](const auto& entry) { return entry.second - entry.first >= bytes; });
    const auto [begin, end] = *gap;
    end_by_begin_.erase(gap);
    if (begin + bytes < end) end_by_begin_[begin + bytes] = end;
    return begin;
  }

  void give_back(Index begin, Index end) {
    if (auto following = end_by_begin_.extract(end)) end = following.mapped();
    const auto next = end_by_begin_.lower_bound(begin);
    if (next != end_by_begin_.begin() && std::prev(next)->second == begin) {
      begin = std::prev(next)->first;
    }
    end_by_begin_[begin] = end;
  }

 private:
  std::map<Index, Index> end_by_begin_ = {{0, std::numeric_limits<Index>::max()}};
};

Index room_for(const Tenant& tenant) {
  return round_up(std::max<Index>(tenant.bytes, 1), kCacheLine);
}

}  // namespace

Index assign_offsets(std::span<Tenant> tenants) {
  const auto leaves_later = [](const Tenant* a, const Tenant* b) { return a->last > b->last; };
  std::priority_queue<const Tenant*, std::vector<const Tenant*>, decltype(leaves_later)> present;
  Gaps gaps;
  Index size = 0;
  for (Tenant& tenant : tenants) {
    for (; !present.empty() && present.top()->last < tenant.first; present.pop()) {
      gaps.give_back(present.top()->offset, present.top()->offset + room_for(*present.top()));
    }
    tenant.offset = gaps.take(room_for(tenant));
    size = std::max(size, tenant.offset + room_for(tenant));
    present.push(&tenant);
  }
  return size;
}

}  // namespace bitmill
