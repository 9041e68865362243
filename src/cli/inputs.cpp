#include "cli/inputs.h"

#include <strings.h>

#include <charconv>
#include <random>

#include "cli/commands.h"
#include "cli/image.h"
#include "cli/npy.h"
#include "core/check.h"
#include "core/file.h"
#include "graph/convert.h"

namespace bitmill::cli {
namespace {

/// "NAME=VALUE", or just "VALUE".
struct Argument {
  explicit Argument(const std::string& text) : value(text) {
    std::error_code ignored;
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos || std::filesystem::exists(text, ignored)) return;
    name = text.substr(0, equals);
    value = text.substr(equals + 1);
  }

  bool has_extension(const char* extension) const {
    return strcasecmp(std::filesystem::path(value).extension().c_str(), extension) == 0;
  }

  std::string name;
  std::string value;
};

const TensorInfo& input_named(const std::vector<TensorInfo>& declared, const std::string& name) {
  const auto found = std::ranges::find(declared, name, &TensorInfo::name);
  if (found != declared.end()) return *found;
  std::string names;
  for (const TensorInfo& input : declared) {
    names += (names.empty() ? "'" : ", '") + input.name + "'";
  }
  fail("there is no input '{}'; the inputs are: {}", name, names);
}

Shape parse_shape(const std::string& text) {
  Shape shape;
  for (std::string_view rest = text; !rest.empty();) {
    Index extent = -1;
    rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), extent).ptr - rest.begin());
    if (extent < 0 || (!rest.empty() && rest[0] != 'x' && rest[0] != ',')) {
      throw UsageError(fmt::format("'{}' is not a shape like 1x3x224x224", text));
    }
    rest.remove_prefix(rest.empty() ? 0 : 1);
    shape.push_back(extent);
  }
  return shape;
}

}  // namespace

NamedTensors read_inputs(const std::vector<TensorInfo>& declared,
                         const std::vector<std::string>& files, const PixelOptions& pixels) {
  std::vector<Argument> arguments(files.begin(), files.end());
  std::stable_partition(arguments.begin(), arguments.end(), [](const Argument& argument) {
    return !argument.name.empty() || argument.has_extension(".npz");
  });

  NamedTensors inputs;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    require(inputs.emplace(name, tensor).second, "input '{}' is given twice", name);
  };
  const auto next_input = [&]() -> const TensorInfo& {
    const auto free = std::ranges::find_if(
        declared, [&](const TensorInfo& input) { return !inputs.contains(input.name); });
    require(free != declared.end(), "all {} of the model's inputs are given already",
            inputs.size());
    return *free;
  };
  for (const Argument& argument : arguments) {
    within(argument.value, [&] {
      if (argument.has_extension(".npz")) {
        require(argument.name.empty(), "an .npz file names its own arrays");
        for (const auto& [name, tensor] : read_npz(argument.value)) add(name, tensor);
        return;
      }
      const TensorInfo& input =
          argument.name.empty() ? next_input() : input_named(declared, argument.name);
      const File::Mapping file = File(argument.value).map();
      add(input.name, argument.has_extension(".npy")
                          ? decode_npy(file.bytes)
                          : image_to_input(decode_image(file.bytes), input, pixels));
    });
  }
  return inputs;
}

std::optional<std::vector<TensorType>> input_types(const Model& model,
                                                   const std::vector<std::string>& shapes) {
  std::map<std::string, Shape> given;
  for (const std::string& text : shapes) {
    const Argument argument(text);
    if (!argument.name.empty()) input_named(model.inputs(), argument.name);
    given[argument.name] = parse_shape(argument.value);
  }

  const bool all_static = std::ranges::all_of(model.inputs(), &TensorInfo::is_static);
  std::vector<TensorType> types;
  for (const TensorInfo& input : model.inputs()) {
    std::optional<Shape> shape = input.shape;
    if (shape && !shape->empty() && (*shape)[0] == TensorInfo::kDynamic) (*shape)[0] = 1;
    if (given.contains("") && (all_static || !input.is_static())) shape = given[""];
    if (given.contains(input.name)) shape = given[input.name];
    if (!shape || shape->contains(TensorInfo::kDynamic)) return std::nullopt;
    types.push_back({input.dtype, *shape});
  }
  return types;
}

NamedTensors made_up_inputs(const Model& model, const std::vector<TensorType>& types) {
  std::mt19937 random;  // NOLINT(cert-msc51-cpp): every run should get the same input.
  std::normal_distribution<float> noise;
  NamedTensors inputs;
  for (const TensorType& type : types) {
    const Tensor values({DType::f32, type.shape});
    for (float& value : values.values<float>()) value = is_float(type.dtype) ? noise(random) : 1;
    inputs.emplace(model.inputs()[inputs.size()].name, convert(values, type.dtype));
  }
  return inputs;
}

NamedTensors choose_inputs(const Model& model, const Arguments& arguments) {
  if (!arguments.inputs.empty()) return read_inputs(model.inputs(), arguments.inputs, {});
  const auto types = input_types(model, arguments.shapes);
  if (!types) throw UsageError("the model leaves input shapes open: give --shape, or input files");
  return made_up_inputs(model, *types);
}

std::vector<std::string> read_labels(const std::string& path) {
  const File::Mapping file = within(path, [&] { return File(path).map(); });
  std::string_view text = file.bytes;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.find('\0') != std::string_view::npos) fail("{}: save the labels as UTF-8 text", path);
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  require(!text.empty(), "{}: it has no labels", path);
  std::vector<std::string> labels;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    labels.emplace_back(line.substr(0, line.find_last_not_of(" \t") + 1));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  }
  return labels;
}

}  // namespace bitmill::cli
