#include "lib/link/traffic_stats.hpp"

#include <bit>

namespace lamellar::detail {

void TrafficStats::detail_sent(Bytes batch) {
  ++batch_sizes[std::bit_ceil(batch.size())];
  for_each_run(batch, [this](const RunHeader& run, Bytes body) {
    if (run.kind == RunKind::pins) return;
    HandlerUse& use = handlers[run.handler];
    use.sent += run.extent.messages();
    use.bytes_sent += body.size();
  });
}

void TrafficStats::detail_received(Bytes batch) {
  for_each_run(batch, [this](const RunHeader& run, Bytes /*body*/) {
    if (run.kind != RunKind::pins) handlers[run.handler].received += run.extent.messages();
  });
}

}  // namespace lamellar::detail
