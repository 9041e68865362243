// The C++ API, through its public header alone.
#include "bitmill/model.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <numeric>

namespace {

const std::filesystem::path kDigits = BITMILL_DEMO "/digits.onnx";

bitmill::NamedTensors grey_pictures(bitmill::Index count) {
  return {{"image", bitmill::Tensor::of({count, 1, 8, 8}, std::vector<float>(count * 64, 0.3F))}};
}

TEST(Model, DescribesItselfAndRuns) {
  const auto model = bitmill::Model::load(kDigits);
  EXPECT_EQ(describe_type(model.inputs().at(0)), "float32[?, 1, 8, 8]");
  const bitmill::Tensor output = model.run(grey_pictures(3)).at(0);
  EXPECT_EQ(output.shape(), (bitmill::Shape{3, 10}));
  const std::span<float> probabilities = output.values<float>();
  EXPECT_NEAR(std::accumulate(probabilities.begin(), probabilities.end(), 0.0), 3, 1e-5);
}

TEST(Model, IgnoresAndKeepsTheCallersRounding) {
  const auto model = bitmill::Model::load(kDigits);
  const bitmill::NamedTensors inputs = grey_pictures(1);
  const bitmill::Tensor usual = model.run(inputs)[0];
  std::fesetround(FE_UPWARD);
  const bitmill::Tensor unusual = model.run(inputs)[0];
  const volatile float tiny = 1e-20F;
  const volatile float sum = 1 + tiny;
  const volatile float denormal = tiny * tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(sum, 1);
  EXPECT_GT(denormal, 0);
  EXPECT_TRUE(std::ranges::equal(usual.bytes(), unusual.bytes()));
}

TEST(Model, ErrorsHaveKinds) {
  const auto kind_of = [](auto action) -> std::optional<bitmill::Error::Kind> {
    try {
      action();
    } catch (const bitmill::Error& error) {
      return error.kind();
    }
    return std::nullopt;
  };
  using Kind = bitmill::Error::Kind;
  EXPECT_EQ(kind_of([] { bitmill::Model::load("absent.onnx"); }), Kind::system);
  EXPECT_EQ(kind_of([] { bitmill::Model::load(kDigits).run({}); }), Kind::invalid);
  EXPECT_EQ(kind_of([] { bitmill::Model::load(kDigits, {.device = "abacus"}); }),
            Kind::unsupported);
}

}  // namespace
