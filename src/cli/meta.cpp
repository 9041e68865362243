#include "cli/meta.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/file.h"
#include "graph/convert.h"
#include "ops/boxes.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/notation.h"
#include "ops/reduction.h"
#include "ops/resize.h"

namespace bitmill::cli {
namespace {

using Parameters = const YAML::Node&;

/// Turns yaml-cpp's errors into ours.
auto reading(const std::string& place, auto&& action) {
  return within(place, [&] {
    try {
      return action();
    } catch (const YAML::Exception& error) {
      fail("{}", error.what());
    }
  });
}

Value resized(Value x, Parameters given, const Resize& how) {
  const auto size = given["size"].as<std::array<Index, 2>>();
  return make(how, {x, {}, integers(x, {size[0], size[1]}), integers(x, {1, 2}), {}});
}

/// It picks the pixels that Pillow does, on which such models are trained.
Value nearest(Value x, Parameters given) {
  const auto filter = given["resample"].as<std::string>("NEAREST");
  if (filter != "NEAREST") unsupported("resample {} is not supported", filter);
  return resized(x, given,
                 {Resize::Filter::nearest, Resize::Mapping::tf_half_pixel, Resize::Rounding::down});
}

Value bilinear(Value x, Parameters given) {
  return resized(x, given,
                 {Resize::Filter::linear, given["compatible_tensorflow_v1"].as<bool>(true)
                                              ? Resize::Mapping::align_corners
                                              : Resize::Mapping::half_pixel});
}

Value standardized(Value picture, Parameters /*given*/) {
  const auto mean = [](Value x) { return reduce(Reducer::mean, x, Dims::range(0, x.rank())); };
  const Value x = convert(picture, DType::f32) - mean(convert(picture, DType::f32));
  return x / maximum(square_root(mean(x * x)), 1 / std::sqrt(x.size()));
}

/// Each anchor of each cell has class scores, a confidence, and a box relative to both.
Value yolo_boxes(Value x, Parameters given) {
  constexpr Index kCell = 32;
  const auto size = given["image_size"].as<std::array<Index, 2>>();
  const auto anchors = given["anchors"].as<std::vector<std::array<float, 2>>>();
  if (given["data_format"].as<std::string>("NHWC") == "NCHW") x = transpose(x, {0, 2, 3, 1});
  const Shape grid{size[0] / kCell, size[1] / kCell, std::ssize(anchors)};
  const Index count = grid.product();
  require(count > 0 && x.size() % count == 0 && x.size() / count > 5,
          "{} does not fit {} cells and anchors", x.shape(), grid);
  const Index classes = x.size() / count - 5;
  x = reshape(x, {count, classes + 5});

  std::vector<float> priors;
  for_each_index(grid, [&](const Dims& at) {
    priors.insert(priors.end(), {static_cast<float>(at[1]), static_cast<float>(at[0]),
                                 anchors[at[2]][0], anchors[at[2]][1]});
  });
  const Value prior = x.graph().constant(Tensor::of({count, 4}, priors));
  const Value centres = (sigmoid(slice(x, 1, classes + 1, 2)) + slice(prior, 1, 0, 2)) * kCell;
  const Value sides = exponential(slice(x, 1, classes + 3, 2)) * slice(prior, 1, 2, 2) * kCell;
  const Value scores =
      make(Softmax{}, {slice(x, 1, 0, classes)}) * sigmoid(slice(x, 1, classes, 1));
  Values rows;
  for (Index label = 0; label < classes; ++label) {
    const Value labels = broadcast(literal(x, static_cast<double>(label)), {count, 1});
    rows.push_back(
        make(Concat{1}, {centres - sides / 2, sides, labels, slice(scores, 1, label, 1)}));
  }
  return make(Concat{0}, rows);
}

struct Row {
  float left, top, width, height, label, score;
};
using Rows = std::vector<Row>;

Rows rows_of(Value x) {
  require(x.rank() == 2 && x.shape()[1] == 6 && x.dtype() == DType::f32,
          "it takes rows of boxes, not {}", x.type());
  Rows rows(x.shape()[0]);
  x.constant()->load_into({x.type(), rows.data()});
  return rows;
}

Value value_of(const Rows& rows, Graph& graph) {
  const Tensor tensor({DType::f32, {std::ssize(rows), 6}});
  std::ranges::copy(std::as_bytes(std::span(rows)), tensor.raw());
  return graph.constant(tensor);
}

Value without_low_scores(Value x, Parameters given) {
  Rows rows = rows_of(x);
  std::erase_if(rows, [least = given["threshold"].as<float>()](const Row& row) {
    return !(row.score > least);
  });
  return value_of(rows, x.graph());
}

Value suppressed(Value x, Parameters given) {
  const Rows rows = rows_of(x);
  const Suppression suppression{.most_overlap = given["iou_threshold"].as<float>(),
                                .most_kept = given["max_output_size"].as<Index>(100),
                                .or_equal = true};
  const bool per_class = given["per_class"].as<bool>(true);
  std::map<float, Candidates> rivals;
  for (Index i = 0; const Row& row : rows) {
    rivals[per_class ? row.label : 0].push_back({i++, row.score});
  }
  const Boxes boxes = [&](Index i) {
    const Row& row = rows[i];
    return Box{{row.left, row.top}, {row.left + row.width, row.top + row.height}};
  };
  Rows kept;
  for (const auto& entry : rivals) {
    for (const Candidate& one : suppression.apply(boxes, entry.second)) {
      kept.push_back(rows[one.box]);
    }
  }
  return value_of(kept, x.graph());
}

const std::map<std::string_view, Value (*)(Value, Parameters)> kSteps = {
    {"Bilinear", bilinear},
    {"DivideBy255", [](Value x, Parameters) { return convert(x, DType::f32) / 255; }},
    {"ExcludeLowScoreBox", without_low_scores},
    {"FormatYoloV2", yolo_boxes},
    {"NMS", suppressed},
    {"PerImageStandardization", standardized},
    {"Resize", nearest},
    {"ResizeWithGtBoxes", nearest},
    {"ResizeWithJoints", nearest},
    {"ResizeWithMask", nearest},
    {"Softmax", [](Value x, Parameters) { return make(Softmax{}, {x}); }},
};

}  // namespace

Meta::Meta(const std::string& path) : path_(path) {
  reading(path, [&] {
    const YAML::Node file = YAML::Load(std::string(File(path).map().bytes));
    require(file.IsMap() && file["PRE_PROCESSOR"], "it has no PRE_PROCESSOR");
    for (const YAML::Node& name : file["CLASSES"]) classes_.push_back(name.as<std::string>());
    has_channels_first_ = file["DATA_FORMAT"].as<std::string>("NHWC") == "NCHW";
    for (const auto& [key, steps] :
         {std::pair("PRE_PROCESSOR", &before_), std::pair("POST_PROCESSOR", &after_)}) {
      for (const YAML::Node& step : file[key]) {
        require(step.IsMap() && step.size() == 1, "each step of {} must have one name", key);
        steps->push_back({step.begin()->first.as<std::string>(), step.begin()->second});
      }
    }
  });
}

std::optional<Meta> Meta::beside(const std::filesystem::path& model) {
  std::error_code ignored;
  std::filesystem::path path = std::filesystem::path(model).replace_extension(".meta.yaml");
  if (!exists(path, ignored) && model.extension() == ".pb") path.replace_filename("meta.yaml");
  return exists(path, ignored) ? std::optional(Meta(path)) : std::nullopt;
}

bool Meta::finds_boxes() const {
  return std::ranges::count(after_, "FormatYoloV2", &Step::name) > 0;
}

Tensor Meta::process_picture(const Tensor& picture) const {
  const Tensor x =
      convert(apply(before_, picture.reshaped(with_rank(picture.shape(), 4))), DType::f32);
  return has_channels_first_ ? copy_view(x, Layout::dense(x.shape()).pick({0, 3, 1, 2})) : x;
}

Tensor Meta::process_result(const Tensor& result) const { return apply(after_, result); }

/// Operators on constants fold, so each step is a formula.
Tensor Meta::apply(const std::vector<Step>& steps, Tensor x) const {
  for (const Step& step : steps) {
    x = reading(fmt::format("{}: {}", path_, step.name), [&] {
      if (!kSteps.contains(step.name)) {
        unsupported("the step is not supported; --no-meta runs the model alone");
      }
      Graph graph;
      return kSteps.at(step.name)(graph.constant(x), step.parameters).constant()->load();
    });
  }
  return x;
}

}  // namespace bitmill::cli
