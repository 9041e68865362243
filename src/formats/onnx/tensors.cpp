#include "formats/onnx/tensors.h"

#include <array>

#include <charconv>

#include "core/dispatch.h"
#include "formats/stored.h"
#include "ops/packing.h"

namespace bitmill::onnx {
namespace {

namespace fs = std::filesystem;

Tensor from_typed_fields(const TensorProto& proto, const TensorType& type) {
  if (type.dtype == DType::f32) return Tensor::of(type.shape, proto.floats);
  if (type.dtype == DType::f64) return Tensor::of(type.shape, proto.doubles);
  Tensor tensor;
  dispatch_width(type.dtype, [&]<class T>(Tag<T>) {
    std::vector<T> values;
    for (const Index value : proto.integers) {
      values.push_back(static_cast<T>(type.dtype == DType::boolean ? Index{value != 0} : value));
    }
    const auto bits = std::make_shared<Tensor>(Tensor::of(type.shape, values));
    tensor = Tensor(type, bits->raw(), bits);
  });
  return tensor;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

DType to_dtype(Index data_type) {
  constexpr std::array<std::string_view, 17> kNames = {
      "undefined", "float32", "uint8",     "int8",       "uint16",  "int16",
      "int32",     "int64",   "string",    "bool",       "float16", "float64",
      "uint32",    "uint64",  "complex64", "complex128", "bfloat16"};
  if (data_type < 0 || data_type >= std::ssize(kNames)) {
    unsupported("element type number {} is not supported", data_type);
  }
  const std::optional<DType> dtype = parse_dtype(kNames[data_type]);
  if (!dtype) unsupported("element type {} is not supported", kNames[data_type]);
  return *dtype;
}

ConstantPtr TensorReader::read(const TensorProto& tensor) {
  constexpr Index kUint4 = 21;
  constexpr Index kInt4 = 22;
  const Shape shape(tensor.dims.begin(), tensor.dims.end());
  if (tensor.data_type != kUint4 && tensor.data_type != kInt4) {
    return read_as(tensor, {to_dtype(tensor.data_type), shape});
  }
  const Packing packing{4, tensor.data_type == kInt4};
  const TensorType type{packing.is_signed ? DType::i8 : DType::u8, shape};
  return Constant::fold(UnpackBits{packing, shape},
                        {read_as(tensor, {DType::u8, {packing.bytes_for(type.bytes())}})},
                        {type})[0];
}

ConstantPtr TensorReader::read_as(const TensorProto& tensor, const TensorType& type) {
  const Index bytes = type.bytes();
  if (!tensor.external_data.empty()) return read_external(tensor, type);
  if (!tensor.raw_data.empty()) {
    require(std::ssize(tensor.raw_data) == bytes, "{} needs {} bytes, but has {}", type, bytes,
            tensor.raw_data.size());
    return stored_in(file_, tensor.raw_data.data() - bytes_.data(), type, /*is_external=*/false);
  }
  const auto count =
      std::ssize(tensor.floats) + std::ssize(tensor.doubles) + std::ssize(tensor.integers);
  require(count == type.size(), "{} needs {} elements, but has {}", type, type.size(), count);
  return Constant::of(from_typed_fields(tensor, type));
}

ConstantPtr TensorReader::read_external(const TensorProto& tensor, const TensorType& type) {
  const auto number = [&](std::string_view key, Index value) {
    const auto entry = tensor.external_data.find(key);
    if (entry == tensor.external_data.end()) return value;
    const std::string_view text = entry->second;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    require(error == std::errc() && end == text.end() && value >= 0, "bad {} '{}'", key, text);
    return value;
  };
  require(tensor.external_data.contains("location"), "its external data has no location");
  const std::string_view location = tensor.external_data.at("location");
  return within(fmt::format("external data '{}'", location), [&] {
    const std::shared_ptr<const File> file = open_beside_model(location);
    const Index offset = number("offset", 0);
    const Index length = number("length", type.bytes());
    require(length == type.bytes(), "{} needs {} bytes, but has {}", type, type.bytes(), length);
    return stored_in(file, offset, type, /*is_external=*/true);
  });
}

std::shared_ptr<const File> TensorReader::open_beside_model(std::string_view location) {
  std::shared_ptr<const File>& file = external_files_[location];
  if (file) return file;
  // In Hugging Face's cache, the model and its data are both links into one other folder.
  std::error_code ignored;
  const fs::path folder = fs::canonical(fs::absolute(path_).parent_path(), ignored);
  const fs::path linked_folder = fs::canonical(path_, ignored).parent_path();
  const fs::path relative = fs::path(location).lexically_normal();
  const fs::path target = fs::weakly_canonical(folder / relative, ignored);
  require(!folder.empty() && !linked_folder.empty() && relative.is_relative() &&
              !relative.empty() && *relative.begin() != ".." &&
              (is_inside(target, folder) || is_inside(target, linked_folder)),
          "it lies outside the model's folder");
  file = std::make_shared<File>(target);
  return file;
}

}  // namespace bitmill::onnx
