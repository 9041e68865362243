#include "plan/chains.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "core/memory.h"

namespace bitmill {
namespace {

/// A smaller buffer stays in the L2 cache anyway. With several threads, a chain also keeps it from
/// travelling between cores, which pays from a smaller size.
constexpr Index kLeastBytesAlone = Index{768} << 10;
constexpr Index kLeastBytesShared = Index{128} << 10;
/// The windows and the weights of a chain share the L2 cache.
constexpr Index kWindowBytes = Index{512} << 10;
constexpr Index kMostWeightBytes = Index{384} << 10;
/// Threads each compute the rows where their parts overlap; this bounds the extra work.
constexpr double kMostOverlap = 0.12;

/// How many rows each step of a chain makes for `rows` rows of the last.
std::vector<Index> rows_needed(std::span<const Step> steps, Index rows) {
  std::vector<Index> needed(steps.size());
  for (std::size_t i = steps.size(); i-- > 0;) {
    const Bands& bands = *steps[i].bands;
    needed[i] = std::min(rows, bands.rows);
    rows = (needed[i] - 1) * bands.stride + bands.span;
  }
  return needed;
}

Index row_bytes(const Step& step) {
  return step.output.bytes() / (step.bands->samples * step.bands->rows);
}

bool is_worth_chaining(std::span<const Step> steps, int threads) {
  const Bands& last = *steps.back().bands;
  const Index parts = last.samples % threads == 0 ? 1 : ceil_div(threads, last.samples);
  const std::vector<Index> needed = rows_needed(steps, ceil_div(last.rows, parts));
  double work = 0;
  double chained_work = 0;
  Index weight_bytes = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    // Moving a byte takes about as long as four multiply-adds.
    const auto cost = static_cast<double>(steps[i].macs + 4 * steps[i].output.bytes());
    work += cost;
    chained_work +=
        cost * static_cast<double>(needed[i] * parts) / static_cast<double>(steps[i].bands->rows);
    weight_bytes += steps[i].bands->weight_bytes;
  }
  return weight_bytes <= kMostWeightBytes && chained_work <= work * (1 + kMostOverlap);
}

/// A task makes a run of the last step's rows, one band at a time. Each earlier step writes into a
/// window in scratch memory, which slides down its result; the steps are shown a table of buffers
/// in which that result seems whole.
class Chain {
 public:
  /// Its scratch memory starts at `scratch`, above the steps' own.
  Chain(std::span<const Step> steps, Index buffer_count, Index scratch, int threads)
      : buffer_count_(buffer_count), table_(scratch), tasks_(threads) {
    const auto window_bytes = [&](Index rows) {
      const std::vector<Index> needed = rows_needed(steps, rows);
      Index bytes = 0;
      for (std::size_t i = 0; i + 1 < steps.size(); ++i) bytes += needed[i] * row_bytes(steps[i]);
      return bytes;
    };
    for (Index step = std::bit_floor<std::size_t>(steps.back().bands->rows); step > 0; step /= 2) {
      if (window_bytes(band_ + step) <= kWindowBytes) band_ += step;
    }

    filled_ = round_up(table_ + buffer_count * Index{sizeof(std::byte*)}, kCacheLine);
    scratch_end_ = round_up(filled_ + std::ssize(steps) * Index{sizeof(Interval)}, kCacheLine);
    const std::vector<Index> needed = rows_needed(steps, band_);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      links_.push_back({*steps[i].bands, row_bytes(steps[i]), scratch_end_});
      if (i + 1 < steps.size()) {
        scratch_end_ += round_up(needed[i] * row_bytes(steps[i]), kCacheLine);
      }
    }
  }

  Index tasks() const { return tasks_; }
  Index scratch_end() const { return scratch_end_; }

  void operator()(const Frame& outer, Index task) const {
    auto* const table = outer.scratch_at<std::byte*>(table_);
    std::copy_n(outer.buffers, buffer_count_, table);
    const Frame frame{table, outer.scratch};
    const Bands& last = links_.back().bands;
    for_each_row_piece(
        share_of(last.samples * last.rows, tasks_, task), last.rows,
        [&](Index sample, Interval rows) {
          std::fill_n(frame.scratch_at<Interval>(filled_), links_.size(), Interval{});
          const Index bands = ceil_div(rows.size(), band_);
          for (Index band = 0; band < bands; ++band) {
            make(frame, links_.size() - 1, sample, share_of(rows.size(), bands, band) + rows.begin);
          }
        });
  }

 private:
  struct Link {
    Bands bands;
    Index row_bytes;
    Index window;  ///< In scratch.
  };

  void make(const Frame& frame, std::size_t link, Index sample, Interval rows) const {
    if (rows.size() <= 0) return;
    const Bands& bands = links_[link].bands;
    if (link > 0) {
      const Index first = rows.begin * bands.stride - bands.before;
      const Index end = (rows.end - 1) * bands.stride - bands.before + bands.span;
      slide(frame, link - 1, sample,
            {std::max<Index>(first, 0), std::min(end, links_[link - 1].bands.rows)});
    }
    bands.run(frame, rows + sample * bands.rows);
  }

  /// Makes a link's window hold `rows`, keeping those that it has already.
  void slide(const Frame& frame, std::size_t link, Index sample, Interval rows) const {
    if (rows.size() <= 0) return;
    const auto& [bands, bytes, start] = links_[link];
    std::byte* const window = frame.scratch + start;
    const Interval old = std::exchange(frame.scratch_at<Interval>(filled_)[link], rows);
    const Index kept = std::max<Index>(old.end - rows.begin, 0);
    if (kept > 0) std::memmove(window, window + (rows.begin - old.begin) * bytes, kept * bytes);
    frame.scratch_at<std::byte*>(table_)[bands.output] =
        window - (sample * bands.rows + rows.begin) * bytes;
    make(frame, link, sample, {rows.begin + kept, rows.end});
  }

  std::vector<Link> links_;
  Index buffer_count_;
  Index table_;       ///< In scratch.
  Index filled_ = 0;  ///< In scratch: for each link, the rows in its window.
  Index scratch_end_ = 0;
  Index tasks_;
  Index band_ = 1;  ///< The most rows of the last step that are made at once.
};

/// For each step, whether it is chained to the next. The largest buffers get the first choice.
std::vector<bool> choose_links(std::span<const Step> steps, int threads) {
  std::vector<std::size_t> candidates;
  for (std::size_t i = 0; i + 1 < steps.size(); ++i) {
    const std::optional<Bands>& writer = steps[i].bands;
    const std::optional<Bands>& reader = steps[i + 1].bands;
    if (writer && reader && writer->output >= 0 && writer->output == reader->input &&
        steps[i].output.bytes() >= (threads == 1 ? kLeastBytesAlone : kLeastBytesShared)) {
      candidates.push_back(i);
    }
  }
  std::ranges::stable_sort(candidates, std::greater(),
                           [&](std::size_t i) { return steps[i].output.bytes(); });

  constexpr std::size_t kMostSteps = 8;
  std::vector<bool> linked(steps.size());
  for (const std::size_t candidate : candidates) {
    std::size_t first = candidate;
    std::size_t last = candidate + 1;
    while (first > 0 && linked[first - 1]) --first;
    while (linked[last]) ++last;
    linked[candidate] = last - first < kMostSteps &&
                        is_worth_chaining(steps.subspan(first, last - first + 1), threads);
  }
  return linked;
}

Step merge(std::span<const Step> steps, Chain chain) {
  Step merged{"", chain.tasks(), std::move(chain), {}, {}, steps.back().output};
  for (const Step& step : steps) {
    merged.kernel += (merged.kernel.empty() ? "" : "+") + step.kernel;
    merged.ops.insert(merged.ops.end(), step.ops.begin(), step.ops.end());
    merged.origins.insert(merged.origins.end(), step.origins.begin(), step.origins.end());
    merged.viewers = step.viewers;
    merged.macs += step.macs;
    if (!step.note.empty()) merged.note = step.note;
    if (step.macs > 0 || merged.root.empty()) {
      merged.root = step.root;
      merged.precision = step.precision;
    }
    std::ranges::copy(step.reads, std::back_inserter(merged.reads));
    std::ranges::copy(step.writes, std::back_inserter(merged.writes));
  }
  return merged;
}

}  // namespace

void chain_steps(Plan& plan, std::vector<Tenant>& tenants, int threads) {
  const std::vector<bool> linked = choose_links(plan.steps, threads);
  if (std::ranges::count(linked, true) == 0) return;

  // The times of a chain's steps become one. `merged_time` skips the ticks inside chains.
  std::vector<Index> merged_time(std::ranges::max(tenants, {}, &Tenant::last).last + 1, 1);
  const Index own_scratch = plan.scratch_bytes;
  std::vector<Step> steps;
  for (std::size_t first = 0, last = 0; first < plan.steps.size(); first = ++last) {
    for (; linked[last]; ++last) {
      const int between = plan.steps[last].bands->output;
      plan.buffers[between].home = Buffer::Home::scratch;
      std::fill(merged_time.begin() + tenants[between].first + 1,
                merged_time.begin() + tenants[between].last + 1, 0);
    }
    if (first == last) {
      steps.push_back(std::move(plan.steps[first]));
      continue;
    }
    const auto members = std::span(plan.steps).subspan(first, last - first + 1);
    Chain chain(members, std::ssize(plan.buffers), own_scratch, threads);
    plan.scratch_bytes = std::max(plan.scratch_bytes, chain.scratch_end());
    steps.push_back(merge(members, std::move(chain)));
  }
  plan.steps = std::move(steps);

  std::partial_sum(merged_time.begin(), merged_time.end(), merged_time.begin());
  for (Tenant& tenant : tenants) {
    tenant.first = merged_time[tenant.first];
    tenant.last = merged_time[tenant.last];
  }
}

}  // namespace bitmill
