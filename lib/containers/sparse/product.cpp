// y = A x. Each member sends its neighbours the elements that they need, multiplies the rows that
// need none while those travel, and then the rest. It begins and ends with an agreement, so no
// element can come for another product than the one that is open.
#include <algorithm>
#include <cstring>
#include <vector>

#include <fmt/format.h>

#include <lamellar/detail/collectives/on_all.hpp>
#include <lamellar/detail/containers/workers.hpp>
#include <lamellar/detail/messaging/outbox.hpp>
#include <lamellar/error.hpp>
#include <lamellar/task.hpp>

#include "lib/containers/sparse/entries.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

/// Followed by the elements of some of the receiver's ghosts in a row.
struct GhostsHead : RuntimeHandler {
  ObjectId matrix;
  std::uint64_t first_column;
  std::uint64_t count;
};

void serve_ghosts(Delivery& delivery) {
  while (delivery.more()) {
    const auto head = decode<GhostsHead>(delivery.in);
    auto& part = static_cast<SparsePart&>(*delivery.in.pinned(head.matrix));
    const SparseBand& band = part.band;
    const auto ghost = static_cast<std::size_t>(
        std::ranges::lower_bound(band.ghosts, head.first_column) - band.ghosts.begin());
    const std::size_t local = ghost + (ghost < band.ghosts_before ? 0 : band.own_columns.size());
    GhostBuffer& buffer = part.buffer;
    delivery.in.read(&buffer.elements.as<>()[local * buffer.element_size],
                     head.count * buffer.element_size);
    delivery.count_in_place();
    if (buffer.missing.fetch_sub(head.count, std::memory_order_acq_rel) == head.count)
      buffer.arrival.set_value();
  }
}

/// This member's run of an array's elements, where they lie or else in a copy.
class VectorRun {
 public:
  VectorRun(const ProductVector& vector, Slice wanted) : vector_(vector), wanted_(wanted) {}

  /// Gives whether it is a copy.
  bool prepare(bool must_copy) {
    const ArrayPart& part = vector_.array.part;
    const View own = vector_.array.own();
    const auto index_of = [&](std::size_t offset) {
      return part.layout.index_of({part.team_state().my_rank, offset}) - vector_.array.view.begin;
    };
    if (wanted_.size() == 0) return false;
    if (!must_copy && !has_guards(part.kind) && own.size == wanted_.size() &&
        index_of(own.begin) == wanted_.begin &&
        index_of(own.begin + own.size - 1) == wanted_.end - 1) {
      data_ = part.data + own.begin * part.element_size;
      return false;
    }
    copy_ = Pages(wanted_.size(), part.element_size);
    data_ = copy_.as<>().data();
    return true;
  }

  /// Between the copy, if it is one, and the array.
  void transfer() const {
    if (!copy_.as<>().empty()) vector_.transfer(wanted_.begin, copy_.as<>());
  }

  [[nodiscard]] std::byte* data() const noexcept { return data_; }

 private:
  const ProductVector& vector_;
  const Slice wanted_;
  Pages copy_;
  std::byte* data_ = nullptr;
};

class SparseProduct {
 public:
  SparseProduct(SparsePart& part, const ProductVector& x, const ProductVector& y,
                MultiplyRows multiply)
      : part_(part),
        x_array_(x.array),
        y_array_(y.array),
        x_(x, part_.band.own_columns),
        y_(y, part_.band.rows),
        multiply_(multiply) {}

  void run(const void* zero) {
    constexpr Signature signature{.call = Call::multiply_into};
    // All copies of x are taken before any member writes y, which may be the same array.
    if (on_all(team_, signature, [this] { return prepare() ? 1U : 0U; }) != 0)
      run_on_all(team_, signature, [this] { x_.transfer(); });
    run_on_all(team_, signature, [&] {
      multiply_all();
      if (band_.skips_empty_rows) spread_filled_rows(zero);
      y_.transfer();
    });
  }

 private:
  /// Gives whether x must be copied.
  bool prepare() {
    const SparseShape& shape = part_.shape;
    if (x_array_.view.size != shape.cols || y_array_.view.size != shape.rows) {
      throw Error(fmt::format(
          "a matrix of {0} by {1} needs an x of {1} elements and a y of {0}, not of {2} and {3}",
          shape.rows, shape.cols, x_array_.view.size, y_array_.view.size));
    }
    GhostBuffer& buffer = part_.buffer;
    if (!band_.ghosts.empty() && buffer.element_size != x_size_) {
      buffer.elements = Pages(band_.local_columns(), x_size_);
      buffer.element_size = x_size_;
    }
    buffer.missing = band_.ghosts.size();
    buffer.arrival = {};
    part_.plan.runs_backwards = !part_.plan.runs_backwards;
    if (band_.skips_empty_rows) filled_ = Pages(band_.filled_rows.size(), y_size_);
    y_.prepare(false);
    const View from = x_array_.view;
    const View to = y_array_.view;
    return x_.prepare(&x_array_.part == &y_array_.part && from.begin < to.begin + to.size &&
                      to.begin < from.begin + from.size);
  }

  void send_ghosts() const {
    const std::size_t segment = std::max<std::size_t>((std::size_t{32} << 10) / x_size_, 1);
    std::span columns(part_.plan.sent_columns);
    for (const ProductPlan::Send to : part_.plan.sends) {
      for (std::size_t done = 0; done < to.count; done += segment) {
        const std::span some = columns.subspan(done, std::min(segment, to.count - done));
        send_payload(team_, team_.member(to.rank),
                     handler_for<&serve_ghosts, RunKind::one_way, GhostsHead>, [&](Writer& out) {
                       out.pin(part_);
                       encode(out, GhostsHead{{}, part_.id(), some.front(), some.size()});
                       if (std::byte* const room = out.claim(some.size() * x_size_))
                         gather(some, x_.data(), band_.own_columns.begin, x_size_, room);
                     });
      }
      columns = columns.subspan(to.count);
    }
    if (!part_.plan.sends.empty()) yield();
  }

  static void gather(std::span<const std::uint64_t> columns, const std::byte* own,
                     std::uint64_t first, std::size_t size, std::byte* to) {
    for (constexpr std::size_t most = 64; !columns.empty();) {
      const std::span some = columns.first(std::min(most, columns.size()));
      if (some.back() - some.front() == some.size() - 1) {
        std::memcpy(to, own + (some.front() - first) * size, some.size() * size);
      } else {
        for (std::size_t i = 0; i < some.size(); ++i)
          copy_element(to + i * size, own + (some[i] - first) * size, size);
      }
      to += some.size() * size;
      columns = columns.subspan(some.size());
    }
  }

  void multiply_rows(const std::vector<Slice>& tasks, const std::byte* gathered) const {
    if (tasks.empty()) return;
    std::byte* const y = band_.skips_empty_rows ? filled_.as<>().data() : y_.data();
    on_workers(team_, tasks.size(), [&](std::size_t task) {
      const NoRuntimeCalls scope("the operations of a semiring");
      multiply_(tasks[part_.plan.runs_backwards ? tasks.size() - 1 - task : task], x_.data(),
                gathered, y);
    });
  }

  void multiply_all() const {
    const ProductPlan& plan = part_.plan;
    // Its neighbours would wait for them for ever.
    or_fail([this] { send_ghosts(); });
    if (band_.ghosts.empty()) return multiply_rows(plan.interior, nullptr);
    Future<void> arrival = part_.buffer.arrival.get_future();
    std::byte* const gathered = part_.buffer.elements.as<>().data();
    try {
      multiply_rows(plan.interior, nullptr);
      on_workers(team_, plan.copied.size(), [&](std::size_t task) {
        const Slice own = plan.copied[task];
        std::memcpy(gathered + (band_.ghosts_before + own.begin) * x_size_,
                    x_.data() + own.begin * x_size_, own.size() * x_size_);
      });
    } catch (...) {
      arrival.get();
      throw;
    }
    arrival.get();
    multiply_rows(plan.boundary, gathered);
  }

  void spread_filled_rows(const void* zero) const {
    for (std::uint64_t row = 0; row < band_.rows.size(); ++row)
      copy_element(y_.data() + row * y_size_, zero, y_size_);
    for (std::size_t stored = 0; stored < band_.filled_rows.size(); ++stored) {
      copy_element(y_.data() + band_.filled_rows[stored] * y_size_,
                   &filled_.as<>()[stored * y_size_], y_size_);
    }
  }

  SparsePart& part_;
  TeamState& team_ = part_.team_state();
  const SparseBand& band_ = part_.band;
  const ArrayRef x_array_;
  const ArrayRef y_array_;
  const std::size_t x_size_ = x_array_.part.element_size;
  const std::size_t y_size_ = y_array_.part.element_size;
  VectorRun x_;
  VectorRun y_;
  const MultiplyRows multiply_;
  Pages filled_;  // the results of the stored rows, where those are not all
};

}  // namespace

void multiply_sparse(SparsePart& part, const ProductVector& x, const ProductVector& y,
                     const void* zero, MultiplyRows multiply) {
  SparseProduct(part, x, y, multiply).run(zero);
}

}  // namespace lamellar::detail
