#include "lib/io/read_plan.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

namespace lamellar::detail {
namespace {

std::vector<ReadPlan::Piece> share_plain_files(std::span<const SourceFile> files,
                                               std::size_t members, Pe rank) {
  const auto plain_size = [](const SourceFile& file) {
    return file.kind == SourceFile::Kind::plain ? file.size : 0;
  };
  std::uint64_t total = 0;
  for (const SourceFile& file : files) total += plain_size(file);
  const Slice share = Slice::share(total, members, rank);
  std::vector<ReadPlan::Piece> pieces;
  for (std::uint64_t i = 0, start = 0; i < files.size(); start += plain_size(files[i++])) {
    const std::uint64_t begin = std::max(start, share.begin);
    const std::uint64_t end = std::min(start + plain_size(files[i]), share.end);
    if (begin < end) pieces.push_back({i, {begin - start, end - start}});
  }
  return pieces;
}

/// Gives each member's bytes, and adds the streams of one to its plan.
std::vector<double> assign_streams(std::span<const SourceFile> files, std::size_t members, Pe rank,
                                   ReadPlan& plan) {
  std::vector<double> loads(members);
  std::vector<std::size_t> compressed;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (files[i].kind == SourceFile::Kind::compressed) compressed.push_back(i);
    if (files[i].kind != SourceFile::Kind::pipe) continue;
    loads[0] += static_cast<double>(files[i].size);
    if (rank == 0) plan.streams.push_back(i);
  }
  std::ranges::sort(compressed, {}, [&](std::size_t i) { return std::pair(~files[i].size, i); });
  using Member = std::pair<double, Pe>;
  std::priority_queue<Member, std::vector<Member>, std::greater<>> lightest;
  for (Pe each = 0; each < members; ++each) lightest.emplace(loads[each], each);
  for (const std::size_t i : compressed) {
    const Pe reader = lightest.top().second;
    lightest.pop();
    lightest.emplace(loads[reader] += static_cast<double>(files[i].size), reader);
    if (reader == rank) plan.streams.push_back(i);
  }
  std::ranges::sort(plan.streams);
  return loads;
}

}  // namespace

ReadPlan plan_read(std::span<const SourceFile> files, std::size_t members, Pe rank) {
  ReadPlan plan;
  plan.pieces = share_plain_files(files, members, rank);
  const std::vector<double> loads = assign_streams(files, members, rank, plan);

  // Each helper in turn joins the reader that has the most bytes for each member at work on them.
  const double light = std::reduce(loads.begin(), loads.end()) / static_cast<double>(members) / 2;
  std::priority_queue<std::pair<double, Pe>> heaviest;
  for (Pe each = 0; each < members; ++each) {
    if (loads[each] >= light) heaviest.emplace(loads[each], each);
  }
  std::vector<double> at_work(members, 1);
  for (Pe each = 0; each < members; ++each) {
    if (loads[each] >= light) continue;
    const Pe reader = heaviest.top().second;
    heaviest.pop();
    heaviest.emplace(loads[reader] / ++at_work[reader], reader);
    if (reader == rank) plan.helpers.push_back(each);
    plan.helps |= each == rank;
  }
  return plan;
}

}  // namespace lamellar::detail
