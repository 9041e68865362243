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
  kShape = 0,
  kType = 1,
  kBuffer = 2,
  kName = 3,
  kQuantization = 4,
  kSparsity = 6,
  kSignature = 7
};
enum QuantizationField { kScales = 2, kZeroPoints = 3 };
enum BufferField { kData = 0, kOffset = 1 };
enum OperatorField { kCodeIndex = 0, kInputs = 1, kOutputs = 2, kOptions = 4 };

DType to_dtype(int code) {
  using enum DType;
  static const std::map<int, DType> kTypes = {{0, f32},  {1, f16},     {2, i32},  {3, u8},
                                              {4, i64},  {6, boolean}, {7, i16},  {9, i8},
                                              {10, f64}, {12, u64},    {15, u32}, {16, u16}};
  if (!kTypes.contains(code)) unsupported("element type number {} is not supported", code);
  return kTypes.at(code);
}

const Table& item(const std::vector<Table>& tables, Index index, std::string_view what) {
  require(index >= 0 && index < std::ssize(tables), "there is no {} {}", what, index);
  return tables[index];
}

class Importer {
 public:
  Importer(const Table& model, std::shared_ptr<const File> file, const char* start)
      : file_(std::move(file)),
        start_(start),
        codes_(model.tables(kOperatorCodes)),
        buffers_(model.tables(kBuffers)),
        subgraph_(item(model.tables(kSubgraphs), 0, "subgraph")),
        tensors_(subgraph_.tables(kTensors)) {}

  ImportedModel import() && {
    for (const int input : subgraph_.numbers<int>(kGraphInputs)) {
      model_.inputs.push_back(declared(input).info);
      values_[input] = graph().input();
    }
    for (const Table& node : subgraph_.tables(kOperators)) read(node);
    problems_.throw_if_any();
    for (const int output : subgraph_.numbers<int>(kGraphOutputs)) {
      model_.outputs.push_back(declared(output).info);
      graph().outputs.push_back(use(output));
    }
    require(!model_.outputs.empty(), "the model has no outputs");
    return std::move(model_);
  }

 private:
  Graph& graph() const { return *model_.source.graph; }

  Declared declared(int index) const {
    const Table& tensor = item(tensors_, index, "tensor");
    std::vector<int> shape = tensor.numbers<int>(kSignature);
    if (shape.empty()) shape = tensor.numbers<int>(kShape);
    const Table quantization = tensor.table(kQuantization);
    return {{std::string(tensor.bytes(kName)), to_dtype(tensor.number<std::int8_t>(kType)),
             Shape(shape.begin(), shape.end())},
            quantization.numbers<float>(kScales),
            quantization.numbers<Index>(kZeroPoints)};
  }

  Value use(int index) {
    if (const auto found = values_.find(index); found != values_.end()) return found->second;
    const TensorInfo info = declared(index).info;
    if (tensors_[index].table(kSparsity)) unsupported("sparse tensors are not supported");
    const Table& buffer = item(buffers_, tensors_[index].number<std::uint32_t>(kBuffer), "buffer");
    const TensorType type{info.dtype, *info.shape};
    const std::string_view data = buffer.bytes(kData);
    Index offset = buffer.number<Index>(kOffset);  // Above 1 if the data lies after the FlatBuffer.
    if (offset <= 1) {
      require(std::ssize(data) == type.bytes(),
              "tensor '{}' is never computed, or its data does not fit {}", info.name, type);
      offset = data.empty() ? 0 : data.data() - start_;
    }
    return values_[index] = graph().constant(stored_in(file_, offset, type, /*is_external=*/false));
  }

  void read(const Table& node) {
    const Table& entry = item(codes_, node.number<std::uint32_t>(kCodeIndex), "operator code");
    const int code = std::max<int>(entry.number<std::int8_t>(kOldCode), entry.number<int>(kCode));
    const auto builtin = std::ranges::find(builtins(), code, &Builtin::code);
    const bool known = builtin != builtins().end();
    const std::vector<int> outputs = node.numbers<int>(kOutputs);
    Origin origin{
        outputs.empty() ? "" : std::string(item(tensors_, outputs[0], "tensor").bytes(kName)),
        std::string(known ? builtin->name : entry.bytes(kCustomName))};
    if (origin.op.empty()) origin.op = fmt::format("builtin {}", code);
    graph().origin = std::make_shared<Origin>(origin);
    ++model_.operator_counts[origin.op];
    try {
      if (!known) unsupported("the operator is not supported");
      require(outputs.size() == 1, "it must have one output");
      const Value result = translate(*builtin, node, declared(outputs[0]));
      values_[outputs[0]] = result;
    } catch (const Error& error) {
      problems_.add(origin.op + " node", origin.name, error);
      // Untyped stand-ins let the search for more problems go on.
      for (const int output : outputs) values_[output] = graph().input();
    }
  }

  Value translate(const Builtin& builtin, const Table& node, const Declared& result) {
    Values inputs;
    std::vector<Declared> declarations;
    for (const int input : node.numbers<int>(kInputs)) {
      inputs.push_back(input < 0 ? Value() : use(input));
      declarations.push_back(input < 0 ? Declared() : declared(input));
    }
    declarations.resize(std::max<std::size_t>(declarations.size(), 2));
    if (result.is_quantized() && (!builtin.takes_quantized || size_of(result.info.dtype) != 1)) {
      unsupported("its quantized {} form is not supported", result.info.dtype);
    }
    return builtin.translate({Operands(inputs), declarations, result, node.table(kOptions)});
  }

  std::shared_ptr<const File> file_;
  const char* start_;
  std::vector<Table> codes_;
  std::vector<Table> buffers_;
  Table subgraph_;
  std::vector<Table> tensors_;
  std::map<int, Value> values_;
  ImportedModel model_;
  Problems problems_;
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
  return Importer(Table(verifier, flatbuffers::GetRoot<flatbuffers::Table>(start)), file,
                  mapping.bytes.data())
      .import();
}

}  // namespace bitmill::tflite
