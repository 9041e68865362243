#pragma once

#include <deque>
#include "core/file.h"
#include "formats/openvino/layer.h"
#include "formats/problems.h"

namespace bitmill::openvino {

/// What all the graphs of one model share.
struct Reading {
  std::filesystem::path weights_path;
  DType half;  ///< In IR version 10, float16 is only how a float32 model is stored.
  MemoryBuilder& memory;
  std::shared_ptr<const File> weights;
  Problems problems;
  std::map<std::string, int> operator_counts;
};

/// Reads the layers and edges of a <net>, or of a body.
class GraphReader : public Scope {
 public:
  GraphReader(Reading& reading, const pugi::xml_node& net, Graph& graph, int depth);

  Signature read();

  Graph& graph() const override { return graph_; }
  DType half() const override { return reading_.half; }
  MemoryBuilder& memory() const override;
  Body read_body(const pugi::xml_node& element) const override;

 private:
  struct Entry;
  struct Port {
    Entry* layer = nullptr;
    std::size_t index = 0;
  };
  struct Entry {
    pugi::xml_node element;
    OriginPtr origin;
    std::vector<Port> sources;
    bool is_binary_filter = false;
    bool entered = false;
    std::optional<Values> results;  ///< Empty after a problem.

    bool is(std::string_view type) const { return equal_ignoring_case(origin->op, type); }
  };

  /// One of `names`, or of the port's own, or else its layer's.
  static std::string name_of(const Port& port, const std::string& names = {});
  void read_with_sources(Entry& last);
  Value use(const Port& port);
  void read(Entry& entry);
  Values translate(const Entry& entry, const Layer& layer);
  Value read_constant(const Entry& entry, const Layer& layer) const;
  Value read_parameter(const Entry& entry, const Layer& layer);
  void read_result(const Entry& entry, const Layer& layer);

  Reading& reading_;
  Graph& graph_;
  int depth_;
  std::deque<Entry> layers_;
  Signature signature_;
};

}  // namespace bitmill::openvino
