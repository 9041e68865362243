#include "plan/lazy_copy.h"

#include "core/memory.h"

namespace bitmill {
namespace {

constexpr Index kPage = 4096;

}  // namespace

LazyCopy::LazyCopy(ConstantPtr stored)
    : stored_(std::move(stored)),
      tensor_(on_pages(stored_->type(), Pages::small)),
      fetched_(ceil_div(stored_->type().bytes(), kPage)) {}

void LazyCopy::fetch(Interval bytes) {
  for (Index page = bytes.begin / kPage; page * kPage < bytes.end; ++page) {
    if (fetched_[page].load(std::memory_order_acquire)) continue;
    const std::lock_guard lock(mutex_);
    if (fetched_[page].load(std::memory_order_relaxed)) continue;
    const std::span<std::byte> rest = tensor_.bytes().subspan(page * kPage);
    stored_->read(page * kPage, rest.first(std::min(std::ssize(rest), kPage)));
    fetched_[page].store(true, std::memory_order_release);
  }
}

}  // namespace bitmill
