#include "cli/page.h"
#include "cli/graphviz.h"
#include "cli/print.h"
#include "core/check.h"
#include "page_template.h"

namespace bitmill::cli {
namespace {

/// Graphviz takes minutes beyond this.
constexpr std::size_t kMostBoxes = 10'000;
/// From a box with more readers than this, such as a mask, edges are stubs. That keeps a graph
/// narrow.
constexpr int kMostReaders = 5;
constexpr std::size_t kLabelWidth = 26;

struct Box {
  std::vector<std::string> lines;
  std::vector<int> inputs;
};

/// Only plain characters reach Graphviz. The page shows the whole text when a box is chosen.
std::string label_line(std::string text) {
  if (text.size() > kLabelWidth) text = ".." + text.substr(text.size() - kLabelWidth + 2);
  std::ranges::replace_if(
      text,
      [](unsigned char c) {
        return std::isalnum(c) == 0 &&
               std::string_view(" ._/:+-[],").find(c) == std::string_view::npos;
      },
      '?');
  return text;
}

/// For each box on the longest path, the one before it; else -1. That path is drawn straight.
std::vector<int> spine_of(const std::vector<Box>& boxes) {
  std::vector<int> depths;
  depths.reserve(boxes.size());
  const auto depth_of = [&](int box) { return depths[box]; };
  for (const Box& box : boxes) {
    depths.push_back(box.inputs.empty() ? 0
                                        : 1 + depth_of(std::ranges::max(box.inputs, {}, depth_of)));
  }
  std::vector<int> spine(boxes.size(), -1);
  for (Index box = std::ranges::max_element(depths) - depths.begin();
       !boxes.empty() && !boxes[box].inputs.empty(); box = spine[box]) {
    spine[box] = std::ranges::max(boxes[box].inputs, {}, depth_of);
  }
  return spine;
}

/// Box i gets the id `prefix` + i.
std::string drawing(std::string_view prefix, const std::vector<Box>& boxes) {
  std::string dot = fmt::format(
      R"(digraph {{ id="{}"; bgcolor=transparent; ranksep=0.22; nodesep=0.2; edge [arrowsize=0.6];
    node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11, margin="0.12,0.04", height=0];)",
      prefix);
  const std::vector<int> spine = spine_of(boxes);
  std::vector<int> readers(boxes.size());
  for (const Box& box : boxes) {
    for (const int input : box.inputs) ++readers[input];
  }
  for (int i = 0; const Box& box : boxes) {
    std::vector<std::string> lines(box.lines.size());
    std::ranges::transform(box.lines, lines.begin(), label_line);
    dot += fmt::format("\n{0} [id=\"{1}{0}\", label=\"{2}\"];", i, prefix, fmt::join(lines, "\\n"));
    for (const int input : box.inputs) {
      const bool is_stub = readers[input] > kMostReaders && i - input > 2 * kMostReaders;
      const std::string source =
          is_stub ? fmt::format("stub{}_{}", input, i) : std::to_string(input);
      if (is_stub) {
        dot += fmt::format(R"({} [id="{}{}-{}", class=stub, label="from {}"];)", source, prefix,
                           input, i, label_line(boxes[input].lines[0]));
      }
      dot += fmt::format(R"({} -> {} [id="{}-edge{}-{}", weight={}];)", source, i, prefix, input, i,
                         spine[i] == input ? 100 : 1);
    }
    ++i;
  }
  return lay_out(dot + "}");
}

std::vector<Box> boxes_of(const std::vector<NodeReport>& nodes) {
  std::vector<Box> boxes;
  boxes.reserve(nodes.size());
  for (const NodeReport& node : nodes) {
    boxes.push_back({{node.op, node.name, to_string(node.output.shape)}, node.inputs});
  }
  return boxes;
}

std::vector<Box> boxes_of(const std::vector<StepReport>& steps) {
  constexpr std::size_t kMostLines = 6;
  std::vector<Box> boxes;
  for (const StepReport& step : steps) {
    std::vector<std::string> lines{
        fmt::format("{}: {}", boxes.size(), step.kernel.substr(0, kLabelWidth - 6))};
    for (std::size_t i = 0; i < step.ops.size() && lines.size() <= kMostLines; ++i) {
      const bool continues = i > 0 && lines.back().size() + step.ops[i].size() + 3 <= kLabelWidth;
      if (continues) lines.back() += " + " + step.ops[i];
      if (!continues) {
        lines.push_back(lines.size() < kMostLines
                            ? step.ops[i]
                            : fmt::format("and {} more", step.ops.size() - i));
      }
    }
    lines.push_back(to_string(step.output.shape));
    if (step.seconds > 0) lines.push_back(fmt::format("{:.3f} ms", 1e3 * step.seconds));
    boxes.push_back({lines, step.inputs});
  }
  return boxes;
}

/// As JSON that cannot end the script element that holds it.
std::string data_of(const std::string& title, const RunReport& report) {
  Json data = {{"title", title},
               {"rules", report.rules},
               {"nodes", Json::array()},
               {"steps", Json::array()},
               {"complete", report.complete}};
  for (const NodeReport& node : report.nodes) {
    data["nodes"].push_back({{"name", node.name},
                             {"op", node.op},
                             {"type", to_string(node.output)},
                             {"step", node.step}});
  }
  for (const StepReport& step : report.steps) {
    data["steps"].emplace_back(to_json(step))["ms"] = 1e3 * step.seconds;
  }
  std::string text;
  for (const char c : data.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    text += c == '<' ? "\\u003c" : std::string(1, c);
  }
  return text;
}

}  // namespace

std::string page_of(const std::string& title, const RunReport& report) {
  if (std::max(report.nodes.size(), report.steps.size()) > kMostBoxes) {
    unsupported("a page of more than {} nodes or steps is not supported", kMostBoxes);
  }
  std::string page;
  std::string_view rest = kPageTemplate;
  for (const std::string& part :
       {drawing("node", boxes_of(report.nodes)), drawing("step", boxes_of(report.steps)),
        data_of(title, report)}) {
    const std::size_t gap = rest.find("{{}}");
    page.append(rest.substr(0, gap)).append(part);
    rest.remove_prefix(gap + 4);
  }
  return page.append(rest);
}

}  // namespace bitmill::cli
