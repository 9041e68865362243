#include <zlib.h>
#include <cstring>
#include <map>
#include "formats/bml/attributes.h"
#include "formats/bml/bml.h"
#include "formats/operands.h"
#include "formats/stored.h"

namespace bitmill::bml {
namespace {

/// It reads the file in pieces, since mapped pages would count as the process's memory.
std::uint32_t checksum_of(const File& file, Index length) {
  std::vector<std::byte> room(std::min<Index>(length, 256 << 10));
  std::uint32_t checksum = 0;
  for (Index at = 0; at < length; at += std::ssize(room)) {
    const std::span piece = std::span(room).first(std::min(length - at, std::ssize(room)));
    file.read(at, piece);
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  }
  return checksum;
}

std::vector<std::uint8_t> checked_index(const File& file, std::string_view bytes) {
  require(bytes.starts_with(kMagic), "it is not a .bml file");
  Trailer trailer{};
  const std::size_t end = bytes.size() - sizeof trailer;
  const bool has_trailer = bytes.size() >= kMagic.size() + sizeof trailer;
  if (has_trailer) std::memcpy(&trailer, bytes.data() + end, sizeof trailer);
  require(has_trailer &&
              trailer.checksum == checksum_of(file, file.size() - Index{sizeof trailer.checksum}),
          "the file is damaged or cut short: its checksum is wrong");
  if (trailer.version > kVersion) {
    unsupported(
        "the file has format version {}, and needs a newer bitmill; this one reads up to {}",
        trailer.version, kVersion);
  }
  constexpr std::uint64_t kMostInflation = 1032;  // Deflate's own limit.
  const std::string_view deflated =
      bytes.substr(0, end).substr(std::min<std::size_t>(trailer.index_offset, end));
  uLongf size = std::min<std::uint64_t>(
      {trailer.index_bytes, kMostInflation * deflated.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1});
  std::vector<std::uint8_t> index(size);
  std::vector<std::uint8_t> visited;
  require(uncompress(index.data(), &size, reinterpret_cast<const Bytef*>(deflated.data()),
                     deflated.size()) == Z_OK &&
              size == trailer.index_bytes &&
              flexbuffers::VerifyBuffer(index.data(), size, &visited),
          "the file is damaged: its index is malformed");
  return index;
}

class Reader {
 public:
  explicit Reader(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  ImportedModel read(const flexbuffers::Map& index) {
    ImportedModel model{.inputs = field<std::vector<TensorInfo>>(index, "inputs"),
                        .outputs = field<std::vector<TensorInfo>>(index, "outputs"),
                        .memory = field<ModelMemory>(index, "memory")};
    for_each_map(index["operator_counts"], [&](const flexbuffers::Map& entry) {
      model.operator_counts[field<std::string>(entry, "op")] = field<int>(entry, "count");
    });
    model.runs_by_sample = index["runs_by_sample"].AsBool();
    model.is_exact = index["is_exact"].AsBool();
    if (!index["prepaid"].IsNull()) {
      for_each_map(index["prepaid"], [&](const flexbuffers::Map& node) {
        model.prepaid.push_back({field<std::string>(node, "name"), field<std::string>(node, "op"),
                                 field<Index>(node, "iops"), field<Index>(node, "cvm_ops")});
        require(std::min(model.prepaid.back().iops, model.prepaid.back().cvm_ops) >= 0,
                "a cost is negative");
      });
    }
    model.is_all_prepaid = index["is_all_prepaid"].AsBool();
    std::size_t left = list_of(index["graphs"]).size();
    for_each_map(index["graphs"], [&](const flexbuffers::Map& graph) {
      model.source = read_graph(graph);
      if (--left > 0) bodies_.push_back(std::make_shared<Source>(std::exchange(model.source, {})));
    });
    require_signature_to_fit(model);
    return model;
  }

 private:
  template <class T>
  T field(const flexbuffers::Map& map, const char* name) const {
    T value{};
    within(name, [&] { AttributeReader{{}, bodies_}.read(map[name], value); });
    return value;
  }

  static void for_each_map(flexbuffers::Reference maps, auto&& visit) {
    const flexbuffers::Vector list = list_of(maps);
    for (std::size_t i = 0; i < list.size(); ++i) visit(list[i].AsMap());
  }

  static void require_signature_to_fit(const ImportedModel& model) {
    std::vector<std::size_t> hidden = model.memory.variables;
    for (const auto& place : {model.memory.run_number, model.memory.is_fresh}) {
      if (place) hidden.push_back(*place);
    }
    std::ranges::sort(hidden);
    std::size_t count = model.inputs.size();
    const bool follow_on =
        std::ranges::all_of(hidden, [&](std::size_t place) { return place == count++; });
    const Graph& graph = *model.source.graph;
    require(follow_on && graph.inputs().size() == count &&
                graph.outputs.size() == model.outputs.size() + model.memory.variables.size(),
            "the file is damaged: its graph does not fit its inputs and outputs");
  }

  Source read_graph(const flexbuffers::Map& map) {
    Source source{.decides_shapes = field<std::vector<bool>>(map, "decides_shapes")};
    Graph& graph = *source.graph;
    Values values;
    const auto value_at = [&](Index number) {
      require(number >= 0 && number < std::ssize(values), "there is no value {}", number);
      return values[number];
    };
    const auto inputs = field<Index>(map, "inputs");
    require(inputs <= file_->size(), "there cannot be {} inputs", inputs);
    while (std::ssize(values) < inputs) values.push_back(graph.input());
    for_each_map(map["nodes"], [&](const flexbuffers::Map& node) {
      if (node["op"].IsNull()) {
        return values.push_back(
            graph.constant(stored_in(file_, field<Index>(node, "offset"),
                                     field<TensorType>(node, "type"), /*is_external=*/true)));
      }
      graph.origin = origin_of(node);
      within(describe(graph.origin), [&] {
        Values operands;
        for (const Index number : field<std::vector<Index>>(node, "inputs")) {
          operands.push_back(number == -1 ? Value() : value_at(number));
        }
        require(!operands.empty(), "it has no inputs");
        std::ranges::copy(
            graph.add(read_operator(text_of(node["op"]), node["attributes"], bodies_), operands),
            std::back_inserter(values));
      });
    });
    for (const Index number : field<std::vector<Index>>(map, "outputs")) {
      graph.outputs.push_back(value_at(number));
    }
    for_each_map(map["taps"], [&](const flexbuffers::Map& tap) {
      graph.taps.push_back({field<std::string>(tap, "name"), value_at(field<Index>(tap, "value"))});
    });
    return source;
  }

  /// The nodes that come from one node of the first file share it.
  OriginPtr origin_of(const flexbuffers::Map& node) {
    if (node["origin_op"].IsNull()) return nullptr;
    const Origin origin{field<std::string>(node, "origin_name"),
                        field<std::string>(node, "origin_op")};
    OriginPtr& shared = origins_[{origin.name, origin.op}];
    if (!shared) shared = std::make_shared<Origin>(origin);
    return shared;
  }

  std::shared_ptr<const File> file_;
  std::vector<SourcePtr> bodies_;
  std::map<std::pair<std::string, std::string>, OriginPtr> origins_;
};

}  // namespace

ImportedModel import_model(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(path);
  const File::Mapping mapping = file->map();
  return Reader(file).read(flexbuffers::GetRoot(checked_index(*file, mapping.bytes)).AsMap());
}

}  // namespace bitmill::bml
