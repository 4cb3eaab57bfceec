#pragma once

namespace lamellar {

/// What a `compare_exchange` found.
template <class T>
struct Exchanged {
  bool exchanged;  ///< Whether the new value was stored.
  T previous;      ///< The element before the call, whether or not it was.
};

}  // namespace lamellar
