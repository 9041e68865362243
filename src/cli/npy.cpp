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

/// Reads on from where it has got to. `owner` keeps the bytes alive.
auto reader_of(std::span<const std::byte> bytes, Tensor owner = {}) {
  return [bytes, owner = std::move(owner)](std::span<std::byte> into) mutable {
    std::ranges::copy(bytes.first(into.size()), into.begin());
    bytes = bytes.subspan(into.size());
  };
}

}  // namespace

ArrayStream::ArrayStream(std::function<void(std::span<std::byte>)> read, std::uint64_t size)
    : read_(std::move(read)) {
  const auto take = [&](std::size_t count) {
    constexpr std::size_t kLongestHeader = 1 << 20;
    require(count <= size && count <= kLongestHeader, "the file is cut short in its header");
    size -= count;
    std::string text(count, '\0');
    read_(std::as_writable_bytes(std::span(text)));
    return text;
  };
  const std::string start = size >= 12 ? take(8) : "";
  require(start.starts_with(kMagic), "not a .npy file");
  const std::string length_bytes = take(start[kMagic.size()] == 1 ? 2 : 4);
  std::size_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string header = take(length);

  const std::string_view code = field(header, "descr", '\'', '\'');
  type_ = {dtype_of_code(code.substr(code.empty() ? 0 : 1)),
           parse_shape(field(header, "shape", '(', ')'))};
  is_big_endian_ = code[0] == '>';
  require(static_cast<std::uint64_t>(type_.bytes()) <= size,
          "the file is cut short: {} needs {} bytes, but it has {}", type_, type_.bytes(), size);
  if (header.find("True") == std::string::npos) return;  // The only flag: fortran_order.

  const Tensor stored(type_);
  read_(stored.bytes());
  Dims reversed = Dims::range(0, type_.shape.size());
  std::reverse(reversed.begin(), reversed.end());
  const Tensor in_rows =
      copy_view(stored, Layout::dense(type_.shape.pick(reversed)).pick(reversed));
  read_ = reader_of(in_rows.bytes(), in_rows);
}

Tensor ArrayStream::next(const Shape& shape) {
  Tensor tensor({type_.dtype, shape});
  read_(tensor.bytes());
  const int size = size_of(type_.dtype);
  for (Index at = 0; is_big_endian_ && at < tensor.type().bytes(); at += size) {
    std::reverse(tensor.raw() + at, tensor.raw() + at + size);
  }
  return tensor;
}

Tensor decode_npy(std::string_view bytes) {
  ArrayStream array(reader_of(std::as_bytes(std::span(bytes))), bytes.size());
  return array.next(array.type().shape);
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

NpzReader::NpzReader(const std::filesystem::path& path)
    : archive_(open_archive(path, ZIP_RDONLY)) {}

std::vector<std::string> NpzReader::names() const {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    const char* stored_name = zip_get_name(archive_.get(), i, 0);
    std::string_view name = stored_name == nullptr ? "" : stored_name;
    if (name.ends_with(kExtension)) name.remove_suffix(kExtension.size());
    names.emplace_back(name);
  }
  return names;
}

std::unique_ptr<ArrayStream> NpzReader::open(const std::string& name) const {
  const std::vector<std::string> all = names();
  const auto index = std::ranges::find(all, name) - all.begin();
  zip_stat_t status;
  zip_file_t* opened = zip_stat_index(archive_.get(), index, 0, &status) == 0
                           ? zip_fopen_index(archive_.get(), index, 0)
                           : nullptr;
  if (opened == nullptr) fail("{}: {}", name, zip_strerror(archive_.get()));
  auto read = [file = std::shared_ptr<zip_file_t>(opened, zip_fclose),
               left = status.size](std::span<std::byte> into) mutable {
    char beyond = 0;  // libzip compares the checksum when it is asked for more.
    left -= into.size();
    if ((!into.empty() && zip_fread(file.get(), into.data(), into.size()) != std::ssize(into)) ||
        (left == 0 && zip_fread(file.get(), &beyond, 1) < 0)) {
      fail("the array is damaged: {}", zip_file_strerror(file.get()));
    }
  };
  return within(name, [&] { return std::make_unique<ArrayStream>(read, status.size); });
}

NamedTensors read_npz(const std::filesystem::path& path) {
  const NpzReader archive(path);
  NamedTensors tensors;
  for (const std::string& name : archive.names()) {
    const std::unique_ptr<ArrayStream> array = archive.open(name);
    tensors.emplace(name, within(name, [&] { return array->next(array->type().shape); }));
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
