#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"
#include "cli/print.h"
#include "core/check.h"

namespace bitmill::cli {
namespace {

constexpr int kBadModelOrInput = 1;
constexpr int kBadUsage = 2;

const CLI::Range kPositive(1, 1'000'000'000, "POSITIVE");

CLI::App& add_command(CLI::App& app, const char* name, const char* summary,
                      void (*command)(const Arguments&), Arguments& arguments) {
  return *app.add_subcommand(name, summary)->callback([command, &arguments] {
    command(arguments);
  });
}

void add_model(CLI::App& command, Arguments& arguments) {
  command
      .add_option(
          "model", arguments.model,
          "An .onnx, .tflite, .pb or .bml file, the .xml file of OpenVINO IR, or a CVM folder")
      ->required();
}

void add_threads_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option("-t,--threads", arguments.options.threads,
                  "0, the default, uses every CPU that it may")
      ->check(CLI::Range(0, 1024));
}

void add_saved_model(CLI::App& command, Arguments& arguments) {
  command.add_option("-o,--output", arguments.output, "The .bml file to write")
      ->required()
      ->check([](const std::string& path) {
        return path.ends_with(".bml") ? "" : "the name must end in .bml";
      });
}

void add_model_options(CLI::App& command, Arguments& arguments) {
  add_model(command, arguments);
  add_threads_option(command, arguments);
  command.add_flag("!--no-optimize", arguments.options.optimize,
                   "Run each operator as it is, on the plain evaluator");
  command
      .add_option("--disable-rule", arguments.options.disabled_rules,
                  "Leave out these rewrite rules")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(rule_names()).description(""));
  command
      .add_option("--precision", arguments.options.precision,
                  "fast lets OpenCL keep weights as float16; f16 rounds what layers multiply")
      ->check(CLI::IsMember({"f32", "fast", "f16"}));
  command.add_option("--device", arguments.options.device,
                     "cpu, opencl, or a name from `bitmill devices`");
  command.add_flag("--tune", arguments.options.tune,
                   "On OpenCL, time the tile sizes, and keep the best for later loads");
  command
      .add_option_function<long double>(
          "--max-cost",
          [&](long double iops) {
            arguments.options.max_cost = static_cast<Index>(std::min(iops, 0x1p62L));
          },
          "Refuse a model that costs more iops, such as 5e9")
      ->check(CLI::NonNegativeNumber);
  command
      .add_option("--max-memory", arguments.options.max_memory,
                  "Refuse a model that needs more, such as 512MiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""));
}

void add_shape_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--shape", arguments.shapes, "For inputs with open extents: 1x128, or NAME=1x128")
      ->allow_extra_args(false);
}

void add_numbers_option(CLI::App& command, const char* name, std::vector<float>& numbers,
                        const char* help) {
  command.add_option(name, numbers, help)->delimiter(',')->allow_extra_args(false);
}

void add_pixel_options(CLI::App& command, Arguments& arguments) {
  add_numbers_option(
      command, "--mean", arguments.pixels.mean,
      "A pixel from 0 to 255 becomes (pixel - mean) / scale; one number or R,G,B; default 0");
  add_numbers_option(command, "--scale", arguments.pixels.scale,
                     "One number or R,G,B; default 255");
  command.add_flag("--bgr", arguments.pixels.bgr, "The model, --mean and --scale take blue first");
}

CLI::App& add_quantize(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, "quantize", "Calibrate a float model, convert it, and report the error",
                  cli::quantize, arguments);
  QuantizeOptions& options = arguments.quantizing;
  add_model(command, arguments);
  command
      .add_option("samples", arguments.inputs,
                  "Pictures, .npy files, folders of those, or .npz files with stacked samples")
      ->required();
  add_saved_model(command, arguments);
  command.add_option("--to", options.to, "Default: int8. An exact model has no floats inside")
      ->check(CLI::IsMember({"int8", "exact"}));
  command
      .add_option("--method", options.method,
                  "How ranges are chosen; default: mse, for the least error")
      ->check(CLI::IsMember({"mse", "minmax"}));
  command
      .add_option("--budget", options.budget,
                  "The most relative error of an output; for int8, layers stay in float to meet "
                  "it, and the default is 0.1")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("!--no-smooth", options.smooth, "Leave outlier channels where they are");
  command.add_flag("!--no-correct-bias", options.correct_bias,
                   "Leave the mean error of the rounded weights");
  add_pixel_options(command, arguments);
  add_threads_option(command, arguments);
  return command;
}

void define(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", "bitmill " + version());
  app.require_subcommand(1);
  const char* const inputs_help = ".npy, .npz, JPEG or PNG files, each as FILE or NAME=FILE";

  CLI::App& run = add_command(app, "run", "Run a model on arrays or pictures", cli::run, arguments);
  add_model_options(run, arguments);
  run.add_option("inputs", arguments.inputs, inputs_help);
  run.add_option("-o,--output", arguments.output, "Write the outputs to this .npz file");
  CLI::Option* tensor = run.add_option("--tensor", arguments.tensors,
                                       "Give this tensor of the file, in place of the outputs")
                            ->allow_extra_args(false);
  run.add_flag("--dump", arguments.dump, "Give every named tensor that optimising leaves")
      ->excludes(tensor);
  run.add_flag("--digest", arguments.digest,
               "Print the SHA-256 of the model, the input and the output, and the cost");
  add_pixel_options(run, arguments);
  run.add_option("--labels", arguments.labels, "A text file with one class name on each line");
  CLI::Option* meta = run.add_option("--meta", arguments.meta,
                                     "Blueoil's meta.yaml; default: the one beside the model");
  run.add_flag("!--no-meta", arguments.finds_meta, "Leave that out")->excludes(meta);
  run.add_option("--top", arguments.top, "How many classes to print; default 5")->check(kPositive);

  CLI::App& bench =
      add_command(app, "bench", "Measure latency, load time and memory", cli::bench, arguments);
  add_model_options(bench, arguments);
  bench.add_option("inputs", arguments.inputs, std::string(inputs_help) + "; default: noise");
  add_shape_option(bench, arguments);
  bench.add_option("--runs", arguments.runs, "Default: as many as fit in a second")
      ->check(kPositive);
  bench.add_flag("--profile", arguments.profile,
                 "Give each step's time and share of the CPU's peak");

  CLI::App& inspect = add_command(app, "inspect", "Show a model's inputs, outputs and steps",
                                  cli::inspect, arguments);
  add_model_options(inspect, arguments);
  inspect.add_option("inputs", arguments.inputs,
                     "Run it on these files, to see steps that depend on values");
  add_shape_option(inspect, arguments);
  inspect.add_flag("--source", arguments.source, "Print each step's OpenCL kernel");
  inspect.add_option("--html", arguments.page,
                     "Time it, and write a page with the graph before and after");

  CLI::App& check = add_command(app, "check", "Name the first tensor in which two runs differ",
                                cli::check, arguments);
  add_model_options(check, arguments);
  check.add_option("inputs", arguments.inputs, std::string(inputs_help) + "; default: noise");
  add_shape_option(check, arguments);
  check.add_option("--against", arguments.other_model,
                   "Another model; default: the same one, unoptimised");
  check
      .add_option("--tolerance", arguments.tolerance,
                  "As a share of a tensor's largest value; default 1e-4")
      ->check(CLI::NonNegativeNumber);

  CLI::App& quantize = add_quantize(app, arguments);
  CLI::App& compile =
      add_command(app, "compile", "Save a model as one .bml file", cli::compile, arguments);
  add_model(compile, arguments);
  add_saved_model(compile, arguments);

  CLI::App& ops = add_command(app, "ops", "List the supported operators", cli::ops, arguments);
  CLI::App& devices =
      add_command(app, "devices", "List the CPU and the OpenCL devices", cli::devices, arguments);
  for (CLI::App* command : {&bench, &inspect, &quantize, &ops, &devices}) {
    command->add_flag("--json", arguments.json, "Print JSON");
  }
}

int report(std::string_view message, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "bitmill: %s\n", printable(message).c_str());
  return status;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs neural networks fast, with the same bits on every machine.", "bitmill");
  Arguments arguments;
  define(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  require(std::fflush(stdout) == 0, "cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace bitmill::cli

int main(int argc, char** argv) {
  using namespace bitmill::cli;  // NOLINT(google-build-using-namespace)
  try {
    return dispatch(argc, argv);
  } catch (const UsageError& error) {
    return report(error.what(), kBadUsage);
  } catch (const std::exception& error) {
    return report(error.what(), kBadModelOrInput);
  }
}
