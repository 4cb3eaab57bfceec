// a Darc, a region, a team or a container inside a value means nothing to a later job
#include <lamellar/lamellar.hpp>

void track(lamellar::Checkpoint& checkpoint, lamellar::Darc<int>& darc) {
  checkpoint.track("darc", darc);
}
