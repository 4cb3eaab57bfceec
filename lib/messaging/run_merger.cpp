#include "lib/messaging/run_merger.hpp"

#include <algorithm>
#include <tuple>

namespace lamellar::detail {

Bytes RunMerger::merge(Bytes batch) {
  runs_.clear();
  for_each_run(batch,
               [this](const RunHeader& header, Bytes body) { runs_.push_back({header, body}); });
  if (runs_.size() == 1) return batch;
  const auto key = [](const Run& run) {
    return std::tuple(run.header.team, run.header.kind, run.header.handler);
  };
  std::ranges::sort(runs_, {},
                    [&](const Run& run) { return std::pair(key(run), run.body.data()); });

  merged_.resize(std::max(merged_.size(), batch.size()));
  std::size_t size = 0;
  for (auto run = runs_.begin(); run != runs_.end();) {
    const Run& first = *run;
    RunHeader header = first.header;
    header.extent = {};
    std::byte* const body = merged_.data() + size + sizeof header;
    for (; run != runs_.end() && key(*run) == key(first); ++run) {
      std::ranges::copy(run->body, body + header.extent.bytes());
      header.extent = header.extent + run->header.extent;
    }
    std::memcpy(&merged_[size], &header, sizeof header);
    size += run_size(header.extent.bytes());
  }
  return Bytes(merged_).first(size);
}

}  // namespace lamellar::detail
