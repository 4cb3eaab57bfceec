#pragma once

#include <complex>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <lamellar/lamellar.hpp>

/// A tracked struct. Its name is in the checkpoint of format 1 that the tests keep.
struct SavedLabel {
  bool operator==(const SavedLabel&) const = default;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(text, marks);
  }

  std::string text;
  std::vector<std::int16_t> marks;
};

/// One of each kind of thing that a checkpoint takes on any number of PEs. Its contents follow from
/// a size and a salt, and must stay as they are for that checkpoint's sake.
struct SavedState {
  using Settings = std::map<std::string, std::variant<std::int32_t, std::optional<double>>>;

  /// `is_other` deals everything in another way.
  void make(const lamellar::World& world, std::size_t size, bool is_other) {
    using lamellar::Distribution, lamellar::Partition;
    const std::size_t own = world.my_pe() + 1 == world.num_pes() ? size : 0;
    numbers = {world, size, is_other ? Distribution::block_cyclic(3) : Distribution::cyclic};
    waves = {world, size, is_other ? Distribution::cyclic : Distribution::irregular(own)};
    grid = {world, size / 7, 7, is_other ? Partition::rows : Partition::cols};
    words = lamellar::HashMap<std::string, SavedLabel>(world);
    squares = lamellar::HashMap<std::uint32_t, std::uint64_t>(world);
  }

  void fill(const lamellar::World& world, std::int32_t salt) {
    step = salt;
    label = label_of(3, salt);
    settings = settings_of(salt);
    grid.fill([salt](std::size_t i, std::size_t j) { return cell_of(7 * i + j, salt); });
    for (std::size_t i = world.my_pe(); i < numbers.size(); i += world.num_pes()) {
      numbers.post(lamellar::op::store, i, number_of(i, salt));
      waves.post(lamellar::op::store, i, wave_of(i, salt));
      squares.insert_or_assign(i + salt, i * i).detach();
      if (i % 5 == 0) words.insert_or_assign(word_of(i, salt), label_of(i, salt)).detach();
    }
    world.quiesce();
  }

  void track_in(lamellar::Checkpoint& checkpoint) {
    checkpoint.track("numbers", numbers);
    checkpoint.track("waves", waves);
    checkpoint.track("grid", grid);
    checkpoint.track("../Words \"é\"", words);
    checkpoint.track("squares", squares);
    checkpoint.track("step", step);
    checkpoint.track("label", label);
    checkpoint.track("settings", settings);
  }

  /// Collective. Whether it is what `make` and `fill` give.
  [[nodiscard]] bool holds(const lamellar::World& world, std::size_t size,
                           std::int32_t salt) const {
    bool is_right = step == salt && label == label_of(3, salt) && settings == settings_of(salt);
    is_right &= numbers.size() == size && waves.size() == size && grid.rows() == size / 7;
    const auto all_numbers = numbers.to_vector().get();
    const auto all_waves = waves.to_vector().get();
    for (std::size_t i = 0; i < all_numbers.size(); ++i)
      is_right &= all_numbers[i] == number_of(i, salt) && all_waves[i] == wave_of(i, salt);
    for (std::size_t i = 0; const float cell : grid.get_block(0, 0, grid.rows(), 7).get())
      is_right &= cell == cell_of(i++, salt);
    is_right &= squares.size() == size;
    is_right &= words.size() == (size + 4) / 5;
    squares.for_each([&](std::uint32_t key, std::uint64_t square) {
      const std::uint64_t root = key - static_cast<std::uint32_t>(salt);
      is_right &= square == root * root && squares.owner(key) == world.my_pe();
    });
    words.for_each([&](const std::string& word, const SavedLabel& found) {
      const std::size_t i = std::stoul(word);
      is_right &= word == word_of(i, salt) && found == label_of(i, salt);
    });
    return world.all_reduce(is_right, lamellar::op::bit_and);
  }

  static std::int64_t number_of(std::size_t i, std::int32_t salt) {
    return 3 * static_cast<std::int64_t>(i) - salt;
  }
  static std::complex<double> wave_of(std::size_t i, std::int32_t salt) {
    return {static_cast<double>(i), 0.5 * salt};
  }
  static float cell_of(std::size_t i, std::int32_t salt) { return static_cast<float>(i + salt); }
  static std::string word_of(std::size_t i, std::int32_t salt) {
    return std::to_string(i) + '/' + std::to_string(salt);
  }
  static SavedLabel label_of(std::size_t i, std::int32_t salt) {
    return {std::string(i % 4, 'x'), std::vector(i % 3, static_cast<std::int16_t>(salt))};
  }
  static Settings settings_of(std::int32_t salt) {
    return {{"salt", salt}, {"rate", std::optional(0.25)}};
  }

  lamellar::AtomicArray<std::int64_t> numbers;
  lamellar::LocalLockArray<std::complex<double>> waves;
  lamellar::Matrix<float> grid;
  lamellar::HashMap<std::string, SavedLabel> words;
  lamellar::HashMap<std::uint32_t, std::uint64_t> squares;
  std::int32_t step = 0;
  SavedLabel label;
  Settings settings;
};
