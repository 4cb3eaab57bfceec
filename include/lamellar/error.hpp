#pragma once

#include <stdexcept>
#include <string>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/pe.hpp>

namespace lamellar {

/// Misuse or failure. A call that throws it for a bad argument has sent nothing.
class LAMELLAR_EXPORT Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A setting has a value that is not allowed, or PEs disagree about one that they must share.
class LAMELLAR_EXPORT ConfigError : public Error {
 public:
  using Error::Error;
};

/// The heap, or the machine behind it, cannot hold an allocation.
class LAMELLAR_EXPORT OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Members of a team entered different collectives, or one collective with different arguments.
class LAMELLAR_EXPORT CollectiveMismatch : public Error {
 public:
  using Error::Error;
};

/// A handler threw. `what()` names the PE and holds the original text.
class LAMELLAR_EXPORT RemoteError : public Error {
 public:
  RemoteError(Pe pe, const std::string& text)
      : Error("a handler on PE " + std::to_string(pe) + " threw: " + text), pe_(pe) {}

  /// Where the handler ran, as a rank in the team that the message was sent on.
  [[nodiscard]] Pe pe() const noexcept { return pe_; }

 private:
  Pe pe_;
};

}  // namespace lamellar
