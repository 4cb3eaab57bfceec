#include <algorithm>
#include <cstring>

#include <lamellar/detail/checkpoint/records.hpp>
#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/error.hpp>

namespace lamellar::detail {
namespace {

struct BlockHead {
  std::uint64_t bytes;  // that follow
  std::uint64_t records;
};

[[noreturn]] void throw_bad_block() {
  throw Error("its records are not of the type that it names");
}

/// Calls `visit(head, offset of the records)` for the blocks that begin in a reader's share. That
/// is the part that it wrote, if the PEs are as many as they were.
void for_each_head(const StoredItem& stored, Pe rank, std::size_t readers,
                   FunctionRef<void(BlockHead, std::uint64_t)> visit) {
  const std::uint64_t end = stored.starts.back();
  const Slice share = readers == stored.parts()
                          ? Slice{stored.starts[rank], stored.starts[rank + 1]}
                          : Slice::share(end, readers, rank);
  for (std::uint64_t at = *std::prev(std::ranges::upper_bound(stored.starts, share.begin));
       at < share.end;) {
    BlockHead head{};
    if (end - at < sizeof head) throw_bad_block();
    stored.read(at, std::as_writable_bytes(std::span(&head, 1)));
    const std::uint64_t first = at + sizeof head;
    if (head.bytes > end - first || head.records > stored.records) throw_bad_block();
    if (at >= share.begin) visit(head, first);
    at = first + head.bytes;
  }
}

}  // namespace

void throw_stores_handle() {
  throw Error("it holds a Darc, a team or a container, which means nothing to a later job");
}

RecordWriter::RecordWriter(std::optional<ByteSink> sink)
    : sink_(sink), block_(sink ? usual_block : 0), used_(sizeof(BlockHead)) {}

PartSize RecordWriter::flush() {
  if (count_ == 0) return written_;
  if (sink_) {
    const BlockHead head{used_ - sizeof head, count_};
    std::memcpy(block_.data(), &head, sizeof head);
    (*sink_)(std::span(block_).first(used_));
  }
  written_.bytes += std::exchange(used_, sizeof(BlockHead));
  written_.records += std::exchange(count_, 0);
  return written_;
}

void for_each_record_block(const StoredItem& stored, Pe rank, std::size_t readers,
                           FunctionRef<void(Reader&, std::uint64_t)> take) {
  std::vector<std::byte> block;
  for_each_head(stored, rank, readers, [&](BlockHead head, std::uint64_t offset) {
    block.resize(head.bytes);
    stored.read(offset, block);
    Reader in(block);
    take(in, head.records);
    if (in.at != in.end) throw_bad_block();
  });
}

void check_record_size(const StoredItem& stored, Pe rank, std::size_t readers, std::size_t size) {
  for_each_head(stored, rank, readers, [size](BlockHead head, std::uint64_t /*offset*/) {
    if (std::uint64_t bytes = 0;
        __builtin_mul_overflow(head.records, size, &bytes) || bytes != head.bytes)
      throw_bad_block();
  });
}

}  // namespace lamellar::detail
