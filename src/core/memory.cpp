#include "core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include <deque>
#include <mutex>
#include "core/arithmetic.h"
#include "core/check.h"

namespace bitmill {
namespace {

constexpr Index kHugePage = Index{2} << 20;
constexpr Index kSlabBlock = 128 * kHugePage;

[[noreturn]] void out_of_memory(Index bytes) {
  throw Error(Error::Kind::system, fmt::format("cannot allocate {} bytes", bytes));
}

}  // namespace

Memory allocate(Index bytes) {
  void* data = bytes < kCacheLine ? std::malloc(std::max<Index>(bytes, 1))
                                  : std::aligned_alloc(kCacheLine, round_up(bytes, kCacheLine));
  if (data == nullptr) out_of_memory(bytes);
  return {static_cast<std::byte*>(data), std::free};
}

Memory allocate_pages(Index bytes) {
  if (bytes < kHugePage / 4) return allocate(bytes);
  std::size_t used = round_up(bytes, kHugePage);
  const std::size_t mapped = used + kHugePage;  // Room to align; untouched pages cost nothing.
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) out_of_memory(bytes);
  void* data = base;
  std::size_t room = mapped;
  std::align(kHugePage, used, data, room);
  // A last huge page is worth it only if most of it is used.
  madvise(data, (bytes + kHugePage / 2) / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(data), [=](std::byte*) { munmap(base, mapped); }};
}

Tensor Slab::allocate(const TensorType& type) {
  const Index bytes = round_up(type.bytes(), kCacheLine);
  if (!block_ || used_ + bytes > capacity_) {
    // Blocks grow with the model, so that a small one does not pay for a huge page.
    capacity_ = std::max(bytes, std::clamp<Index>(16 * capacity_, 1 << 18, kSlabBlock));
    if (capacity_ >= kHugePage / 4) capacity_ = round_up(capacity_, kHugePage);
    block_ = allocate_pages(capacity_);
    used_ = 0;
  }
  return {type, block_.get() + std::exchange(used_, used_ + bytes), block_};
}

struct Recycler::Spares {
  std::mutex mutex;
  std::deque<std::pair<Index, Memory>> blocks;  ///< With their sizes, the oldest first.
};

std::shared_ptr<Recycler::Spares> Recycler::no_spares() { return std::make_shared<Spares>(); }

Tensor Recycler::allocate(const TensorType& type) {
  constexpr std::size_t kMostSpares = 4;
  if (type.bytes() < 4 * kHugePage) return Tensor(type);
  std::pair<Index, Memory> block(round_up(type.bytes(), kHugePage), nullptr);
  {
    const std::lock_guard lock(spares_->mutex);
    auto& blocks = spares_->blocks;
    auto spare = std::ranges::find(blocks, block.first, &decltype(block)::first);
    if (spare != blocks.end()) block = *spare;
    if (!blocks.empty()) blocks.erase(spare == blocks.end() ? blocks.begin() : spare);
  }
  if (!block.second) block.second = allocate_pages(block.first);
  const auto give_back = [block, home = std::weak_ptr(spares_)](const void* /*data*/) {
    const std::shared_ptr<Spares> spares = home.lock();
    if (!spares) return;
    const std::lock_guard lock(spares->mutex);
    if (spares->blocks.size() < kMostSpares) spares->blocks.push_back(block);
  };
  return {type, block.second.get(), {block.second.get(), give_back}};
}

}  // namespace bitmill
