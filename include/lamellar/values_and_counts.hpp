#pragma once

namespace lamellar {

/// What `all_to_allv` and `unique_counts` give.
template <class Values, class Counts>
struct ValuesAndCounts {
  Values values;
  Counts counts;
};

}  // namespace lamellar
