// The subcommands. Results go to standard output, and messages to standard error.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "bitmill/quantize.h"
#include "cli/preprocess.h"

namespace bitmill::cli {

/// A mistake in the command line itself: exit status 2.
struct UsageError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Everything that the command line can say. Each command reads its own part.
struct Arguments {
  std::string model;
  Options options;
  QuantizeOptions quantizing;
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  PixelOptions pixels;
  std::string labels;
  std::string meta;
  std::string output;
  std::string page;
  std::string other_model;
  std::vector<std::string> tensors;
  double tolerance = 1e-4;
  int top = 0;   ///< 0 leaves it to the output's shape.
  int runs = 0;  ///< 0 fills about a second.
  bool finds_meta = true;
  bool digest = false;
  bool source = false;
  bool dump = false;
  bool profile = false;
  bool json = false;
};

void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void inspect(const Arguments& arguments);
void check(const Arguments& arguments);
void quantize(const Arguments& arguments);
void compile(const Arguments& arguments);
void ops(const Arguments& arguments);
void devices(const Arguments& arguments);

}  // namespace bitmill::cli
