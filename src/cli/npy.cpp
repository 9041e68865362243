#include "cli/npy.h"

#include <zip.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <list>
#include <memory>

#include "core/arithmetic.h"
#include "core/check.h"
#include "core/layout.h"
#include "graph/convert.h"

namespace bitmill::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kExtension = ".npy";

/// NumPy's code for a type, without the byte order: "f4".
std::string code_of(DType dtype) {
  return fmt::format("{}{}", to_string(dtype)[0], size_of(dtype));
}

DType dtype_of_code(std::string_view code) {
  for (int i = 0; i <= static_cast<int>(DType::f64); ++i) {
    if (code_of(static_cast<DType>(i)) == code) return static_cast<DType>(i);
  }
  unsupported("element type '{}' is not supported", code);
}

/// In the header's Python dictionary, the text between `open` and `close` after `key`.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t name = header.find(fmt::format("'{}'", key));
  const std::size_t start = header.find(open, header.find(':', name));
  const std::size_t end = header.find(close, start + 1);
  require(start != std::string_view::npos && end != std::string_view::npos, "its header has no {}",
          key);
  return header.substr(start + 1, end - start - 1);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (const char* next = text.begin(); next != text.end();) {
    if (*next == ' ' || *next == ',' || *next == 'L') {
      ++next;
      continue;
    }
    Index extent = 0;
    const auto [end, error] = std::from_chars(next, text.end(), extent);
    require(error == std::errc(), "its header has the bad shape ({})", text);
    shape.push_back(extent);
    next = end;
  }
  return shape;
}

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::filesystem::path& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string message = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("{}", message);
}

std::string read_entry(zip_t* archive, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0),
                                                                zip_fclose);
  if (!file) fail("{}", zip_strerror(archive));
  std::string bytes;
  std::string chunk(1 << 16, '\0');
  while (const zip_int64_t count = zip_fread(file.get(), chunk.data(), chunk.size())) {
    if (count < 0) fail("{}", zip_file_strerror(file.get()));
    bytes.append(chunk, 0, count);
  }
  return bytes;
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  require(bytes.starts_with(kMagic) && bytes.size() >= 12, "not a .npy file");
  const std::size_t length_bytes = bytes[kMagic.size()] == 1 ? 2 : 4;
  std::size_t length = 0;
  std::memcpy(&length, bytes.data() + 8, length_bytes);
  bytes.remove_prefix(8 + length_bytes);
  require(length <= bytes.size(), "the file is cut short in its header");
  const std::string_view header = bytes.substr(0, length);
  bytes.remove_prefix(length);

  const std::string_view code = field(header, "descr", '\'', '\'');
  const TensorType type{dtype_of_code(code.substr(code.empty() ? 0 : 1)),
                        parse_shape(field(header, "shape", '(', ')'))};
  require(type.bytes() <= std::ssize(bytes),
          "the file is cut short: {} needs {} bytes, but it has {}", type, type.bytes(),
          bytes.size());
  Tensor tensor(type);
  std::memcpy(tensor.raw(), bytes.data(), type.bytes());
  const int size = size_of(type.dtype);
  for (Index at = 0; code[0] == '>' && at < type.bytes(); at += size) {
    std::reverse(tensor.raw() + at, tensor.raw() + at + size);
  }
  if (header.find("True") == std::string_view::npos) {
    return tensor;  // The only flag: fortran_order.
  }

  Dims reversed = Dims::range(0, type.shape.size());
  std::reverse(reversed.begin(), reversed.end());
  return copy_view(tensor, Layout::dense(type.shape.pick(reversed)).pick(reversed));
}

std::string encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16) {
    return encode_npy(convert(tensor, DType::f32));  // It has no code.
  }
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                                   code_of(tensor.dtype()), fmt::join(tensor.shape(), ", "),
                                   tensor.rank() == 1 ? "," : "");
  header.resize(round_up(10 + std::ssize(header) + 1, 64) - 10 - 1, ' ');
  header += '\n';
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  return bytes.append(header).append(reinterpret_cast<const char*>(tensor.raw()),
                                     tensor.bytes().size());
}

NamedTensors read_npz(const std::filesystem::path& path) {
  const Archive archive = open_archive(path, ZIP_RDONLY);
  NamedTensors tensors;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* stored_name = zip_get_name(archive.get(), i, 0);
    std::string_view name = stored_name == nullptr ? "" : stored_name;
    if (name.ends_with(kExtension)) name.remove_suffix(kExtension.size());
    tensors.emplace(name, within(name, [&] { return decode_npy(read_entry(archive.get(), i)); }));
  }
  return tensors;
}

void write_npz(const std::filesystem::path& path, const NamedTensors& tensors) {
  std::list<std::string> entries;  // libzip reads them when it closes the archive.
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
  for (const auto& [name, tensor] : tensors) {
    const std::string& bytes = entries.emplace_back(encode_npy(tensor));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + std::string(kExtension)).c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
      fail("{}", zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0) fail("{}", zip_strerror(archive.get()));
  std::ignore = archive.release();  // A successful close has freed it.
}

}  // namespace bitmill::cli
