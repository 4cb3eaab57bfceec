// A node's workers would soon use up its memory's bandwidth if each level of a merge were a pass.
// So regular samples cut the runs into pieces that fit a core's cache, and a piece goes through all
// its levels there.
#include "lib/containers/array/merge.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>
#include <utility>
#include <vector>

#include <lamellar/detail/support/no_suspend_scope.hpp>

namespace lamellar::detail {
namespace {

/// The usual size. With small records no piece has more than twice as much. It is no power of
/// two, or the samples would all fall in one set of the cache.
constexpr std::size_t merge_piece_bytes = 400'000;

/// The runs that become one, and their pieces.
class RunGroup {
  using Records = Ordering::Records;

 public:
  RunGroup(Records from, std::span<const std::size_t> edges, const Ordering& ordering)
      : from_(from), edges_(edges), ordering_(ordering) {
    const std::vector<std::size_t> samples = sorted_samples();
    // Until it is made exact, a cut is at its run's last sample before the splitter.
    Edges reached(edges.begin(), edges.end() - 1);
    cuts_ = reached;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const auto later = std::ranges::upper_bound(edges, samples[i]) - edges.begin();
      reached[static_cast<std::size_t>(later - 1)] = samples[i];
      if ((i + 1) % runs() != 0) continue;
      splitters_.push_back(samples[i]);
      cuts_.insert(cuts_.end(), reached.begin(), reached.end());
    }
    cuts_.insert(cuts_.end(), edges.begin() + 1, edges.end());
  }

  [[nodiscard]] std::size_t pieces() const noexcept { return splitters_.size() + 1; }

  /// Finds where the piece ends in each run.
  void cut(std::size_t piece) {
    if (piece == splitters_.size()) return;
    const auto is_before = [&](std::size_t i) { return precedes(i * size_, splitters_[piece]); };
    for (std::size_t run = 0; run < runs(); ++run) {
      std::size_t& end = cuts_[(piece + 1) * runs() + run];
      const Slice possible{end / size_, std::min(end + step_, edges_[run + 1]) / size_};
      end = first_where_not(possible, is_before) * size_;
    }
  }

  /// Once all have been cut. Pieces that overlapped would be written by two tasks.
  void check_cuts() const {
    if (!std::equal(cuts_.begin() + std::ssize(edges_) - 1, cuts_.end(), cuts_.begin(),
                    std::greater_equal()))
      throw_inconsistent_order();
  }

  /// `spare` grows to hold the piece, if that has more than one level.
  void merge(std::size_t piece, std::span<std::byte> to, Pages& spare) const {
    std::vector<Records> slices;
    Slice merged{edges_.front(), edges_.front()};
    for (std::size_t run = 0; run < runs(); ++run) {
      const Slice own{cuts_[piece * runs() + run], cuts_[(piece + 1) * runs() + run]};
      merged = {merged.begin + own.begin - edges_[run], merged.end + own.end - edges_[run]};
      if (own.size() != 0) slices.push_back(from_.subspan(own.begin, own.size()));
    }
    if (slices.size() > 2 && spare.as<>().size() < merged.size())
      spare = Pages(std::max(merged.size(), 2 * merge_piece_bytes) / size_, size_);
    if (slices.size() == 1) slices.emplace_back();
    while (slices.size() > 1) {
      const bool ends_in_place = std::bit_width(slices.size() - 1) % 2 == 1;
      merge_pairs(slices, ends_in_place ? &to[merged.begin] : spare.as<>().data());
    }
  }

 private:
  [[nodiscard]] std::size_t runs() const noexcept { return edges_.size() - 1; }

  /// Of the records at two places. Their places settle a tie.
  [[nodiscard]] bool precedes(std::size_t one, std::size_t other) const {
    return one < other ? !ordering_.less(&from_[other], &from_[one])
                       : ordering_.less(&from_[one], &from_[other]);
  }

  /// The places of the samples. Each run's are in order already.
  [[nodiscard]] std::vector<std::size_t> sorted_samples() const {
    std::vector<std::size_t> samples;
    for (std::size_t at = edges_.front() + step_; at < edges_.back(); at += step_)
      samples.push_back(at);
    std::vector<std::ptrdiff_t> firsts;
    for (const std::size_t edge : edges_)
      firsts.push_back(std::ranges::lower_bound(samples, edge) - samples.begin());
    const auto first = [&](std::size_t run) {
      return samples.begin() + firsts[std::min(run, runs())];
    };
    const NoRuntimeCalls scope(key_code);
    std::vector<std::size_t> merged(samples.size());
    for (std::size_t width = 1; width < runs(); width *= 2, samples.swap(merged)) {
      for (std::size_t run = 0; run < runs(); run += 2 * width) {
        std::merge(first(run), first(run + width), first(run + width), first(run + 2 * width),
                   merged.begin() + firsts[run],
                   [this](std::size_t one, std::size_t other) { return precedes(one, other); });
      }
    }
    return samples;
  }

  /// Leaves half as many slices, in a row at `out`.
  void merge_pairs(std::vector<Records>& slices, std::byte* out) const {
    if (slices.size() % 2 != 0) slices.emplace_back();
    for (std::size_t i = 0; i < slices.size(); i += 2) {
      const Records both(out, slices[i].size() + slices[i + 1].size());
      ordering_.merge(slices[i], slices[i + 1], out);
      slices[i / 2] = both;
      out += both.size();
    }
    slices.resize(slices.size() / 2);
  }

  const Records from_;
  const std::span<const std::size_t> edges_;
  const Ordering& ordering_;
  const std::size_t size_ = ordering_.record_size;
  const std::size_t step_ = std::max<std::size_t>(merge_piece_bytes / runs() / size_, 1) * size_;
  std::vector<std::size_t> splitters_;  // the place of the first record of each later piece
  std::vector<std::size_t> cuts_;       // where each piece begins in each run, and the last ends
};

}  // namespace

Edges merge_runs(std::span<const std::byte> from, const Edges& runs, std::span<std::byte> to,
                 const Ordering& ordering, RunTasks run_tasks) {
  Edges merged{runs.front()};
  std::vector<RunGroup> groups;
  std::vector<std::pair<std::size_t, std::size_t>> pieces;  // each with its group first
  for (std::size_t first = 0; first + 1 < runs.size(); first += merge_fan_in) {
    const std::span edges(&runs[first], std::min(merge_fan_in + 1, runs.size() - first));
    const RunGroup& group = groups.emplace_back(from, edges, ordering);
    for (std::size_t i = 0; i < group.pieces(); ++i) pieces.emplace_back(groups.size() - 1, i);
    merged.push_back(edges.back());
  }
  const auto for_each_piece = [&](FunctionRef<void(RunGroup&, std::size_t, Pages&)> work) {
    std::atomic<std::size_t> next{0};
    run_tasks([&] {
      const NoRuntimeCalls scope(key_code);
      Pages spare;
      try {
        for (std::size_t i = next++; i < pieces.size(); i = next++)
          work(groups[pieces[i].first], pieces[i].second, spare);
      } catch (...) {
        next = pieces.size();
        throw;
      }
    });
  };
  for_each_piece([](RunGroup& group, std::size_t piece, Pages& /*spare*/) { group.cut(piece); });
  for (const RunGroup& group : groups) group.check_cuts();
  for_each_piece(
      [to](RunGroup& group, std::size_t piece, Pages& spare) { group.merge(piece, to, spare); });
  return merged;
}

}  // namespace lamellar::detail
