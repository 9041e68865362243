// Operators as a .bml file holds them: a name, and a map of attributes.
#pragma once

#include <flatbuffers/flexbuffers.h>
#include <functional>
#include "graph/op.h"

namespace bitmill::bml {

/// Gives the place of a body among the file's graphs.
using BodyNumbers = std::function<Index(const SourcePtr&)>;

/// Writes the entries of a map that the caller has opened.
void write_attributes(const Op& op, flexbuffers::Builder& out, const BodyNumbers& bodies);

Op read_operator(std::string_view name, flexbuffers::Reference attributes,
                 const std::vector<SourcePtr>& bodies);

}  // namespace bitmill::bml
