// Arrays and matrices, whose elements are numbered as in a NumPy file of C order.
#include <cstring>
#include <numeric>

#include <lamellar/detail/checkpoint/tracking.hpp>

#include "lib/containers/matrix/file_order.hpp"
#include "lib/io/npy_header.hpp"
#include "lib/io/shared_file.hpp"

namespace lamellar::detail {
namespace {

/// Whether a PE's elements are anything but one run of the file.
bool is_interleaved(const ItemInfo& info, std::size_t pes) {
  return pes > 1 && (info.block_length != 0 || info.by_columns);
}

/// Empty if they are equal shares.
std::vector<std::uint64_t> uneven_counts(std::size_t pes, FunctionRef<std::uint64_t(Pe)> count_of) {
  std::vector<std::uint64_t> counts(pes);
  for (Pe rank = 0; rank < pes; ++rank) counts[rank] = count_of(rank);
  const std::uint64_t total = std::reduce(counts.begin(), counts.end());
  for (Pe rank = 0; rank < pes; ++rank) {
    if (counts[rank] != Slice::share(total, pes, rank).size()) return counts;
  }
  return {};
}

/// The nearest that so many PEs have to how it was dealt.
Distribution distribution_of(const ItemInfo& info, std::size_t pes, Pe rank) {
  if (info.block_length != 0) return Distribution::block_cyclic(info.block_length);
  return info.counts.size() == pes ? Distribution::irregular(info.counts[rank])
                                   : Distribution::block;
}

/// Reads elements by their indices from interleaved parts that were saved as they lay. An array is
/// taken for one row.
class Interleaver {
 public:
  Interleaver(const StoredItem& stored, std::size_t element_size)
      : stored_(stored),
        size_(element_size),
        row_(stored.info.shape.back(), stored.parts(),
             distribution_of(stored.info, stored.parts(), 0), stored.info.counts) {}

  void read(View indices, std::byte* memory) const {
    std::vector<std::byte> share;
    for (Pe part = 0; part < stored_.parts(); ++part) {
      const std::size_t first = offset_from(part, indices.begin);
      share.resize((offset_from(part, indices.begin + indices.size) - first) * size_);
      if (share.empty()) continue;
      stored_.read(stored_.starts[part] + first * size_, share);
      spread(part, indices, share.data(), memory);
    }
  }

 private:
  [[nodiscard]] std::size_t offset_from(Pe part, std::size_t index) const {
    return index / row_.size() * row_.local_size(part) +
           row_.offset_from(part, index % row_.size());
  }

  void spread(Pe part, View indices, const std::byte* from, std::byte* memory) const {
    for (std::size_t done = 0; done < indices.size;) {
      const std::size_t column = (indices.begin + done) % row_.size();
      const View columns{column, std::min(row_.size() - column, indices.size - done)};
      row_.for_each_stretch(part, row_.share(part, columns), [&](const Stretch& stretch) {
        for (std::size_t i = 0; i < stretch.count; ++i, from += size_) {
          const std::size_t at = done + stretch.index + i * stretch.index_step - column;
          std::memcpy(memory + at * size_, from, size_);
        }
      });
      done += columns.size;
    }
  }

  const StoredItem& stored_;
  std::size_t size_;
  Layout row_;
};

class DenseItem : public ContainerItem {
 public:
  DenseItem(TeamState& world, TrackedHandle tracked, ItemKind kind, std::string type_name,
            NpyType element)
      : ContainerItem(world, std::move(tracked), kind, std::move(type_name)), element_(element) {}

  [[nodiscard]] std::string file_header() const final {
    return format_npy_header(element_, describe().shape);
  }

  [[nodiscard]] PartSize measure(ElementOrder order) const final {
    if (!writes_own(order)) return {.bytes = own_run().size() * element_.size};
    return {.bytes = own_bytes().size(), .is_by_index = !is_interleaved(describe(), world_.size)};
  }

  void write(ElementOrder order, ByteSink sink) const final {
    if (writes_own(order)) return sink(own_bytes());
    for_each_chunk(own_run(), element_.size, [&](View indices, std::span<std::byte> memory) {
      transfer(BlockOp::get, indices, memory.data());
      sink(memory);
    });
  }

  void check(const StoredItem& stored) const final {
    const ItemInfo& info = stored.info;
    const Uint128 elements =
        std::accumulate(info.shape.begin(), info.shape.end(), Uint128{1}, std::multiplies());
    if (elements > stored.starts.back() || elements * element_.size != stored.starts.back())
      throw Error("its size does not fit its shape");
  }

  void load(const StoredItem& stored) final {
    const ItemInfo info = describe();
    if (stored.is_by_index && !is_interleaved(info, world_.size))
      return stored.read(own_run().begin * element_.size, own_bytes());
    if (!stored.is_by_index && stored.parts() == world_.size && stored.info == info && is_whole())
      return stored.read(stored.starts[world_.my_rank], own_bytes());
    const auto parts =
        stored.is_by_index ? nullptr : std::make_unique<Interleaver>(stored, element_.size);
    const auto move = [&](View indices, std::span<std::byte> memory) {
      parts ? parts->read(indices, memory.data())
            : stored.read(indices.begin * element_.size, memory);
      transfer(BlockOp::put, indices, memory.data());
    };
    // A chunk takes a read from each interleaved part, so it grows with their number.
    const std::size_t scale = parts ? std::clamp<std::size_t>(stored.parts() / 128, 1, 16) : 1;
    for_each_chunk(own_run(), element_.size, move, scale * usual_chunk_bytes);
  }

 protected:
  const NpyType element_;

 private:
  [[nodiscard]] bool writes_own(ElementOrder order) const {
    return !is_interleaved(describe(), world_.size) || (order == ElementOrder::any && is_whole());
  }

  /// False for a sub-array.
  [[nodiscard]] virtual bool is_whole() const { return true; }
  [[nodiscard]] virtual std::span<std::byte> own_bytes() const = 0;
  /// The indices that this PE moves to and from the file.
  [[nodiscard]] virtual Slice own_run() const = 0;
  virtual void transfer(BlockOp op, View indices, std::byte* memory) const = 0;
};

class ArrayItem final : public DenseItem {
 public:
  ArrayItem(TeamState& world, TrackedHandle array, std::string type_name, NpyType element,
            ArrayType type, std::function<View()> view)
      : DenseItem(world, std::move(array), ItemKind::array, std::move(type_name), element),
        type_(type),
        view_(std::move(view)) {}

  [[nodiscard]] Handle make(const StoredItem& stored) const override {
    return create_array(world_, type_, stored.info.shape.front(),
                        distribution_of(stored.info, world_.size, world_.my_rank));
  }

 private:
  [[nodiscard]] ArrayRef array() const { return {part_of<ArrayPart>(handle()), view_()}; }

  void add_shape(ItemInfo& info) const override {
    const ArrayRef own = array();
    info.shape = {own.view.size};
    info.block_length = own.part.layout.block_length();
    if (info.block_length != 0) return;
    info.counts = uneven_counts(
        world_.size, [&](Pe rank) { return own.part.layout.share(rank, own.view).size; });
  }

  [[nodiscard]] bool is_whole() const override {
    return view_().size == array().part.layout.size();
  }
  [[nodiscard]] std::span<std::byte> own_bytes() const override {
    const View own = array().own();
    return {array().part.data + own.begin * element_.size, own.size * element_.size};
  }
  [[nodiscard]] Slice own_run() const override { return run_in_file(array()); }

  void transfer(BlockOp op, View indices, std::byte* memory) const override {
    indices.begin += view_().begin;
    (op == BlockOp::get ? get_elements(array().part, indices, memory)
                        : put_elements(array().part, indices, memory))
        .get();
  }

  const ArrayType type_;
  const std::function<View()> view_;
};

class MatrixItem final : public DenseItem {
 public:
  MatrixItem(TeamState& world, TrackedHandle matrix, NpyType element)
      : DenseItem(world, std::move(matrix), ItemKind::matrix, name_of(element), element) {}

  [[nodiscard]] Handle make(const StoredItem& stored) const override {
    const ItemInfo& info = stored.info;
    MatrixShape shape{info.shape[0], info.shape[1],
                      info.by_columns ? Partition::cols : Partition::rows, element_.size};
    if (info.counts.size() == world_.size) {
      shape.starts.resize(world_.size + 1);
      std::partial_sum(info.counts.begin(), info.counts.end(), shape.starts.begin() + 1);
    }
    return create_matrix(world_, shape);
  }

 private:
  [[nodiscard]] MatrixPart& part() const { return part_of<MatrixPart>(handle()); }

  void add_shape(ItemInfo& info) const override {
    const MatrixShape& shape = part().shape;
    info.shape = {shape.rows, shape.cols};
    info.by_columns = shape.partition == Partition::cols;
    info.counts = uneven_counts(world_.size, [&](Pe rank) {
      const Block band = shape.band(world_.size, rank);
      return info.by_columns ? band.cols : band.rows;
    });
  }

  [[nodiscard]] std::span<std::byte> own_bytes() const override {
    return {part().data, part().band.size() * element_.size};
  }
  [[nodiscard]] Slice own_run() const override { return FileOrder{part(), false}.own_run(); }
  void transfer(BlockOp op, View indices, std::byte* memory) const override {
    FileOrder{part(), false}.transfer(op, indices, memory);
  }
};

}  // namespace

std::unique_ptr<Item> make_array_item(TeamState& world, TrackedHandle array, std::string type_name,
                                      NpyType element, ArrayType type, std::function<View()> view) {
  return std::make_unique<ArrayItem>(world, std::move(array), std::move(type_name), element, type,
                                     std::move(view));
}

std::unique_ptr<Item> make_matrix_item(TeamState& world, TrackedHandle matrix, NpyType element) {
  return std::make_unique<MatrixItem>(world, std::move(matrix), element);
}

}  // namespace lamellar::detail
