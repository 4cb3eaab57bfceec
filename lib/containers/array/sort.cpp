// Each member sorts its records, the members cut them so that each will get as many as it has, and
// each merges the runs that it gets. So the work is even whatever the keys, and equal ones keep
// their order.
#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include <lamellar/detail/containers/array_algorithms.hpp>

#include "lib/containers/array/merge.hpp"
#include "lib/containers/array/runs.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

/// The records pass to and fro between their own memory and as much again.
class RecordSort {
 public:
  RecordSort(TeamState& team, Call call, std::span<std::byte> own, const Ordering& ordering)
      : team_(team), call_(call), ordering_(ordering), own_(own), held_(own) {}
  RecordSort(const RecordSort&) = delete;
  RecordSort& operator=(const RecordSort&) = delete;
  ~RecordSort() {
    if (held_.data() != own_.data()) std::ranges::copy(held_, own_.begin());
  }

  void run() {
    run_on_all(team_, {.call = call_}, [this] {
      scratch_ = Pages(own_.size() / size_, size_);
      other_ = scratch_.as<>();
      merge(sort_chunks());
    });
    if (team_.size != 1) {
      Edges runs = exchange_runs(team_, held_, split_runs(team_, call_, held_, ordering_), other_);
      std::swap(held_, other_);
      run_on_all(team_, {.call = call_}, [&] { merge(std::move(runs)); });
    }
    copy_back();
  }

 private:
  /// Fewer records are not worth a task.
  static constexpr std::size_t least_shared = 16 << 10;

  Edges sort_chunks() {
    const std::size_t count = own_.size() / size_;
    const std::size_t chunks = tasks_ * (count / tasks_ / ordering_.most_sorted + 1);
    Edges edges;
    for (std::size_t i = 0; i <= chunks; ++i)
      edges.push_back(Slice::share(count, chunks, i).begin * size_);
    if (count == 0) return edges;
    on_workers(team_, chunks, [&](std::size_t i) {
      const NoRuntimeCalls scope(key_code);
      ordering_.sort(own_.subspan(edges[i], edges[i + 1] - edges[i]), &other_[edges[i]]);
    });
    return edges;
  }

  void merge(Edges runs) {
    const auto run_tasks = [this](FunctionRef<void()> task) {
      on_workers(team_, tasks_, [task](std::size_t /*each*/) { task(); });
    };
    for (join_ordered(runs); runs.size() > 2; std::swap(held_, other_))
      runs = merge_runs(held_, runs, other_, ordering_, run_tasks);
  }

  void copy_back() {
    if (held_.data() == own_.data()) return;
    on_workers(team_, tasks_, [this](std::size_t task) {
      const Slice share = Slice::share(own_.size(), tasks_, task);
      std::copy_n(held_.data() + share.begin, share.size(), own_.data() + share.begin);
    });
    std::swap(held_, other_);
  }

  /// Removes the edges of empty runs, and those at which the records are in order.
  void join_ordered(Edges& runs) const {
    const NoRuntimeCalls scope(key_code);
    runs.erase(std::ranges::unique(runs).begin(), runs.end());
    std::erase_if(runs, [this](std::size_t edge) {
      return edge != 0 && edge != held_.size() &&
             !ordering_.less(&held_[edge], &held_[edge - size_]);
    });
  }

  TeamState& team_;
  const Call call_;
  const Ordering& ordering_;
  const std::size_t size_ = ordering_.record_size;
  const std::span<std::byte> own_;
  const std::size_t tasks_ = std::min(team_.attribute<Messenger>().executor().options().workers,
                                      own_.size() / size_ / least_shared + 1);
  Pages scratch_;
  std::span<std::byte> held_;  // has every record, even after an exception
  std::span<std::byte> other_;
};

/// Collective. The last record of the members before this one; empty if they have none.
std::string record_before(TeamState& team, std::span<const std::byte> own_last) {
  const auto later = [](std::string one, std::string other) { return other.empty() ? one : other; };
  return Team(team).exclusive_scan(
      std::string(reinterpret_cast<const char*>(own_last.data()), own_last.size()), later, "");
}

}  // namespace

void sort_records(TeamState& team, Call call, std::span<std::byte> own, const Ordering& ordering) {
  RecordSort(team, call, own, ordering).run();
}

std::vector<std::size_t> count_equal_records(TeamState& team, std::span<std::byte> own,
                                             const Ordering& ordering) {
  const std::size_t size = ordering.record_size;
  const std::string before = record_before(team, own.last(own.empty() ? 0 : size));
  std::vector<std::size_t> counts;
  std::size_t continued = 0;  // the records that equal the one before this member's
  run_on_all(team, {.call = Call::unique_counts}, [&] {
    const NoRuntimeCalls scope(key_code);
    const Pages aligned(1, size);
    std::ranges::copy(std::as_bytes(std::span(before)), aligned.as<>().begin());
    const std::byte* last = before.empty() ? nullptr : aligned.as<>().data();
    for (std::size_t at = 0; at < own.size(); at += size) {
      if (last != nullptr && !ordering.less(last, &own[at])) {
        ++(counts.empty() ? continued : counts.back());
      } else {
        last = static_cast<std::byte*>(std::memmove(&own[counts.size() * size], &own[at], size));
        counts.push_back(1);
      }
    }
  });
  // The last value here goes on through the members that begin no new one.
  const auto members = Team(team).all_gather(std::array{continued, counts.size()});
  for (Pe rank = team.my_rank + 1; rank < team.size && !counts.empty(); ++rank) {
    counts.back() += members[rank][0];
    if (members[rank][1] != 0) break;
  }
  return counts;
}

}  // namespace lamellar::detail
