#include "lib/link/traffic_stats.hpp"

#include <bit>

namespace lamellar::detail {

[[gnu::cold]] void TrafficStats::detail_size(std::size_t batch_size) {
  ++batch_sizes[std::bit_ceil(batch_size)];
}

[[gnu::cold]] void TrafficStats::detail_sent(Pe pe, Bytes batch) {
  for_each_run(batch, [&](const RunHeader& run, Bytes body) {
    if (run.kind == RunKind::pins) return;
    peers[pe].messages += run.extent.messages();
    HandlerUse& use = handlers[run.handler];
    use.sent += run.extent.messages();
    use.bytes_sent += body.size();
  });
}

[[gnu::cold]] void TrafficStats::detail_received(Bytes batch) {
  for_each_run(batch, [this](const RunHeader& run, Bytes /*body*/) {
    if (run.extent.messages() != 0) handlers[run.handler].received += run.extent.messages();
  });
}

}  // namespace lamellar::detail
