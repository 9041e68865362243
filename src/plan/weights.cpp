#include "plan/weights.h"

namespace bitmill {

void Weights::require_room_for(Index bytes) const {
  if (max_bytes_ && bytes_ + bytes > *max_bytes_) {
    over_limit("it needs at least {} bytes, over the memory limit of {}", bytes_ + bytes,
               *max_bytes_);
  }
}

std::shared_ptr<const Tensor> Weights::find_or_make(Key key, Index bytes,
                                                    const std::function<Tensor()>& make) {
  std::weak_ptr<const Tensor>& entry = copies_[std::move(key)];
  std::shared_ptr<const Tensor> copy = entry.lock();
  if (copy) return copy;
  require_room_for(bytes);
  entry = copy = std::make_shared<const Tensor>(make());
  bytes_ += bytes;
  return copy;
}

std::shared_ptr<const Tensor> Weights::plain(const ConstantPtr& constant) {
  return find_or_make({constant, ""}, constant->type().bytes(), [&] {
    constant->keep_larger_sources();
    return constant->load();
  });
}

std::shared_ptr<const Tensor> Weights::packed(const ConstantPtr& constant, std::string layout,
                                              const TensorType& type, const Pack& pack) {
  return find_or_make({constant, std::move(layout)}, type.bytes(), [&] {
    Tensor copy = slab_.allocate(type);
    pack(constant->load().raw(), copy.data<float>());
    return copy;
  });
}

void Weights::forget_unused() {
  std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
  bytes_ = 0;
  for (const auto& entry : copies_) {
    if (const auto copy = entry.second.lock()) bytes_ += copy->type().bytes();
  }
}

}  // namespace bitmill
