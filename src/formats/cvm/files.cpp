#include "formats/cvm/files.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/layout.h"

namespace bitmill::cvm {
namespace {

using Json = nlohmann::json;

const Json& with_keys(const Json& object, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(known, key) == 0) unsupported("the key '{}' is not known", key);
  }
  return object;
}

std::vector<Symbol::Reference> references(const Json& list) {
  std::vector<Symbol::Reference> all;
  for (const Json& reference : list) all.push_back({reference.at(0), reference.at(1)});
  return all;
}

/// "conv2d_12" is "conv2d".
std::string without_number(const std::string& name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  return last < name.size() - 1 && name[last] == '_' ? name.substr(0, last) : name;
}

Symbol::Node parse_node(const Json& json, const std::string& attributes) {
  with_keys(json, {"op", "name", "inputs", "precision", "attrs"});
  Symbol::Node node{json.at("name"), "", references(json.at("inputs"))};
  if (json.at("op") == "null") return node;
  require(json.at("op") == "cvm_op", "node '{}' is neither null nor cvm_op", node.name);
  node.op = without_number(with_keys(json.at("attrs"), {"func_name", "num_inputs", "num_outputs",
                                                        "flatten_data", "op_attrs"})
                               .at("func_name"));
  require(!node.op.empty(), "node '{}' names no operator", node.name);
  Json::parse(attributes).get_to(node.attributes);
  return node;
}

void check_first_version(const Json& json, Symbol& symbol) {
  std::vector<Index> variables;
  for (Index i = 0; i < std::ssize(symbol.nodes); ++i) {
    if (symbol.nodes[i].op.empty()) variables.push_back(i);
  }
  require(json.value("arg_nodes", variables) == variables, "arg_nodes does not list the variables");
  require(json.at("attrs").at("dltype").at(1) ==
              std::vector<std::string>(symbol.entries.size(), "int32"),
          "every dltype must be int32");
  json.at("node_row_ptr").get_to(symbol.first_entries);
}

Symbol parse_symbol(const Json& json) {
  with_keys(json,
            {"nodes", "heads", "attrs", "version", "arg_nodes", "node_row_ptr", "postprocess"});
  const Json& lists = with_keys(json.at("attrs"), {"shape", "precision", "storage_id", "op_attrs",
                                                   "dltype", "dtype", "device_index"});
  const auto list = [&](const char* key, const char* tag,
                        std::optional<std::size_t> count) -> const Json& {
    const Json& items = lists.at(key).at(1);
    require(lists.at(key).at(0) == tag && items.size() == count.value_or(items.size()),
            "the list '{}' does not fit the graph", key);
    return items;
  };
  if (lists.contains("device_index")) list("device_index", "list_int", 0);

  Symbol symbol{.heads = references(json.at("heads")),
                .version = json.value("version", "cvm_1.0.0"),
                .postprocess = json.value("postprocess", "")};
  if (symbol.postprocess != "argmax" && symbol.postprocess != "detection") {
    symbol.postprocess.clear();
  }
  const Json& attributes = list("op_attrs", "list_str", json.at("nodes").size());
  for (const Json& node : json.at("nodes")) {
    symbol.nodes.push_back(parse_node(node, attributes.at(symbol.nodes.size())));
  }
  const Json& shapes = list("shape", "list_shape", std::nullopt);
  const Json& precisions = list("precision", "list_int", shapes.size());
  const Json& slots = list("storage_id", "list_int", shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const std::vector<Index> extents = shapes.at(i);
    symbol.entries.push_back({{extents.begin(), extents.end()}, precisions.at(i), slots.at(i)});
  }
  if (symbol.version == "cvm_1.0.0") {
    check_first_version(json, symbol);
  } else if (symbol.version != "cvm_1.1.0") {
    unsupported("version '{}' is not supported", symbol.version);
  }
  return symbol;
}

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::uint64_t count) {
    require(count <= rest_.size(), "it is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <class T = std::uint64_t>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

Tensor parse_tensor(Cursor& file) {
  require(file.number() == 0xDD5E40F096B4A13F, "it does not start as a tensor does");
  file.take(8);
  require(file.number<std::int32_t>() == 1, "it is not stored for the CPU");
  file.take(4);
  const auto rank = file.number<std::uint32_t>();
  const auto code = file.number<std::uint8_t>();
  const auto width = file.number<std::uint8_t>();
  require(file.number<std::uint16_t>() == 1 && code == 0 && (width == 8 || width == 32),
          "it is neither int8 nor int32");
  TensorType type{width == 8 ? DType::i8 : DType::i32, {}};
  while (type.shape.size() < rank) type.shape.push_back(file.number<Index>());
  require(file.number<Index>() == type.bytes(), "its length does not fit {}", type);
  return own_copy(Tensor(type, file.take(type.bytes()).data()));
}

}  // namespace

Symbol Symbol::parse(std::string_view json) {
  try {
    return parse_symbol(Json::parse(json));
  } catch (const Json::exception& error) {
    unsupported("it is no CVM graph: {}", error.what());
  }
}

std::map<std::string, Tensor> parse_params(std::string_view bytes) {
  Cursor file(bytes);
  require(file.number() == 0xF7E58D4F05049CB7, "it is no file of CVM parameters");
  file.take(8);
  std::vector<std::string> names;
  for (auto count = file.number(); count > 0; --count) names.emplace_back(file.take(file.number()));
  require(file.number() == names.size(), "its names and its tensors differ in number");
  std::map<std::string, Tensor> tensors;
  for (const std::string& name : names) {
    tensors[name] = within(fmt::format("parameter '{}'", name), [&] { return parse_tensor(file); });
  }
  return tensors;
}

}  // namespace bitmill::cvm
