#include "ops/random.h"
#include "core/dispatch.h"
#include "ops/notation.h"

namespace bitmill {
namespace {

using Word = std::uint32_t;

class Philox {
 public:
  Philox(const RandomUniform& op, std::uint64_t first_block) : op_(op), block_(first_block) {}

  std::uint64_t next() {
    if (used_ == words_.size()) refill();
    return words_[used_++];
  }

 private:
  static Word low(std::uint64_t x) { return static_cast<Word>(x); }
  static Word high(std::uint64_t x) { return static_cast<Word>(x >> 32); }

  void refill() {
    words_ = {low(block_), high(block_), low(op_.stream), high(op_.stream)};
    for (Word round = 0; round < 10; ++round) {
      const std::uint64_t p = std::uint64_t{0xD2511F53} * words_[0];
      const std::uint64_t q = std::uint64_t{0xCD9E8D57} * words_[2];
      words_ = {high(q) ^ words_[1] ^ (low(op_.key) + round * 0x9E3779B9), low(q),
                high(p) ^ words_[3] ^ (high(op_.key) + round * 0xBB67AE85), low(p)};
    }
    ++block_;
    used_ = 0;
  }

  RandomUniform op_;
  std::uint64_t block_;
  std::array<Word, 4> words_{};
  std::size_t used_ = 4;
};

template <class T>
T sample(Philox& philox, T low, T high) {
  std::uint64_t bits = philox.next();
  if constexpr (std::is_integral_v<T>) {
    if (sizeof(T) == 8) bits |= philox.next() << 32;
    require(low < high, "there is no number from {} up to {}", low, high);
    return static_cast<T>(bits % (static_cast<std::uint64_t>(high) - low) + low);
  } else {
    if (sizeof(T) == 8) bits = bits << 32 | philox.next();
    // Its bits after the point are random. Each step rounds to T.
    using Real = std::conditional_t<sizeof(T) == 8, double, float>;
    constexpr int kDigits =
        sizeof(T) > 2 ? std::numeric_limits<Real>::digits - 1 : (std::is_same_v<T, Half> ? 10 : 7);
    constexpr std::uint64_t kOne = std::uint64_t{1} << kDigits;
    const auto rounded = [](Real x) { return static_cast<Real>(static_cast<T>(x)); };
    const Real range = rounded(static_cast<Real>(high) - static_cast<Real>(low));
    return static_cast<T>(rounded(static_cast<Real>(bits % kOne) / kOne * range) +
                          static_cast<Real>(low));
  }
}

}  // namespace

TensorType RandomUniform::infer(Value /*draw*/, Value low, Value high, Value shape) const {
  require_same_dtype(low, high);
  return {low.dtype(), to_dims(shape)};
}

void RandomUniform::evaluate(const Tensor& draw, const Tensor& low, const Tensor& high,
                             const Tensor& /*shape*/, const Tensor& y) const {
  Philox philox(*this, only_element<Index>(draw) * 256 * y.size());
  dispatch(y.dtype(), [&]<class T>(Tag<T>) {
    const auto least = only_element<T>(low);
    const auto limit = only_element<T>(high);
    for (T& element : y.values<T>()) element = sample(philox, least, limit);
  });
}

}  // namespace bitmill
