// CVM's two files, checked for their form.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitmill/tensor.h"

namespace bitmill::cvm {

/// The JSON graph. An entry is one output of one node, numbered in the nodes' order.
struct Symbol {
  struct Reference {
    Index node;
    Index output;
  };
  struct Node {
    std::string name;
    std::string op;  ///< Empty for a variable.
    std::vector<Reference> inputs;
    std::map<std::string, std::string, std::less<>> attributes;
  };
  struct Entry {
    Shape shape;
    Index precision;
    Index slot;
  };

  static Symbol parse(std::string_view json);

  std::vector<Node> nodes;
  std::vector<Entry> entries;
  std::vector<Reference> heads;
  std::string version;
  std::string postprocess;  ///< "argmax", "detection" or nothing.
  std::vector<Index>
      first_entries;  ///< Of each node, and then their count; if the version has them.
};

/// Copies of the tensors, which are int8 or int32.
std::map<std::string, Tensor> parse_params(std::string_view bytes);

}  // namespace bitmill::cvm
