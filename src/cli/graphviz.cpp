#include "cli/graphviz.h"
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cstdio>
#include <memory>
#include "core/check.h"

namespace bitmill::cli {
namespace {

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Stream temporary_file() {
  Stream stream(std::tmpfile(), std::fclose);
  if (!stream) throw Error(Error::Kind::system, "cannot make a temporary file");
  return stream;
}

}  // namespace

std::string lay_out(const std::string& graph) {
  const Stream input = temporary_file();
  const Stream output = temporary_file();
  fmt::print(input.get(), "{}", graph);
  std::rewind(input.get());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  std::string program = "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> words{program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Error(Error::Kind::system, "--html needs the program `dot`: install Graphviz");
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    throw Error(Error::Kind::system, "Graphviz could not lay out the graph");
  }

  std::string svg(std::ftell(output.get()) > 0 ? std::ftell(output.get()) : 0, '\0');
  std::rewind(output.get());
  svg.resize(std::fread(svg.data(), 1, svg.size(), output.get()));
  return svg.substr(std::min(svg.find("<svg"), svg.size()));
}

}  // namespace bitmill::cli
