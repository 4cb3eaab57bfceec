#include "lib/messaging/bundler.hpp"

#include <algorithm>
#include <cstring>

#include "lib/link/parcel.hpp"

namespace lamellar::detail {
namespace {

RecordHead head_at(const std::byte* at) noexcept {
  RecordHead head{};
  std::memcpy(&head, at, sizeof head);
  return head;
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

void Bundler::sort(Bytes log, Position from, std::span<const std::uint32_t> destinations) {
  width_ = destinations.size();
  measure(log, from);
  lay_out(destinations);
  copy_messages(log.subspan(from.offset));
}

void Bundler::measure(Bytes log, Position from) {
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
    if (std::ranges::equal(contexts_[i], context)) return i * width_;
  }
  contexts_.push_back(context);
  cells_.resize(cells_.size() + width_);
  return cells_.size() - width_;
}

void Bundler::lay_out(std::span<const std::uint32_t> destinations) {
  size_ = 0;
  pins_.clear();
  const auto claim = [this](std::size_t size) {
    size_ += size;
    if (size_ > bundle_.size()) bundle_.resize(size_);
    return &bundle_[size_ - size];
  };
  for (std::size_t index = 0; index < width_; ++index) {
    const std::size_t parcel = size_;
    for (std::size_t context = 0; context < contexts_.size(); ++context) {
      std::uint64_t& cell = cells_[context * width_ + index];
      if (cell == 0) continue;
      if (size_ == parcel) claim(sizeof(RunHeader));
      Reader in(contexts_[context]);
      RunHeader header;
      in.read(&header, sizeof header);
      header.extent = {cell};
      cell = size_ + sizeof header;
      std::memcpy(claim(run_size(header.extent.bytes())), &header, sizeof header);

      const auto named = static_cast<std::size_t>(in.end - in.at) / sizeof(Pinnable*);
      if (named == 0) continue;
      pins_.resize(pins_.size() + named);
      const std::span own = std::span(pins_).last(named);
      in.read(static_cast<void*>(own.data()), own.size_bytes());
      write_pin_run(claim(pin_run_size(named)), own);
    }
    if (size_ == parcel) continue;
    std::byte* at = &bundle_[parcel];
    write_fixed(at, parcel_header(destinations[index], size_ - parcel - sizeof(RunHeader)));
  }
}

void Bundler::copy_messages(Bytes records) {
  std::byte* const bundle = bundle_.data();
  auto next_switch = switches_.begin();
  std::uint64_t* cells = &cells_[*next_switch++];
  for (const std::byte *at = records.data(), *end = at + records.size(); at != end;) {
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
