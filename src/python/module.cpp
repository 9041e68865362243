// bitmill._core: what python/bitmill/__init__.py wraps.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include "bitmill/quantize.h"
#include "core/check.h"

namespace bitmill {
namespace {

namespace nb = nanobind;
using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// Names in a model need not be valid UTF-8. These two carry any bytes through Python and back.
nb::str to_python(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string name_from_python(nb::handle key) {
  if (!nb::isinstance<nb::str>(key)) {
    fail("names must be str, not {}", nb::inst_name(key).c_str());
  }
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(key.ptr(), "utf-8", "surrogateescape"));
  if (!bytes) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::bf16) code = Code::Bfloat;
  if (dtype < DType::i8) code = dtype == DType::boolean ? Code::Bool : Code::UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

/// Borrows the elements if they are dense, aligned and of a type that we know.
std::optional<Tensor> share_elements(nb::handle object) {
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(object, *array, /*convert=*/false)) return std::nullopt;
  for (int i = 0; i <= static_cast<int>(DType::f64); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (array->dtype() != to_dlpack(dtype)) continue;
    if (reinterpret_cast<std::uintptr_t>(array->data()) % size_of(dtype) != 0) break;
    return Tensor({dtype, {array->shape_ptr(), array->shape_ptr() + array->ndim()}}, array->data(),
                  array);
  }
  return std::nullopt;
}

/// NumPy has bfloat16 only through ml_dtypes, whose arrays must cross as integers.
Tensor reinterpreted(const Tensor& tensor, DType dtype) {
  return {{dtype, tensor.shape()}, tensor.raw(), std::make_shared<Tensor>(tensor)};
}

Tensor tensor_from_python(nb::handle object) {
  if (std::optional<Tensor> tensor = share_elements(object)) return *tensor;
  nb::object array;
  try {
    array = nb::module_::import_("numpy").attr("asarray")(object);
  } catch (const nb::python_error& error) {
    fail("not an array: {}", nb::str(error.value()).c_str());
  }
  const nb::object native = array.attr("dtype").attr("newbyteorder")("=");
  array = array.attr("astype")(native, "C");
  if (std::optional<Tensor> tensor = share_elements(array)) return *tensor;
  if (nb::str(native).equal(nb::str("bfloat16"))) {
    return reinterpreted(*share_elements(array.attr("view")("uint16")), DType::bf16);
  }
  unsupported("element type {} is not supported", nb::str(native).c_str());
}

nb::object numpy_dtype(DType dtype) {
  if (dtype == DType::bf16) nb::module_::import_("ml_dtypes");
  return nb::module_::import_("numpy").attr("dtype")(to_python(to_string(dtype)));
}

nb::object to_python(const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16) {
    return to_python(reinterpreted(tensor, DType::u16)).attr("view")(numpy_dtype(DType::bf16));
  }
  auto kept = std::make_unique<Tensor>(tensor);
  const nb::capsule owner(kept.get(),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  std::ignore = kept.release();
  std::array<std::size_t, kMaxRank> shape{};
  std::ranges::copy(tensor.shape(), shape.begin());
  return nb::cast(nb::ndarray<nb::numpy>(tensor.raw(), tensor.rank(), shape.data(), owner, nullptr,
                                         to_dlpack(tensor.dtype())));
}

nb::list to_python(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors) {
    nb::list extents;
    for (const Index extent : tensor.shape.value_or(Shape{})) {
      extents.append(extent == TensorInfo::kDynamic ? nb::none() : nb::cast(extent));
    }
    list.append(nb::make_tuple(to_python(tensor.name),
                               tensor.shape ? nb::object(nb::tuple(extents)) : nb::none(),
                               numpy_dtype(tensor.dtype)));
  }
  return list;
}

Model load(const std::filesystem::path& path, int threads, const std::string& device,
           const std::string& precision, bool optimize, int max_plans,
           const std::vector<std::string>& disabled_rules, std::optional<Index> max_cost,
           std::optional<Index> max_memory, bool tune) {
  const nb::gil_scoped_release unlocked;
  return Model::load(path, {threads, device, precision, optimize, max_plans, disabled_rules,
                            max_cost, max_memory, tune});
}

NamedTensors inputs_from_python(const nb::dict& arrays) {
  NamedTensors inputs;
  for (const auto& entry : arrays) {
    const std::string name = name_from_python(entry.first);
    try {
      inputs.emplace(name, tensor_from_python(entry.second));
    } catch (const Error& error) {
      throw error.within(fmt::format("input '{}'", name));
    }
  }
  return inputs;
}

auto without_lock(auto&& action) {
  const nb::gil_scoped_release unlocked;
  return action();
}

/// `wanted` is a list of names, or None for the model's outputs.
nb::dict run(const Model& model, const nb::dict& arrays, nb::handle wanted) {
  const NamedTensors inputs = inputs_from_python(arrays);
  const bool is_chosen = !wanted.is_none();
  std::vector<std::string> names;
  if (is_chosen) {
    for (const nb::handle name : wanted) names.push_back(name_from_python(name));
  }
  const std::vector<Tensor> outputs =
      without_lock([&] { return is_chosen ? model.run(inputs, names) : model.run(inputs); });
  nb::dict results;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    results[to_python(is_chosen ? names[i] : model.outputs()[i].name)] = to_python(outputs[i]);
  }
  return results;
}

nb::dict trace(const Model& model, const nb::dict& arrays) {
  const NamedTensors inputs = inputs_from_python(arrays);
  nb::dict results;
  for (const auto& [name, tensor] : without_lock([&] { return model.trace(inputs); })) {
    results[to_python(name)] = to_python(tensor);
  }
  return results;
}

nb::tuple cost(const Model& model, const nb::dict& given) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, shape] : given) {
    const auto extents = nb::cast<std::vector<Index>>(shape);
    shapes[name_from_python(name)] = {extents.begin(), extents.end()};
  }
  const Cost cost = without_lock([&] { return model.cost(shapes); });
  nb::list nodes;
  for (const auto& [name, op, iops, cvm_ops] : cost.nodes) {
    nodes.append(nb::make_tuple(to_python(name), to_python(op), iops, cvm_ops));
  }
  return nb::make_tuple(cost.iops, cost.cvm_ops, nodes, to_python(cost.unbounded_because));
}

nb::list tensor_names(const Model& model) {
  nb::list names;
  for (const std::string& name : model.tensor_names()) names.append(to_python(name));
  return names;
}

/// `next` returns a dict, or None at the end. Returns the model and the fields of its report.
nb::tuple quantize_model(const std::filesystem::path& path, const nb::callable& next,
                         const nb::callable& progress, const std::string& to,
                         const std::string& method, std::optional<double> budget, bool smooth,
                         bool correct_bias, int threads) {
  const Samples samples = [&]() -> std::optional<NamedTensors> {
    const nb::gil_scoped_acquire locked;
    const nb::object sample = next();
    return sample.is_none() ? std::nullopt
                            : std::optional(inputs_from_python(nb::cast<nb::dict>(sample)));
  };
  const auto report_progress = [&](std::string_view task, Index done, Index total) {
    const nb::gil_scoped_acquire locked;
    progress(to_python(task), done, total);
  };
  const auto [model, report] = without_lock([&] {
    return quantize(path, samples,
                    {to, method, budget, smooth, correct_bias, threads, report_progress});
  });
  nb::dict outputs;
  for (const auto& [name, error] : report.outputs) outputs[to_python(name)] = error;
  nb::list layers;
  for (const auto& [name, error, is_quantized] : report.layers) {
    layers.append(nb::make_tuple(to_python(name), error, is_quantized));
  }
  return nb::make_tuple(model, report.samples, outputs, layers);
}

nb::dict device_names() {
  nb::dict models;
  for (const DeviceInfo& device : without_lock(devices)) {
    models[to_python(device.name)] = to_python(device.model);
  }
  return models;
}

void translate(const std::exception_ptr& thrown, void* python_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const nb::object text =
        nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
    PyErr_SetObject(static_cast<PyObject*>(python_class), text.ptr());
  }
}

void define(nb::module_& module) {
  PyObject* const error = PyErr_NewExceptionWithDoc(
      "bitmill.Error", "The base of every error that bitmill raises.", nullptr, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate, error);

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return to_python(model.inputs()); })
      .def("outputs", [](const Model& model) { return to_python(model.outputs()); })
      .def("run", run, nb::arg(), nb::arg().none())
      .def("trace", trace)
      .def("cost", cost)
      .def("save", &Model::save, nb::call_guard<nb::gil_scoped_release>())
      .def("tensor_names", tensor_names)
      .def("reset_state", &Model::reset_state, nb::call_guard<nb::gil_scoped_release>());
  const auto any = nb::arg();
  module.def("load", load, any, any, any, any, any, any, any, nb::arg().none(), nb::arg().none(),
             any);
  module.def("quantize", quantize_model, any, any, any, any, any, nb::arg().none(), any, any, any);
  module.def("devices", device_names);
  module.def("rule_names", rule_names);
  module.def("version", version);
}

}  // namespace
}  // namespace bitmill

NB_MODULE(_core, module) {
  bitmill::define(module);
}  // NOLINT(performance-unnecessary-value-param)
