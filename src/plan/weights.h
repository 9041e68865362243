#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/memory.h"
#include "graph/constant.h"

namespace bitmill {

/// Lets all the plans of a model share one copy of each constant in each layout. A copy lives as
/// long as some plan holds it.
class Weights {
 public:
  using Pack = std::function<void(const void* plain, float* packed)>;

  explicit Weights(std::optional<Index> max_bytes = {}) : max_bytes_(max_bytes) {}

  /// Throws if so many more bytes would take the model over its limit.
  void require_room_for(Index bytes) const;

  std::shared_ptr<const Tensor> plain(const ConstantPtr& constant);

  /// `layout` must tell apart all the ways in which one constant may be packed.
  std::shared_ptr<const Tensor> packed(const ConstantPtr& constant, std::string layout,
                                       const TensorType& type, const Pack& pack);

  void forget_unused();

 private:
  struct Key {
    ConstantPtr constant;
    std::string layout;
    bool operator==(const Key& other) const {
      return layout == other.layout && *constant == *other.constant;
    }
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return key.constant->hash(); }
  };

  std::shared_ptr<const Tensor> find_or_make(Key key, Index bytes,
                                             const std::function<Tensor()>& make);

  std::unordered_map<Key, std::weak_ptr<const Tensor>, KeyHash> copies_;

  Slab slab_;
  std::optional<Index> max_bytes_;
  Index bytes_ = 0;
};

}  // namespace bitmill
