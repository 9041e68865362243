#include "formats/tflite/importer.h"
#include "formats/problems.h"
#include "formats/stored.h"
#include "formats/tflite/operators.h"

namespace bitmill::tflite {
namespace {

// The places of the fields in schema.fbs.
enum ModelField { kOperatorCodes = 1, kSubgraphs = 2, kBuffers = 4 };
enum CodeField { kOldCode = 0, kCustomName = 1, kCode = 3 };
enum SubgraphField { kTensors = 0, kGraphInputs = 1, kGraphOutputs = 2, kOperators = 3 };
enum TensorField {
  kShape,
  kType,
  kBuffer,
  kName,
  kQuantization,
  kIsVariable,
  kSparsity,
  kSignature
};
enum QuantizationField { kScales = 2, kZeroPoints = 3, kScaleAxis = 6 };
enum BufferField { kData = 0, kOffset = 1 };
enum OperatorField { kCodeIndex = 0, kInputs = 1, kOutputs = 2, kOptions = 4, kCustomOptions = 5 };
enum ElementType { kComplex = 8, kResource = 13 };

DType to_dtype(int code) {
  using enum DType;
  static const std::map<int, DType> kTypes = {{0, f32},  {1, f16},     {2, i32},  {3, u8},
                                              {4, i64},  {6, boolean}, {7, i16},  {kComplex, u64},
                                              {9, i8},   {10, f64},    {12, u64}, {kResource, i32},
                                              {15, u32}, {16, u16},    {18, bf16}};
  if (code == 5) unsupported("element type string is not supported");
  if (!kTypes.contains(code)) unsupported("element type number {} is not supported", code);
  return kTypes.at(code);
}

const Table& item(const std::vector<Table>& tables, Index index, std::string_view what) {
  require(index >= 0 && index < std::ssize(tables), "there is no {} {}", what, index);
  return tables[index];
}

/// What all the subgraphs of one model share.
struct Reading {
  std::shared_ptr<const File> file;
  const char* start;
  std::vector<Table> codes;
  std::vector<Table> buffers;
  std::vector<Table> subgraphs;
  MemoryBuilder& memory;
  std::map<std::string, int>& operator_counts;
  Problems problems;
  std::map<Index, SourcePtr> bodies;
  std::map<std::string, Value> first_values;  ///< Of variables.
};

class SubgraphReader : public Scope {
 public:
  SubgraphReader(Reading& reading, Index index, Graph& graph, int depth)
      : reading_(reading),
        graph_(graph),
        depth_(depth),
        subgraph_(item(reading.subgraphs, index, "subgraph")),
        tensors_(subgraph_.tables(kTensors)) {
    if (depth > kMaxNesting) unsupported("nesting deeper than {} is not supported", kMaxNesting);
  }

  void read() {
    for (const int input : subgraph_.numbers<int>(kGraphInputs)) values_[input] = graph_.input();
    read_operators();
    for (const int output : subgraph_.numbers<int>(kGraphOutputs)) {
      graph_.outputs.push_back(use(output));
    }
  }

  std::vector<TensorInfo> describe(SubgraphField which) const {
    std::vector<TensorInfo> tensors;
    for (const int index : subgraph_.numbers<int>(which)) {
      if (declared(index).is_complex) {
        unsupported("tensor '{}': element type complex64 is not supported",
                    declared(index).info.name);
      }
      tensors.push_back(declared(index).info);
    }
    return tensors;
  }

  Graph& graph() const override { return graph_; }

  SourcePtr read_body(Index subgraph) override {
    if (reading_.bodies.contains(subgraph)) return reading_.bodies[subgraph];
    reading_.bodies[subgraph] = std::make_shared<Source>();  // It fits no call of itself.
    auto source = std::make_shared<Source>();
    SubgraphReader(reading_, subgraph, *source->graph, depth_ + 1).read();
    return reading_.bodies[subgraph] = source;
  }

  void initialise_with(Index subgraph) override {
    require(depth_ == 0, "only the first subgraph may initialise variables");
    SubgraphReader(reading_, subgraph, graph_, 1).read_operators();
  }

  Value new_handle(std::string name) override { return named(graph_.stand_in(), std::move(name)); }

  Value read_variable(Value handle, const Declared& declared) override {
    const std::string& name = name_of(handle);
    if (const Value assigned = reading_.memory.assigned(name)) return assigned;
    return reading_.memory.read(name, reading_.first_values.contains(name)
                                          ? reading_.first_values[name]
                                          : real_zeros(declared));
  }

  void assign(Value variable, Value value) override {
    if (depth_ == 0) return reading_.memory.assign(name_of(variable), value);
    reading_.first_values[name_of(variable)] = value;
  }

 private:
  Value named(Value variable, std::string name) {
    if (!reading_.memory.serves(graph_)) unsupported("state inside a body is not supported");
    variable_names_[variable.id()] = std::move(name);
    return variable;
  }

  const std::string& name_of(Value variable) const {
    if (!variable_names_.contains(variable.id())) {
      unsupported("state that is not a variable of this subgraph is not supported");
    }
    return variable_names_.at(variable.id());
  }

  Value real_zeros(const Declared& declared) const {
    Shape shape = *declared.info.shape;
    std::ranges::replace(shape, TensorInfo::kDynamic, 1);
    return broadcast(convert(scalar(graph_, declared.is_quantized() ? declared.zero_point() : 0),
                             declared.info.dtype),
                     shape);
  }

  Declared declared(int index) const {
    const Table& tensor = item(tensors_, index, "tensor");
    std::vector<int> shape = tensor.numbers<int>(kSignature);
    if (shape.empty()) shape = tensor.numbers<int>(kShape);
    const Table quantization = tensor.table(kQuantization);
    const int type = tensor.number<std::int8_t>(kType);
    return {{std::string(tensor.bytes(kName)), to_dtype(type), Shape(shape.begin(), shape.end())},
            quantization.numbers<float>(kScales),
            quantization.numbers<Index>(kZeroPoints),
            quantization.number<int>(kScaleAxis),
            type == kComplex};
  }

  Value use(int index) {
    if (const auto found = values_.find(index); found != values_.end()) return found->second;
    const TensorInfo info = declared(index).info;
    if (tensors_[index].number<std::uint8_t>(kIsVariable) != 0) {
      const std::string name = std::to_string(index);
      return values_[index] = named(reading_.memory.read(name, real_zeros(declared(index))), name);
    }
    if (tensors_[index].table(kSparsity)) unsupported("sparse tensors are not supported");
    const Table& buffer =
        item(reading_.buffers, tensors_[index].number<std::uint32_t>(kBuffer), "buffer");
    const TensorType type{info.dtype, *info.shape};
    const std::string_view data = buffer.bytes(kData);
    auto offset = buffer.number<Index>(kOffset);  // Above 1 if the data lies after the FlatBuffer.
    if (offset <= 1) {
      require(std::ssize(data) == type.bytes(),
              "tensor '{}' is never computed, or its data does not fit {}", info.name, type);
      offset = data.empty() ? 0 : data.data() - reading_.start;
    }
    const OriginPtr reader = std::exchange(graph_.origin, nullptr);  // A parameter has none.
    values_[index] = graph_.constant(stored_in(reading_.file, offset, type, /*is_external=*/false));
    graph_.origin = reader;
    return values_[index];
  }

  void read_operators() {
    for (const Table& node : subgraph_.tables(kOperators)) {
      const Table& entry =
          item(reading_.codes, node.number<std::uint32_t>(kCodeIndex), "operator code");
      const int code = std::max<int>(entry.number<std::int8_t>(kOldCode), entry.number<int>(kCode));
      const Builtin* builtin = find_builtin(code, entry.bytes(kCustomName));
      const std::vector<int> outputs = node.numbers<int>(kOutputs);
      Origin origin{
          outputs.empty() ? "" : std::string(item(tensors_, outputs[0], "tensor").bytes(kName)),
          std::string(builtin != nullptr ? builtin->name : entry.bytes(kCustomName))};
      if (origin.op.empty()) origin.op = fmt::format("builtin {}", code);
      graph_.origin = std::make_shared<Origin>(origin);
      ++reading_.operator_counts[origin.op];
      Values results;
      reading_.problems.attempt(origin.op + " node", origin.name,
                                [&] { results = translate(builtin, node); });
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Value y = values_[outputs[i]] = results.empty() ? graph_.stand_in() : results[i];
        if (depth_ == 0) {
          graph_.taps.push_back(
              {std::string(item(tensors_, outputs[i], "tensor").bytes(kName)), y});
        }
      }
    }
  }

  Values translate(const Builtin* builtin, const Table& table) {
    if (builtin == nullptr) unsupported("the operator is not supported");
    Values inputs;
    std::vector<Declared> declarations;
    for (const int input : table.numbers<int>(kInputs)) {
      inputs.push_back(input < 0 ? Value() : use(input));
      declarations.push_back(input < 0 ? Declared() : declared(input));
    }
    declarations.resize(std::max<std::size_t>(declarations.size(), 3));
    Node node{Operands(inputs),
              declarations,
              {},
              table.table(kOptions),
              table.bytes(kCustomOptions),
              *this};
    for (const int output : table.numbers<int>(kOutputs)) node.results.push_back(declared(output));
    check_forms(*builtin, node);
    Values results = builtin->translate(node);
    require(results.size() == node.results.size(), "it must have {} outputs", results.size());
    return results;
  }

  static void check_forms(const Builtin& builtin, const Node& node) {
    for (const auto* tensors : {&node.results, &node.declared}) {
      for (const Declared& tensor : *tensors) {
        const bool is_bias = tensors == &node.declared && tensor.info.dtype == DType::i32;
        if (tensor.is_quantized() && !is_bias &&
            (!builtin.takes_quantized || size_of(tensor.info.dtype) != 1)) {
          unsupported("its quantized {} form is not supported", tensor.info.dtype);
        }
      }
    }
    const bool is_complex = std::ranges::any_of(node.declared, &Declared::is_complex);
    if (is_complex && std::ranges::count(math_operators(), builtin.code, &Builtin::code) > 0 &&
        node.result().is_complex) {
      unsupported("arithmetic on complex numbers is not supported");
    }
  }

  Reading& reading_;
  Graph& graph_;
  int depth_;
  Table subgraph_;
  std::vector<Table> tensors_;
  std::map<int, Value> values_;
  std::map<int, std::string> variable_names_;  ///< By a value's id.
};

}  // namespace

ImportedModel import_model(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(path);
  const File::Mapping mapping = file->map();
  require(mapping.bytes.size() >= 8 && mapping.bytes.substr(4, 4) == "TFL3",
          "not a TFLite model, or cut short");
  const auto* start = reinterpret_cast<const std::uint8_t*>(mapping.bytes.data());
  flatbuffers::Verifier verifier(
      start, std::min<std::size_t>(mapping.bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  require(verifier.VerifyOffset(0) != 0, "the file is cut short, or damaged");
  const Table root(verifier, flatbuffers::GetRoot<flatbuffers::Table>(start));

  ImportedModel model;
  MemoryBuilder memory(model.source);
  Reading reading{file,
                  mapping.bytes.data(),
                  root.tables(kOperatorCodes),
                  root.tables(kBuffers),
                  root.tables(kSubgraphs),
                  memory,
                  model.operator_counts};
  SubgraphReader main(reading, 0, *model.source.graph, 0);
  main.read();
  reading.problems.throw_if_any();
  model.inputs = main.describe(kGraphInputs);
  model.outputs = main.describe(kGraphOutputs);
  require(!model.outputs.empty(), "the model has no outputs");
  model.memory = memory.finish();
  model.runs_by_sample = model.operator_counts.contains("LceBconv2d");
  return model;
}

}  // namespace bitmill::tflite
