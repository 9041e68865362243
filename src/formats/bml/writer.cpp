#include <zlib.h>
#include <unordered_map>
#include "core/file.h"
#include "core/memory.h"
#include "formats/bml/attributes.h"
#include "formats/bml/bml.h"
#include "ops/codes.h"
#include "ops/packing.h"

namespace bitmill::bml {
namespace {

struct ByValue {
  std::size_t operator()(const ConstantPtr& x) const { return x->hash(); }
  bool operator()(const ConstantPtr& a, const ConstantPtr& b) const { return *a == *b; }
};
template <class T>
using ConstantMap = std::unordered_map<ConstantPtr, T, ByValue, ByValue>;

Index stored_bytes_behind(const Constant& constant) {
  if (!constant.recipe()) return constant.type().bytes();
  Index most = 0;
  for (const ConstantPtr& input : constant.recipe()->inputs) {
    most = std::max(most, input ? stored_bytes_behind(*input) : 0);
  }
  return most;
}

/// The same elements, made from as few bytes as will do. Rules must still find the codes behind it.
ConstantPtr shrunk(const ConstantPtr& constant) {
  const TensorType& type = constant->type();
  if (stored_bytes_behind(*constant) <= type.bytes() ||
      (constant->is_from_codes() && !is_code(type.dtype))) {
    return constant;
  }
  const Tensor elements = own_copy(constant->load());
  std::array<bool, 256> occurs{};
  for (const std::byte byte : elements.bytes()) occurs[static_cast<int>(byte)] = true;
  const auto count = std::ranges::count(occurs, true);
  if (type.dtype != DType::u8 || count > 16) return Constant::of(elements);

  Lookup to_ranks;
  Lookup to_codes;
  for (int code = 0, rank = 0; code < 256; ++code) {
    if (!occurs[code]) continue;
    std::fill(to_codes.table.begin() + rank, to_codes.table.end(), code);
    to_ranks.table[code] = static_cast<std::uint8_t>(rank++);
  }
  to_ranks.evaluate(elements, elements);
  const Packing packing{count <= 2 ? 1 : (count <= 4 ? 2 : 4)};
  const Tensor packed({DType::u8, {packing.bytes_for(type.size())}});
  PackBits{packing}.evaluate(elements, packed);
  return Constant::fold(
      to_codes, Constant::fold(UnpackBits{packing, type.shape}, {Constant::of(packed)}, {type}),
      {type})[0];
}

/// Writes the tensors as it meets them, and the index after them.
class Writer {
 public:
  explicit Writer(const ByteSink& sink) : sink_(sink) { append(kMagic); }

  void write(const ImportedModel& model, const Source& main) {
    add_bodies_of(main);
    sources_.push_back(&main);
    out_.Map([&] {
      fields_("inputs", model.inputs);
      fields_("outputs", model.outputs);
      fields_("memory", model.memory);
      fields_("runs_by_sample", model.runs_by_sample);
      fields_("is_exact", model.is_exact);
      fields_("is_all_prepaid", model.is_all_prepaid);
      out_.Vector("prepaid", [&] {
        for (const Cost::Node& node : model.prepaid) {
          out_.Map([&] {
            fields_("name", node.name);
            fields_("op", node.op);
            fields_("iops", node.iops);
            fields_("cvm_ops", node.cvm_ops);
          });
        }
      });
      out_.Vector("operator_counts", [&] {
        for (const auto& entry : model.operator_counts) {
          out_.Map([&] {
            fields_("op", entry.first);
            fields_("count", entry.second);
          });
        }
      });
      out_.Vector("graphs", [&] {
        for (const Source* source : sources_) out_.Map([&] { write_graph(*source); });
      });
    });
    out_.Finish();

    const std::vector<std::uint8_t>& index = out_.GetBuffer();
    uLongf size = compressBound(index.size());
    std::string deflated(size, '\0');
    if (compress(reinterpret_cast<Bytef*>(deflated.data()), &size, index.data(), index.size()) !=
        Z_OK) {
      throw std::bad_alloc();
    }
    Trailer trailer{index.size(), size_, kVersion, 0};
    append({deflated.data(), size});
    append({reinterpret_cast<const char*>(&trailer), offsetof(Trailer, checksum)});
    trailer.checksum = checksum_;
    append({reinterpret_cast<const char*>(&trailer.checksum), sizeof trailer.checksum});
  }

 private:
  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    sink_(bytes);
    checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    size_ += bytes.size();
  }

  std::uint64_t align() {
    append(std::string(-size_ % kCacheLine, '\0'));
    return size_;
  }

  /// Each comes after its own bodies.
  void add_bodies_of(const Source& source) {
    flexbuffers::Builder ignored;
    for (const Node* node : source.graph->schedule()) {
      if (node->is_leaf()) continue;
      write_attributes(node->op, ignored, [&](const SourcePtr& body) {
        if (std::ranges::count(sources_, body.get()) == 0) {
          add_bodies_of(*body);
          sources_.push_back(body.get());
        }
        return 0;
      });
      ignored.Clear();
    }
  }

  void write_graph(const Source& source) {
    const Graph& graph = *source.graph;
    ValueMap<std::optional<Index>> numbers(graph);
    const auto numbers_of = [&](const Values& values) {
      std::vector<Index> list;
      for (const Value value : values) list.push_back(value ? *numbers[value] : -1);
      return list;
    };
    constants_.clear();
    value_count_ = 0;
    for (const Value input : graph.inputs()) numbers[input] = value_count_++;
    fields_("inputs", value_count_);
    fields_("decides_shapes", source.decides_shapes);
    out_.Vector("nodes", [&] {
      for (Node* node : graph.schedule()) {
        if (node->op.as<Input>() != nullptr) continue;
        const Index first = node->constant
                                ? write_constant(node->constant)
                                : write_node(node->op, numbers_of(node->inputs), node->origin);
        for (int i = 0; i < node->op.result_count(); ++i) numbers[node->result(i)] = first + i;
      }
    });
    const std::vector<Index> outputs = numbers_of(graph.outputs);
    fields_("outputs", outputs);
    out_.Vector("taps", [&] {
      for (const Tap& tap : graph.taps) {
        if (numbers[tap.value]) {
          out_.Map([&] {
            fields_("name", tap.name);
            fields_("value", numbers[tap.value]);
          });
        }
      }
    });
  }

  /// These two return the number of the first result.
  Index write_node(const Op& op, const std::vector<Index>& inputs, const OriginPtr& origin) {
    out_.Map([&] {
      out_.String("op", std::string(op.kind()->name));
      out_.Map("attributes", [&] { write_attributes(op, out_, body_numbers_); });
      fields_("inputs", inputs);
      if (!origin) return;
      fields_("origin_name", origin->name);
      fields_("origin_op", origin->op);
    });
    return std::exchange(value_count_, value_count_ + op.result_count());
  }

  /// One that is yet to be computed is saved as the way to it, so weights stay as small as they
  /// were.
  Index write_constant(const ConstantPtr& constant) {
    if (!constant) return -1;
    if (const auto known = constants_.find(constant); known != constants_.end()) {
      return known->second;
    }
    if (const ConstantPtr smaller = shrunk(constant); smaller != constant) {
      return constants_[constant] = write_constant(smaller);
    }
    if (const auto& recipe = constant->recipe()) {
      std::vector<Index> inputs;
      for (const ConstantPtr& input : recipe->inputs) inputs.push_back(write_constant(input));
      return constants_[constant] = write_node(recipe->op, inputs, nullptr);
    }
    const auto [offset, is_new] = offsets_.try_emplace(constant, 0);
    if (is_new) {
      offset->second = align();
      const Tensor tensor = constant->load();
      append({reinterpret_cast<const char*>(tensor.raw()), tensor.bytes().size()});
    }
    out_.Map([&, place = offset->second] {
      fields_("type", constant->type());
      fields_("offset", place);
    });
    return constants_[constant] = value_count_++;
  }

  const ByteSink& sink_;
  std::uint64_t size_ = 0;
  std::uint32_t checksum_ = 0;
  flexbuffers::Builder out_{4096, flexbuffers::BUILDER_FLAG_SHARE_KEYS};
  std::vector<const Source*> sources_;
  BodyNumbers body_numbers_ = [this](const SourcePtr& body) {
    return std::ranges::find(sources_, body.get()) - sources_.begin();
  };
  AttributeWriter fields_{out_, body_numbers_};
  ConstantMap<std::uint64_t> offsets_;
  ConstantMap<Index> constants_;  ///< Their numbers in the graph at hand.
  Index value_count_ = 0;
};

}  // namespace

void save_model(const ImportedModel& model, const Source& main, const std::filesystem::path& path) {
  write_file(path, [&](const ByteSink& sink) { Writer(sink).write(model, main); });
}

}  // namespace bitmill::bml
