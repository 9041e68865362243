// Compiled programs and tuned tiles on disk, under $XDG_CACHE_HOME/bitmill or ~/.cache/bitmill.
// An entry holds its whole key and a checksum, and is written whole or not at all; so one that is
// damaged, or another's, is only a miss. Without a folder to write to, there is no cache.
#pragma once

#include <optional>
#include <string>

namespace bitmill::gpu {

std::optional<std::string> recall(const std::string& key);
void remember(const std::string& key, std::string_view value);

}  // namespace bitmill::gpu
