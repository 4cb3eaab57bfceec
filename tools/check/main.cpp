// lamellar-check: what a job gets from a cluster, whether that works, and how fast it is.
#include <algorithm>
#include <cstdlib>

#include <CLI/CLI.hpp>

#include <lamellar/version.hpp>

#include "tools/check/findings.hpp"

int main(int argc, char** argv) {
  using namespace lamellar;
  CLI::App app(
      "Checks a job's transports and measures them. Start it as you would your program, as in "
      "`srun -N2 lamellar-check`.",
      "lamellar-check");
  bool json = false;
  std::string directory = ".";
  app.add_flag("--json", json, "Print JSON");
  app.add_option("--directory", directory, "Where to try a file that all PEs write")
      ->capture_default_str();
  app.set_version_flag("--version", "lamellar-check " + version());
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  // A check that hangs should say so while its user is still looking.
  setenv("LAMELLAR_DEADLOCK_WARNING_TIMEOUT", "30", 0);
  const World world;
  const check::Findings findings = check::examine(world, directory);
  if (world.my_pe() != 0) return 0;
  json ? print_json(findings) : print_text(findings);
  return std::ranges::all_of(findings.outcomes, &std::string::empty, &check::Outcome::failure) ? 0
                                                                                               : 1;
}
