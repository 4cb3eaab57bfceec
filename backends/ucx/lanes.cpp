// UCX 1.13 tells what it has chosen only as text.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include <fmt/ranges.h>

#include "backends/ucx/ucx.hpp"

namespace lamellar::detail::ucx {
namespace {

/// The lines that hold `mark` among those that UCX prints of an object.
template <class Handle>
std::vector<std::string> lines_about(Handle handle, void (*print)(Handle, std::FILE*),
                                     std::string_view mark) {
  char* text = nullptr;
  std::size_t size = 0;
  std::FILE* const file = open_memstream(&text, &size);
  if (file == nullptr) throw std::bad_alloc();
  print(handle, file);
  std::fclose(file);
  const Owned<char*, std::free> owned(text);
  std::vector<std::string> lines;
  std::istringstream all(text);
  for (std::string line; std::getline(all, line);) {
    if (line.find(mark) != std::string::npos) lines.push_back(line + ' ');
  }
  return lines;
}

}  // namespace

// A line is like "lane[0]:  2:rc_verbs/mlx5_0:1.0 md[2] -> md[2]/ib rma_bw#0 am am_bw#0". The
// number after the dot is a path's.
Lanes lanes_of(ucp_ep_h endpoint) {
  Lanes lanes;
  for (const std::string& line : lines_about(endpoint, ucp_ep_print_info, "lane[")) {
    lanes.is_all_tcp &= line.find(":tcp/") != std::string::npos;
    if (line.find(" am ") == std::string::npos) continue;
    std::istringstream words(line.substr(line.find("]:") + 2));
    std::getline(words, lanes.transport, ':');
    std::getline(words, lanes.transport, '/') >> lanes.device;
    lanes.device.resize(std::min(lanes.device.size(), lanes.device.rfind('.')));
  }
  return lanes;
}

// A line is like "resource 0  :  md 0  dev 0  flags -- tcp/lo".
std::string devices_of(ucp_context_h context) {
  std::vector<std::string> devices;
  for (const std::string& line : lines_about(context, ucp_context_print_info, " resource ")) {
    std::string device;
    std::istringstream(line.substr(line.rfind('/') + 1)) >> device;
    if (!device.starts_with("memory") && std::ranges::count(devices, device) == 0)
      devices.push_back(device);
  }
  return devices.empty() ? "no network device" : fmt::format("{}", fmt::join(devices, ", "));
}

}  // namespace lamellar::detail::ucx
