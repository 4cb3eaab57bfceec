#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/all_to_allv.hpp>
#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/detail/containers/forest_part.hpp>

namespace lamellar::detail {

/// Finds the least key of each key's set, in two exchanges for each level of the trees. On the way
/// up a PE sends each parent one question, with the least key below it. The answers come back down.
template <class K, class H>
class SetLabels {
  using Part = ForestPart<K, H>;
  using Mixed = typename Part::Mixed;

 public:
  /// Collective, while the team is quiet.
  explicit SetLabels(Part& part) : part_(part), team_(part.team_state()) {
    keys.reserve(part.size());
    part.scan([this](const K& key, const K& /*parent*/) { keys.push_back(key); });
    std::vector<Level> levels(1);
    std::vector<Question> questions = climb(levels.back(), keys.size(), [this](std::size_t i) {
      using Key = typename std::vector<K>::const_reference;  // a value, for bool
      return std::pair<Key, Key>(keys[i], keys[i]);
    });
    while (all_reduce_now(team_, questions.size(), op::max, Call::for_each) != 0) {
      auto [asked, counts] = send(questions, levels.back().sent);
      levels.emplace_back().received = std::move(counts);
      questions = climb(levels.back(), asked.size(),
                        [&all = asked](std::size_t i) -> auto& { return all[i]; });
    }
    for (; !levels.empty(); levels.pop_back()) {
      labels = answer(levels.back(), labels);
      if (levels.size() > 1) labels = send(labels, levels.back().received).values;
    }
  }

  std::vector<K> keys;    ///< This PE's.
  std::vector<K> labels;  ///< Of each of those.

 private:
  using Question = std::pair<K, K>;  ///< A key, and the least below it.
  static constexpr std::size_t at_root = ~std::size_t{0};

  struct Level {
    std::vector<std::size_t> received;  ///< From each member.
    std::vector<std::size_t> sent;      ///< To each member.
    std::vector<std::size_t> places;    ///< Of the question that each was passed on as.
    std::vector<K> roots;               ///< Those that were not.
  };

  template <class T>
  Received<T> send(const std::vector<T>& values, const std::vector<std::size_t>& counts) const {
    return start_all_to_allv(team_, values, counts, Waiting::at_once).get();
  }

  /// Gives the questions for the parents of those that `at` gives, in the order of their owners.
  template <class At>
  std::vector<Question> climb(Level& level, std::size_t count, At at) {
    constexpr std::size_t ahead = Part::Cursor::visits_ahead;
    std::vector<Question> questions;
    FlatTable<K, std::size_t, Mixed> asked;
    level.places.reserve(count);
    {
      const typename Part::Cursor cursor(part_);
      NoSuspendScope scope;
      for (std::size_t i = 0; i < count; ++i) {
        if (i + ahead < count) cursor.prefetch(at(i + ahead).first);
        const auto& [key, least] = at(i);
        // Only a task that is still adding keys could leave a parent without an entry.
        const K* const parent = cursor.find(scope, key);
        if (parent == nullptr || *parent == key) {
          level.places.push_back(at_root);
          level.roots.push_back(key);
          if (least < key) lower(find_or_add(least_by_root_, key, key), least);
          continue;
        }
        const std::size_t place = find_or_add(asked, *parent, questions.size());
        if (place == questions.size()) questions.emplace_back(*parent, least);
        lower(questions[place].second, least);
        level.places.push_back(place);
      }
    }
    return in_order_of_owners(level, std::move(questions));
  }

  std::vector<Question> in_order_of_owners(Level& level, std::vector<Question> questions) const {
    OwnerOrder order(team_, questions,
                     [this](const Question& each) { return part_.owner(each.first); });
    std::vector<Question> ordered(questions.size());
    std::vector<std::size_t> moved_to(questions.size());
    order.deal([&](std::size_t from, std::size_t to) {
      ordered[to] = std::move(questions[from]);
      moved_to[from] = to;
    });
    for (std::size_t& place : level.places) {
      if (place != at_root) place = moved_to[place];
    }
    level.sent = order.counts();
    return ordered;
  }

  [[nodiscard]] std::vector<K> answer(const Level& level, const std::vector<K>& from_above) const {
    std::vector<K> answers;
    answers.reserve(level.places.size());
    auto root = level.roots.begin();
    for (const std::size_t place : level.places) {
      if (place != at_root) {
        answers.push_back(from_above[place]);
        continue;
      }
      const auto* const entry = least_by_root_.find(*root, Mixed{}(*root));
      answers.push_back(entry != nullptr ? entry->value : *root);
      ++root;
    }
    return answers;
  }

  template <class V>
  static V& find_or_add(FlatTable<K, V, Mixed>& table, const K& key, const V& value) {
    const std::uint64_t hash = Mixed{}(key);
    auto* const entry = table.find(key, hash);
    return entry != nullptr ? entry->value : table.add(key, hash, value).value;
  }

  static void lower(K& least, const K& other) {
    if (other < least) least = other;
  }

  Part& part_;
  TeamState& team_;
  FlatTable<K, K, Mixed> least_by_root_;  // where that is not the root itself
};

}  // namespace lamellar::detail
