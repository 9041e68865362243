#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "bitmill/tensor.h"
#include "graph/op.h"

namespace bitmill {

/// A tensor known before the model runs. A small one holds its elements. A large one holds only
/// the way to get them: a place in a file, or an operator over other constants. So folding costs
/// nothing until a kernel packs the result, and no unpacked copy stays in memory.
class Constant {
 public:
  /// Constants of up to this many elements are computed at once and compared by value.
  static constexpr Index kSmall = 256;

  /// Fills its second argument with the elements' bytes from the first on.
  using Reader = std::function<void(Index, std::span<std::byte>)>;

  struct Recipe {
    Op op;
    std::vector<ConstantPtr> inputs;
  };

  static ConstantPtr of(Tensor tensor);
  /// `read` is called each time that the elements are needed.
  static ConstantPtr stored(const TensorType& type, Reader read, bool is_external = false);
  /// The results of `op`. An absent input is null.
  static std::vector<ConstantPtr> fold(const Op& op, const std::vector<ConstantPtr>& inputs,
                                       const std::vector<TensorType>& types);

  const TensorType& type() const { return type_; }

  /// How it is made. A small constant remembers that only if it comes from 8-bit integers, so that
  /// rules can find the codes behind quantized weights of any size.
  const std::optional<Recipe>& recipe() const { return recipe_; }

  bool is_from_codes() const { return is_from_codes_; }

  Tensor load() const;
  /// The same, into memory of the caller's.
  void load_into(const Tensor& target) const;

  /// If this is a part of a stored constant, keeps that one in memory from now on. It is for tables
  /// of which each input shape takes another part, such as position embeddings.
  void keep_larger_sources() const;

  /// Whether it lies in a data file beside the model. Such a file may stay in use while the model
  /// runs, for `read` to fetch parts of it.
  bool is_external() const { return is_external_; }
  /// Only for one without a recipe.
  void read(Index first_byte, std::span<std::byte> into) const;

  /// Equal constants have equal elements. Large ones are equal if they are made in the same way,
  /// which lets the plans for different input shapes find each other's packed weights.
  bool operator==(const Constant& other) const;
  std::size_t hash() const { return hash_; }

 private:
  explicit Constant(const TensorType& type);
  void hold(Tensor elements);
  bool is_small() const { return elements_ && type_.size() <= kSmall; }

  TensorType type_;
  std::size_t hash_;
  mutable std::optional<Tensor> elements_;
  Reader read_;
  bool is_external_ = false;
  bool is_from_codes_ = false;
  std::optional<Recipe> recipe_;
  int steps_ = 0;  ///< Operators that `load` evaluates.
};

}  // namespace bitmill
