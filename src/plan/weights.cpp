#include "plan/weights.h"

namespace bitmill {

std::shared_ptr<const Tensor> Weights::find_or_make(Key key, const std::function<Tensor()>& make) {
  std::weak_ptr<const Tensor>& entry = copies_[std::move(key)];
  std::shared_ptr<const Tensor> copy = entry.lock();
  if (!copy) entry = copy = std::make_shared<const Tensor>(make());
  return copy;
}

std::shared_ptr<const Tensor> Weights::plain(const ConstantPtr& constant) {
  return find_or_make({constant, ""}, [&] {
    constant->keep_larger_sources();
    return constant->load();
  });
}

std::shared_ptr<const Tensor> Weights::packed(const ConstantPtr& constant, std::string layout,
                                              const TensorType& type, const Pack& pack) {
  return find_or_make({constant, std::move(layout)}, [&] {
    Tensor copy = slab_.allocate(type);
    pack(constant->load().raw(), copy.data<float>());
    return copy;
  });
}

void Weights::forget_unused() {
  std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace bitmill
