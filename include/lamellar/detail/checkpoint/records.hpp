#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <lamellar/detail/checkpoint/item.hpp>
#include <lamellar/detail/support/codec.hpp>

// The entries of a sparse container are records, and a part is blocks of them. A block begins with
// the numbers of its bytes and of its records, so that a PE can find its share without decoding.
namespace lamellar::detail {

[[noreturn]] LAMELLAR_EXPORT void throw_stores_handle();

/// The bytes that `encode` gives for them. Throws Error if they hold a handle.
template <class... Values>
std::size_t stored_size(const Values&... values) {
  if constexpr ((Flat<Values> && ...)) {
    return (fixed_size<Values> + ...);
  } else {
    std::vector<Pinnable*> handles;
    Writer measure(handles);
    (encode(measure, values), ...);
    if (!handles.empty()) throw_stores_handle();
    return measure.size();
  }
}

class LAMELLAR_EXPORT RecordWriter {
 public:
  /// With no sink it only measures.
  explicit RecordWriter(std::optional<ByteSink> sink);

  /// The room for one more record; null while measuring.
  std::byte* add_bytes(std::size_t size) {
    const std::size_t at = used_;
    used_ += size;
    ++count_;
    if (!sink_) return nullptr;
    if (used_ > block_.size()) block_.resize(used_);
    return block_.data() + at;
  }

  template <class... Fields>
  void add(const Fields&... fields) {
    const std::size_t size = stored_size(fields...);
    if (std::byte* const room = add_bytes(size)) {
      Writer out(std::span(room, size));
      (encode(out, fields), ...);
    }
  }

  [[nodiscard]] bool is_full() const noexcept { return used_ >= usual_block; }

  /// Ends the block, and gives the size of all so far.
  PartSize flush();

 private:
  static constexpr std::size_t usual_block = std::size_t{256} << 10;

  std::optional<ByteSink> sink_;
  std::vector<std::byte> block_;
  std::size_t used_;
  std::uint64_t count_ = 0;
  PartSize written_;
};

/// Calls `take(in, count)` for each block in the share of one of that many readers. Throws Error
/// unless it reads the whole block.
LAMELLAR_EXPORT void for_each_record_block(const StoredItem& stored, Pe rank, std::size_t readers,
                                           FunctionRef<void(Reader&, std::uint64_t)> take);

/// Throws Error unless the blocks in that share hold records of that size.
LAMELLAR_EXPORT void check_record_size(const StoredItem& stored, Pe rank, std::size_t readers,
                                       std::size_t size);

/// A container that is stored as records.
class RecordItem : public ContainerItem {
 public:
  using ContainerItem::ContainerItem;

  [[nodiscard]] PartSize measure(ElementOrder /*order*/) const final { return write_to({}); }
  void write(ElementOrder /*order*/, ByteSink sink) const final {
    static_cast<void>(write_to(sink));
  }

 private:
  /// Flushes whenever the writer is full.
  virtual void write_records(RecordWriter& out) const = 0;

  [[nodiscard]] PartSize write_to(std::optional<ByteSink> sink) const {
    RecordWriter out(sink);
    write_records(out);
    return out.flush();
  }
};

}  // namespace lamellar::detail
