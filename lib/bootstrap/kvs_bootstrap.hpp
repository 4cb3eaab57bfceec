#pragma once

#include <memory>
#include <string>

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/bootstrap/kvs/client.hpp"

namespace lamellar::detail {

/// Meets in a store that outlives the result. One job may start in a store at a time. It uses keys
/// that begin with "lamellar/", and removes them.
std::unique_ptr<Bootstrap> join_in_store(kvs::Client& store, Pe my_pe, std::size_t num_pes,
                                         Seconds timeout);

/// Meets in a store that PE 0 serves at `place`, "host:port", for as long as its result lives.
/// Under `lamellar-run --join` a launcher serves it.
std::unique_ptr<Bootstrap> join_by_address(const std::string& place, const std::string& secret,
                                           Pe my_pe, std::size_t num_pes, Seconds timeout);

}  // namespace lamellar::detail
