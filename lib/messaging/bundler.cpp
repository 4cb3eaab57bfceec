#include "lib/messaging/bundler.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "lib/link/parcel.hpp"

namespace lamellar::detail {
namespace {

RecordHead head_at(const std::byte* at) noexcept {
  RecordHead head{};
  std::memcpy(&head, at, sizeof head);
  return head;
}

std::size_t count_named(Bytes context) noexcept {
  return (context.size() - sizeof(RunHeader)) / sizeof(Pinnable*);
}

/// Most messages are a few words, for which a call of memcpy would cost more than the copy.
void copy_message(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  const auto copy_ends = [=]<std::size_t Piece>() {
    std::memcpy(to, from, Piece);
    std::memcpy(to + size - Piece, from + size - Piece, Piece);
  };
  if (size >= 8 && size <= 16) return copy_ends.operator()<8>();
  if (size >= 16 && size <= 32) return copy_ends.operator()<16>();
  std::memcpy(to, from, size);
}

}  // namespace

Bytes Bundler::record_at(const std::byte* log, std::size_t offset) noexcept {
  return {log + offset + sizeof(RecordHead), head_at(log + offset).size};
}

Bundler::Shape Bundler::measure(Bytes log, Position from,
                                std::span<const std::uint32_t> destinations) {
  records_ = log.subspan(from.offset);
  destinations_ = destinations;
  count(log, from);
  Shape shape;
  for (std::size_t index = 0; index < destinations.size(); ++index) {
    const std::size_t before = shape.size;
    for (std::size_t context = 0; context < contexts_.size(); ++context) {
      const Extent run{cells_[context * destinations.size() + index]};
      if (run.word == 0) continue;
      shape.size += run_size(run.bytes()) + pin_run_size(count_named(contexts_[context]));
      shape.kind = load_bytes<RunHeader>(contexts_[context].data()).kind;
    }
    if (shape.size == before) continue;
    shape.size += sizeof(RunHeader);
    ++shape.parcels;
    shape.destination = destinations[index];
  }
  return shape;
}

void Bundler::write(std::byte* to, bool has_parcel_headers) {
  lay_out(to, has_parcel_headers);
  copy_messages(to);
}

void Bundler::count(Bytes log, Position from) {
  contexts_.clear();
  cells_.clear();
  switches_.clear();
  const auto switch_to = [&](std::size_t context) {
    last_context_ = context;
    return &cells_[switches_.emplace_back(cells_of(record_at(log.data(), context)))];
  };
  std::uint64_t* cells = switch_to(from.context);
  for (std::size_t offset = from.offset; offset < log.size();) {
    const RecordHead head = head_at(&log[offset]);
    if (head.index == context_index) [[unlikely]] {
      cells = switch_to(offset);
    } else {
      cells[head.index] += Extent::of(1, head.size).word;
    }
    offset += sizeof head + head.size;
  }
}

std::size_t Bundler::cells_of(Bytes context) {
  // One that is listed twice only costs a header, so the search is kept short.
  constexpr std::size_t searched = 16;
  for (std::size_t i = contexts_.size() - std::min(contexts_.size(), searched);
       i < contexts_.size(); ++i) {
    if (std::ranges::equal(contexts_[i], context)) return i * destinations_.size();
  }
  contexts_.push_back(context);
  cells_.resize(cells_.size() + destinations_.size());
  return cells_.size() - destinations_.size();
}

void Bundler::lay_out(std::byte* bundle, bool has_parcel_headers) {
  std::size_t size = 0;
  pins_.clear();
  const auto claim = [&](std::size_t more) { return bundle + std::exchange(size, size + more); };
  for (std::size_t index = 0; index < destinations_.size(); ++index) {
    const std::size_t parcel = size;
    for (std::size_t context = 0; context < contexts_.size(); ++context) {
      std::uint64_t& cell = cells_[context * destinations_.size() + index];
      if (cell == 0) continue;
      if (size == parcel && has_parcel_headers) claim(sizeof(RunHeader));
      Reader in(contexts_[context]);
      RunHeader header;
      in.read(&header, sizeof header);
      header.extent = {cell};
      cell = size + sizeof header;
      std::memcpy(claim(run_size(header.extent.bytes())), &header, sizeof header);

      const auto named = count_named(contexts_[context]);
      if (named == 0) continue;
      pins_.resize(pins_.size() + named);
      const std::span own = std::span(pins_).last(named);
      in.read(static_cast<void*>(own.data()), own.size_bytes());
      write_pin_run(claim(pin_run_size(named)), own);
    }
    if (size == parcel || !has_parcel_headers) continue;
    std::byte* at = bundle + parcel;
    write_fixed(at, parcel_header(destinations_[index], size - parcel - sizeof(RunHeader)));
  }
}

void Bundler::copy_messages(std::byte* bundle) {
  auto next_switch = switches_.begin();
  std::uint64_t* cells = &cells_[*next_switch++];
  for (const std::byte *at = records_.data(), *end = at + records_.size(); at != end;) {
    const RecordHead head = head_at(at);
    at += sizeof head;
    if (head.index == context_index) [[unlikely]] {
      cells = &cells_[*next_switch++];
    } else {
      copy_message(bundle + cells[head.index], at, head.size);
      cells[head.index] += head.size;
    }
    at += head.size;
  }
}

}  // namespace lamellar::detail
