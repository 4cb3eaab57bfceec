// Built several times. Each copy's handlers have the same names and give its own tag.
#include <lamellar/lamellar.hpp>

namespace {

int plain_function() { return MODULE_TAG; }

}  // namespace

extern "C" int ask(const lamellar::Team& team, lamellar::Pe pe) {
  return 10 * team.exec_am_pe(pe, [] { return MODULE_TAG; }).get() +
         team.exec_am_pe(pe, plain_function).get();
}
