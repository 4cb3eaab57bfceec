// Calls that would compile and then misbehave, if the types did not refuse them.
#include <span>
#include <type_traits>

#include <doctest/doctest.h>

#include <lamellar/lamellar.hpp>

using namespace lamellar;

namespace {

template <class T, class Op>
concept TeamReduces = requires(const Team& team, T value, Op op) { team.all_reduce(value, op); };

template <class Op>
concept ArrayReduces = requires(const AtomicArray<double>& array, Op op) { array.reduce(op); };

template <class Op>
concept ArrayPosts = requires(const AtomicArray<double>& array, Op op) { array.post(op, 0, 1); };

}  // namespace

TEST_CASE("no handle is made from one of another kind") {
  CHECK(std::is_constructible_v<Darc<int>, Darc<int>>);
  CHECK(!std::is_constructible_v<Darc<int>, Darc<long>>);
  CHECK(!std::is_constructible_v<Darc<int>, LocalRwDarc<int>>);
  CHECK(!std::is_constructible_v<ReadOnlyArray<double>, UnsafeArray<int>, detail::View>);
}

TEST_CASE("an operation is taken only where it means something") {
  CHECK(TeamReduces<double, op::Mean>);
  CHECK(!TeamReduces<double, op::Sub>);
  CHECK(!TeamReduces<std::span<double>, op::Add>);
  CHECK(ArrayReduces<op::Add>);
  CHECK(!ArrayReduces<op::Mean>);
  CHECK(ArrayPosts<op::Sub>);
  CHECK(!ArrayPosts<op::Mean>);
  CHECK(!ArrayPosts<std::plus<double>>);
}

TEST_CASE("what points into a PE's memory neither travels nor is rebound") {
  CHECK(detail::travel_of<AtomicElement<int>> == detail::Travel::view);
  CHECK(detail::travel_of<LocalMatrix<float>> == detail::Travel::view);
  CHECK(detail::travel_of<Context> == detail::Travel::view);
  CHECK(!std::is_copy_assignable_v<AtomicElement<int>>);
}
