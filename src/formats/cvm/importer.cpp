#include "formats/cvm/importer.h"

#include "core/file.h"
#include "formats/cvm/files.h"
#include "formats/cvm/node.h"
#include "ops/boxes.h"

namespace bitmill::cvm {
namespace {

constexpr std::string_view kInput = "data";

const Translations& translations() {
  static const Translations kAll = [] {
    Translations all = arithmetic_operators();
    all.merge(network_operators());
    all.merge(tensor_operators());
    return all;
  }();
  return kAll;
}

bool may_work_in_place(std::string_view op) {
  constexpr std::string_view kNames[] = {"flatten",       "reshape",        "expand_dims",
                                         "squeeze",       "relu",           "abs",
                                         "negative",      "clip",           "cvm_clip",
                                         "cvm_precision", "cvm_left_shift", "cvm_right_shift",
                                         "elemwise_add",  "elemwise_sub"};
  return std::ranges::count(kNames, op) > 0;
}

void check(const Symbol::Entry& entry) {
  const Shape& shape = entry.shape;
  Index size = 1;
  for (const Index extent : shape) {
    size = extent < 1 || extent > 1 << 24 ? kNoLimit : saturating_product(size, extent);
  }
  require(!shape.empty() && shape.size() <= 6 && size <= 1 << 30,
          "its shape {} must have 1 to 6 axes of 1 to 2^24, and at most 2^30 elements", shape);
  require(entry.slot >= 0, "its storage_id is negative");
}

/// The format compares the low bytes alone.
Value best_of_each_row(Value x) {
  const auto modulo = function_of<fn::FloorMod>;
  const Value rows = reshape(x, {x.size() / x.shape().back(), x.shape().back()});
  return flattened(
      convert(make(ArgExtreme{1}, {modulo(modulo(rows, 256) + 128, 256)}), DType::i32));
}

}  // namespace

class Program::Builder {
 public:
  Builder(Program& program, const Symbol& symbol)
      : program_(program), graph_(program.graph_), symbol_(symbol) {}

  void build() {
    for (const Symbol::Node& node : symbol_.nodes) {
      const OriginPtr origin = graph_.origin =
          std::make_shared<Origin>(Origin{node.name, node.op.empty() ? "variable" : node.op});
      within(describe(origin), [&] { node.op.empty() ? add_variable(node) : add_operator(node); });
      ranges_.require_no_overflow();
      first_entries_.push_back(std::ssize(entries_));
    }
    require(entries_.size() == symbol_.entries.size() &&
                (symbol_.first_entries.empty() || symbol_.first_entries == first_entries_),
            "its lists do not fit its {} tensors", entries_.size());
    require(names_.contains(kInput), "it has no variable '{}'", kInput);
    add_outputs();
    check_limits();
  }

 private:
  Index number_of(const Symbol::Reference& reference) const {
    const auto [node, output] = reference;
    require(node >= 0 && node + 1 < std::ssize(first_entries_) && output >= 0 &&
                output < first_entries_[node + 1] - first_entries_[node],
            "output {} of node {} is not computed before it is read", output, node);
    return first_entries_[node] + output;
  }

  const Symbol::Entry& next_declared() const {
    require(entries_.size() < symbol_.entries.size(), "the graph's lists end before it");
    check(symbol_.entries[entries_.size()]);
    return symbol_.entries[entries_.size()];
  }

  Value add_input(const TensorType& type, Variable variable) {
    program_.variables_.push_back(std::move(variable));
    return graph_.input(type);
  }

  void add_variable(const Symbol::Node& node) {
    const auto& [shape, precision, slot] = next_declared();
    require(names_.insert(node.name).second, "there are two variables of that name");
    require(precision >= 1 && precision <= 32, "its precision must be from 1 to 32, not {}",
            precision);
    const Value stored =
        add_input({precision <= 8 ? DType::i8 : DType::i32, shape}, {node.name, precision});
    if (node.name != kInput) ranges_.assume(stored, Bounds::around_zero(reach(precision)));
    const Value x = convert(stored, DType::i32);
    entries_.push_back(
        {node.name == kInput ? clamp(x, -reach(precision), reach(precision)) : x, precision});
    add(program_.cost_, charge(node.name, "variable", Weight::of("variable"), x.size()));
  }

  void add_operator(const Symbol::Node& given) {
    if (!translations().contains(given.op)) unsupported("the operator is not supported");
    ++program_.operator_counts_[given.op];
    std::vector<Entry> inputs;
    for (const Symbol::Reference& reference : given.inputs) {
      inputs.push_back(entries_[number_of(reference)]);
      require(may_work_in_place(given.op) ||
                  symbol_.entries[number_of(reference)].slot != next_declared().slot,
              "it may not share its storage_id with an input");
    }
    Node node(Attributes(given.attributes), inputs, ranges_, [&](Index number) {
      const Value scalar =
          add_input({DType::i32, {}},
                    {.value = Tensor::of({}, std::vector{static_cast<std::int32_t>(number)})});
      ranges_.assume(scalar, {number, number});
      return scalar;
    });
    const Values results = translations().at(given.op)(node);
    node.require_all_read();
    node.require_all_inputs_read();
    for (std::size_t i = 0; i < results.size(); ++i) {
      add_result(results[i], i < node.precisions.size()
                                 ? node.precisions[i]
                                 : bits(static_cast<Index>(ranges_.of(results[i]).size())) + 1);
      graph_.taps.push_back(
          {i == 0 ? given.name : fmt::format("{}:{}", given.name, i), results[i]});
    }
    add_charge(given, node.weight.value_or(Weight::of(given.op)), results);
  }

  void add_result(Value y, Index precision) {
    require(y.shape() == next_declared().shape, "its shape is {}, but the graph says {}", y.shape(),
            next_declared().shape);
    require(precision <= 32, "it could overflow: its result needs {} bits", precision);
    entries_.push_back({y, precision});
  }

  /// CVM weighs the first output alone. The table weighs them all, but for counts of rows.
  void add_charge(const Symbol::Node& node, const Weight& weight, const Values& results) {
    require(weight.deployed <= 1 << 30, "its weight of {} is over 2^30", weight.deployed);
    Index size = 0;
    for (const Value result : results) size += result.size();
    Cost::Node share = charge(node.name, node.op, weight, size);
    share.cvm_ops -= weight.deployed * (size - results[0].size());
    if (node.op == "get_valid_counts") share.iops -= results[0].size();
    add(program_.cost_, share);
  }

  void add_outputs() {
    require(symbol_.heads.size() > (symbol_.postprocess == "detection" ? 1 : 0),
            "it has too few heads");
    const bool are_bytes = symbol_.postprocess.empty() &&
                           std::ranges::all_of(symbol_.heads, [&](const Symbol::Reference& head) {
                             return entries_[number_of(head)].precision <= 8;
                           });
    std::set<std::string> names;
    for (const Symbol::Reference& head : symbol_.heads) {
      const Value x = entries_[number_of(head)].value;
      graph_.origin = x.node().origin;
      const Value y = symbol_.postprocess == "argmax"
                          ? best_of_each_row(x)
                          : convert(x, are_bytes ? DType::i8 : DType::i32);
      std::string name =
          symbol_.nodes[head.node].name + (head.output > 0 ? fmt::format(":{}", head.output) : "");
      while (!names.insert(name).second) name += '\'';
      graph_.outputs.push_back(y);
      program_.outputs_.push_back({name, y.dtype(), y.shape()});
    }
    ranges_.require_no_overflow();
  }

  void check_limits() {
    std::map<Index, Index> slots;
    Index memory = 0;
    for (const auto& [shape, precision, slot] : symbol_.entries) {
      slots[slot] = std::max(slots[slot], 4 * shape.product());
      memory += kMemoryWeight * shape.product();
    }
    for (const auto& entry : slots) program_.storage_bytes_ += entry.second;
    require(std::max(memory, program_.cost_.cvm_ops - memory) <= Index{1} << 40,
            "its cost of {} is over the format's limit", program_.cost_.cvm_ops);
    require(program_.storage_bytes_ <= Index{1} << 32,
            "its slots take {} bytes, over the format's 4 GiB", program_.storage_bytes_);
  }

  Program& program_;
  Graph& graph_;
  const Symbol& symbol_;
  Ranges ranges_{graph_};
  std::vector<Entry> entries_;
  std::vector<Index> first_entries_{0};
  std::set<std::string_view> names_;  ///< Of the variables.
};

Program::Program(std::string_view symbol) {
  within("symbol", [&] {
    const Symbol parsed = Symbol::parse(symbol);
    version_ = parsed.version;
    postprocess_ = parsed.postprocess;
    Builder(*this, parsed).build();
  });
}

ImportedModel Program::with_params(std::string_view params) const {
  std::map<std::string, Tensor> tensors = within("params", [&] { return parse_params(params); });
  for (const auto& entry : tensors) {
    if (std::ranges::count(variables_, entry.first, &Variable::name) == 0) {
      unsupported("params: the graph has no variable '{}'", entry.first);
    }
  }
  ImportedModel model{.outputs = outputs_,
                      .operator_counts = operator_counts_,
                      .prepaid = cost_.nodes,
                      .is_all_prepaid = true,
                      .is_exact = true};
  Graph& graph = *model.source.graph;
  Values arguments;
  for (const auto& [name, precision, value] : variables_) {
    const TensorType& type = graph_.inputs()[arguments.size()].type();
    if (name == kInput) {
      model.inputs.push_back({name, type.dtype, type.shape});
      arguments.push_back(graph.input());
      continue;
    }
    require(value.raw() != nullptr || tensors.contains(name), "params: parameter '{}' is missing",
            name);
    const Tensor& given = value.raw() != nullptr ? value : tensors[name];
    require(given.shape() == type.shape, "params: parameter '{}' is {}, but the graph says {}",
            name, given.shape(), type.shape);
    const auto size = static_cast<Index>(Bounds::of(given).size());
    require(size <= reach(precision),
            "params: parameter '{}' reaches {}, beyond its precision of {} bits", name, size,
            precision);
    arguments.push_back(graph.constant(convert(given, type.dtype)));
  }
  graph.outputs = instantiate(graph_, arguments, graph);
  return model;
}

ImportedModel import_model(const std::filesystem::path& folder) {
  const auto map = [&](const char* name) {
    return within(name, [&] { return File(folder / name).map(); });
  };
  ImportedModel model = Program(map("symbol").bytes).with_params(map("params").bytes);
  model.files = {folder / "symbol", folder / "params"};
  return model;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : translations()) names.emplace_back(entry.first);
  return names;
}

}  // namespace bitmill::cvm
