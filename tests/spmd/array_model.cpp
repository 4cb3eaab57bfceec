// Random operations on every kind of array, against a std::vector. All PEs draw the same numbers
// and keep the same model; one at a time acts on the array.
#include <algorithm>
#include <random>
#include <span>

#include "tests/harness/arrays.hpp"

using namespace lamellar;

namespace {

using T = std::int32_t;
using Values = std::vector<T>;

template <class Array>
class Model {
 public:
  Model(Array array, std::span<T> model, std::mt19937& random)
      : array_(std::move(array)), model_(model), random_(random) {}

  void run(int steps) {
    for (int step = 0; step < steps; ++step) {
      acts_ = draw(array_.team().num_pes()) == array_.team().my_pe();
      if constexpr (requires { array_.fill(0); }) change();
      array_.team().barrier();
      read();
      array_.team().barrier();
    }
  }

  /// On a sub-array that is drawn at random, `depth` times over.
  void run_nested(int depth) {
    run(6);
    if (depth == 0) return;
    const auto [begin, count] = some_range();
    Model(array_.sub_array(begin, begin + count), model_.subspan(begin, count), random_)
        .run_nested(depth - 1);
    read();
    array_.team().barrier();
  }

 private:
  std::size_t draw(std::size_t bound) { return random_() % bound; }

  std::pair<std::size_t, std::size_t> some_range() {
    const std::size_t begin = draw(model_.size() / 3 + 1);
    return {begin, model_.size() - begin - draw((model_.size() - begin) / 3 + 1)};
  }

  /// They do not repeat, so the order in which they apply does not matter.
  std::vector<std::size_t> some_indices() {
    std::vector<std::size_t> indices(model_.size());
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::shuffle(indices, random_);
    indices.resize(draw(indices.size() + 1));
    return indices;
  }

  Values some_values(std::size_t count) {
    Values values(count);
    for (T& value : values) value = static_cast<T>(1 + draw(9));
    return values;
  }

  /// `act(indices, values)` gives the previous values, or none if it does not fetch.
  template <class Change, class Act>
  void update(Change change, Act act) {
    const std::vector<std::size_t> indices = some_indices();
    const Values values = some_values(indices.size());
    Values before;
    for (std::size_t i = 0; i < indices.size(); ++i)
      before.push_back(std::exchange(model_[indices[i]], change(model_[indices[i]], values[i])));
    if (!acts_) return;
    const Values fetched = act(indices, values);
    CHECK((fetched.empty() || fetched == before));
  }

  void change() {
    const Array& array = array_;
    const auto store = [](T /*old*/, T given) { return given; };
    switch (draw(9)) {
      case 0:
        return update(std::plus{}, [&](auto& at, auto& values) {
          return array.batch_add(at, values).get(), Values();
        });
      case 1:
        return update(std::minus{}, [&](auto& at, auto& values) {
          return array.batch_fetch_sub(at, values).get();
        });
      case 2:
        return update(store,
                      [&](auto& at, auto& values) { return array.batch_swap(at, values).get(); });
      case 3:
        return update(std::bit_xor{}, [&](auto& at, auto& values) {
          for (std::size_t i = 0; i < at.size(); ++i) array.post(op::bit_xor, at[i], values[i]);
          return world().wait_all(), Values();
        });
      case 4:
        return update([](T old, T given) { return std::max(old, given); },
                      [&](auto& at, auto& values) {
                        std::vector<Future<T>> each;
                        for (std::size_t i = 0; i < at.size(); ++i)
                          each.push_back(array.fetch_max(at[i], values[i]));
                        return when_all(std::move(each)).get();
                      });
      case 5:
        return update([](T old, T given) { return old == given ? -1 : old; },
                      [&](auto& at, auto& values) {
                        Values before;
                        for (const auto [exchanged, previous] :
                             array.batch_compare_exchange(at, values, -1).get()) {
                          CHECK(exchanged == (previous == values[before.size()]));
                          before.push_back(previous);
                        }
                        return before;
                      });
      case 6:
        std::ranges::fill(model_, 4);
        return array.fill(4);
      default:
        return change_range();
    }
  }

  void change_range() {
    const auto [begin, count] = some_range();
    const Values values = some_values(count);
    const bool adds = draw(2) == 0;
    for (std::size_t i = 0; i < count; ++i)
      model_[begin + i] = values[i] + (adds ? model_[begin + i] : 0);
    if (acts_) (adds ? array_.add_range(begin, values) : array_.put(begin, values)).get();
  }

  void read() {
    const auto [begin, count] = some_range();
    CHECK(std::ranges::equal(array_.get(begin, count).get(), model_.subspan(begin, count)));
    const std::vector<std::size_t> indices = some_indices();
    CHECK(std::ranges::equal(array_.batch_load(indices).get(), indices, {}, {},
                             [&](std::size_t i) { return model_[i]; }));
    CHECK(array_.sum().get() == std::accumulate(model_.begin(), model_.end(), std::int64_t{0}));
    CHECK(array_.min().get() ==
          (model_.empty() ? std::nullopt : std::optional(std::ranges::min(model_))));
    if constexpr (requires { array_.local_data(); }) {
      check_local(array_.local_data());
    } else {
      check_local(array_.read_local_data());
    }
  }

  template <class Local>
  void check_local(const Local& local) {
    std::size_t offset = 0;
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < model_.size(); ++i) {
      if (array_.owner(i) != array_.team().my_pe()) continue;
      wrong += array_.local_offset(i) == offset && array_.global_index(offset) == i &&
                       T{local[offset]} == model_[i]
                   ? 0
                   : 1;
      ++offset;
    }
    CHECK((wrong == 0 && offset == local.size() && offset == array_.local_size()));
  }

  Array array_;
  std::span<T> model_;
  std::mt19937& random_;
  bool acts_ = false;
};

}  // namespace

TEST_SUITE_BEGIN("array_model");

TEST_CASE_TEMPLATE("random operations agree with a vector", Array, UnsafeArray<T>, ReadOnlyArray<T>,
                   AtomicArray<T>, LocalLockArray<T>, GlobalLockArray<T>) {
  std::mt19937 random(static_cast<unsigned>(pes()));
  const Team reversed = world().split(0, -static_cast<int>(me()));
  for (const std::size_t size : {std::size_t{0}, std::size_t{1}, pes() - 1, 7 * pes() + 3}) {
    const Team& team = size % 2 == 0 ? world() : reversed;
    for (const Distribution distribution : distributions_of(size, team)) {
      CAPTURE(size);
      CAPTURE(spec_of(distribution).kind);
      Values model(size);
      for (T& value : model) value = static_cast<T>(random() % 10);
      const std::size_t own = team.my_pe() == 0 ? size : 0;
      Model(Array::from_local(team, std::span(model).first(own), distribution), model, random)
          .run_nested(size > pes() ? 2 : 0);
    }
  }
}

TEST_CASE_TEMPLATE("ranges that take many messages arrive whole", Array, UnsafeArray<T>,
                   LocalLockArray<T>) {
  constexpr std::size_t size = 400'003;
  for (const Distribution distribution : distributions_of(size)) {
    const Array array = counting<Array>(size, distribution).sub_array(1, size);
    Values expected(size - 1);
    std::iota(expected.begin(), expected.end(), 1);
    CHECK(std::ranges::equal(array.onesided_iter(), expected));
    world().barrier();
    std::ranges::reverse(expected);
    if (me() == 0) array.put(0, expected).get();
    world().barrier();
    CHECK((array.to_vector().get() == expected));
  }
}

TEST_SUITE_END();
