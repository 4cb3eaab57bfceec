#pragma once

namespace lamellar {

/// What a `compare_exchange` found.
template <class T>
struct Exchanged {
  bool exchanged;
  T previous;
};

}  // namespace lamellar
