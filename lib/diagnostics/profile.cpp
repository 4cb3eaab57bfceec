#include "lib/diagnostics/profile.hpp"

#include <fcntl.h>

#include <cerrno>
#include <deque>
#include <fstream>
#include <system_error>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <lamellar/darc.hpp>
#include <lamellar/error.hpp>

#include "lib/messaging/handler_names.hpp"
#include "lib/messaging/messenger.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

using Json = nlohmann::ordered_json;
using HandlerNames = std::map<std::uint64_t, std::string>;

std::string cannot_write(std::string_view setting, const std::filesystem::path& path) {
  return fmt::format("cannot write LAMELLAR_{}={}: {}", setting, in_quotes(path.string()),
                     std::generic_category().message(errno));
}

/// Leaves the path as it was. The result is absolute, as the program may change its directory.
std::filesystem::path writable(std::string_view setting, const std::string& path) {
  if (path.empty()) return {};
  if (UniqueFd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666))) {
    std::filesystem::remove(path);
  } else if (errno != EEXIST ||
             !UniqueFd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666))) {
    throw ConfigError(cannot_write(setting, path));
  }
  return std::filesystem::absolute(path);
}

/// Neither need exist yet. An empty path names no file, and a pipe's has no canonical form.
bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  if (one.empty() || other.empty()) return false;
  std::error_code ignored;
  if (one == other || equivalent(one, other, ignored)) return true;
  const std::filesystem::path canonical = weakly_canonical(one, ignored);
  return !canonical.empty() && canonical == weakly_canonical(other, ignored);
}

/// A name may be cut inside a character, or not be UTF-8 at all.
std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// A handler is named by the PEs that send to it.
HandlerNames all_handler_names(const Team& world) {
  return world.all_reduce(handler_names(), [](HandlerNames some, HandlerNames others) {
    some.merge(others);
    return some;
  });
}

Json counters_of(const Stats& stats) {
  return {{"messages_sent", stats.messages_sent},
          {"messages_received", stats.messages_received},
          {"batches_sent", stats.batches_sent},
          {"bytes_sent", stats.bytes_sent},
          {"forwarded_bytes", stats.forwarded_bytes},
          {"peers_contacted", stats.peers_contacted},
          {"credit_waits", stats.credit_waits},
          {"tasks_spawned", stats.tasks_spawned},
          {"steals", stats.steals},
          {"heap_peak", stats.heap_peak}};
}

/// What one PE has done, taken before the files' own messages add to it.
struct Snapshot {
  Deadline start;
  Seconds elapsed;
  Stats stats;
  TrafficStats traffic;
  std::vector<Timeline> timelines;
};

Json summarise(Pe pe, const Snapshot& own, const HandlerNames& names) {
  Json summary{{"pe", pe}, {"seconds", own.elapsed.count()}};
  summary.update(counters_of(own.stats));
  Json& waits = summary["waits"] = Json::object();
  for (const auto& [call, total] : own.timelines.front().waits)
    waits[call] = {{"count", total.count}, {"seconds", total.time.count()}};
  Json& sizes = summary["batch_sizes"] = Json::array();
  for (const auto& [size, count] : own.traffic.batch_sizes)
    sizes.push_back({{"up_to", size}, {"count", count}});
  Json& handlers = summary["handlers"] = Json::array();
  for (const auto& [id, use] : own.traffic.handlers) {
    Seconds time{};
    for (const Timeline& timeline : own.timelines) {
      const auto found = timeline.in_handlers.find(static_cast<std::uint64_t>(id));
      if (found != timeline.in_handlers.end()) time += found->second;
    }
    handlers.push_back({{"name", names.at(static_cast<std::uint64_t>(id))},
                        {"sent", use.sent},
                        {"bytes_sent", use.bytes_sent},
                        {"received", use.received},
                        {"seconds", time.count()}});
  }
  return summary;
}

void finish_file(std::ofstream& file, std::string_view setting, const std::filesystem::path& path) {
  file.close();
  if (!file) throw Error(cannot_write(setting, path));
}

/// Collective. PE 0 appends every PE's text to the file, with `separator` between them. It asks a
/// few PEs at a time, so that it never holds the text of all.
void append_from_all(const Team& world, std::ofstream& file, std::string own,
                     std::string_view separator, std::size_t at_once) {
  const auto texts = make_darc<std::string>(world, std::move(own));
  if (world.my_pe() != 0) return;
  const auto take = [](const Darc<std::string>& there) { return std::move(*there); };
  std::deque<Future<std::string>> asked;
  for (Pe pe = 0; pe < world.num_pes(); ++pe, asked.pop_front()) {
    while (asked.size() < at_once && pe + asked.size() < world.num_pes())
      asked.push_back(world.exec_am_pe(pe + asked.size(), take, texts));
    file << (pe == 0 ? "" : separator) << asked.front().get();
  }
}

// The matrices have P² entries, so the file is written a row at a time.
void write_stats(const Team& world, const std::filesystem::path& path, const Snapshot& own,
                 const HandlerNames& names) {
  constexpr std::size_t at_once = 32;
  const auto row_of = [&](std::uint64_t TrafficStats::Peer::* counter) {
    Json row = Json::array();
    for (const TrafficStats::Peer& peer : own.traffic.peers) row.push_back(peer.*counter);
    return dump(row);
  };
  const Config& config = team_state_of(world).attribute<Messenger>().config();
  std::ofstream file;
  if (world.my_pe() == 0) file.open(path);
  file << R"({"format": 1, "backend": )" << dump(config.backend) << R"(, "routing": )"
       << dump(config.routing) << ",\n\"pes\": [\n";
  append_from_all(world, file, dump(summarise(world.my_pe(), own, names), 1), ",\n", at_once);
  file << "],\n\"traffic\": {\"messages\": [\n";
  append_from_all(world, file, row_of(&TrafficStats::Peer::messages), ",\n", at_once);
  file << "],\n\"bytes\": [\n";
  append_from_all(world, file, row_of(&TrafficStats::Peer::bytes), ",\n", at_once);
  file << "]}}\n";
  if (world.my_pe() == 0) finish_file(file, "STATS", path);
}

/// One PE's events, with commas between them. Time 0 is `origin`.
std::string trace_events(const Team& world, const Snapshot& own, const HandlerNames& names,
                         Deadline origin) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  constexpr std::array categories{"user", "task", "handler", "wait"};
  const Executor& executor = team_state_of(world).attribute<Messenger>().executor();
  const Pe pe = world.my_pe();
  std::string text;
  const auto add = [&](std::string_view name, const char* phase, std::size_t thread,
                       const Json& more) {
    Json event{{"name", name}, {"ph", phase}, {"pid", pe}, {"tid", thread}};
    event.update(more);
    text += (text.empty() ? "" : ",\n") + dump(event);
  };
  add("process_name", "M", 0, {{"args", {{"name", fmt::format("PE {}", pe)}}}});
  for (std::size_t track = 0; track < own.timelines.size(); ++track) {
    const Timeline& timeline = own.timelines[track];
    const bool is_ours = track < executor.num_threads();
    if (is_ours) {
      add("thread_name", "M", track,
          {{"args", {{"name", executor.thread_name(track)}, {"dropped", timeline.dropped}}}});
    }
    for (const auto* events : {&timeline.users, &timeline.runtimes}) {
      for (const auto& [label, begin, end, thread] : *events) {
        add(label.kind == SpanLabel::Kind::handler ? names.at(label.handler)
                                                   : std::string(label.name.data(), label.length),
            "X", is_ours ? track : track + static_cast<std::size_t>(thread),
            {{"cat", categories.at(static_cast<std::size_t>(label.kind))},
             {"ts", Microseconds(begin - origin).count()},
             {"dur", Microseconds(end - begin).count()}});
      }
    }
  }
  return text;
}

void write_trace(const Team& world, const std::filesystem::path& path, const Snapshot& own,
                 const HandlerNames& names) {
  // The hosts' steady clocks have nothing in common, but their calendars do.
  const auto calendar_lead =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  const Clock::rep earliest =
      world.all_reduce((own.start.time_since_epoch() + calendar_lead).count(), op::min);
  const Deadline origin(Clock::duration(earliest) - calendar_lead);
  std::ofstream file;
  if (world.my_pe() == 0) file.open(path);
  file << "{\"traceEvents\":[\n";
  append_from_all(world, file, trace_events(world, own, names, origin), ",\n", 1);
  file << "\n]}\n";
  if (world.my_pe() == 0) finish_file(file, "TRACE", path);
}

}  // namespace

Profile::Profile(const Config& config, Bootstrap& bootstrap, std::size_t threads) {
  if (config.stats.empty() && config.trace.empty()) return;
  bootstrap.exchange_or_throw([&] {
    if (bootstrap.my_pe() != 0) return std::string();
    stats_ = writable("STATS", config.stats);
    trace_ = writable("TRACE", config.trace);
    if (is_same_file(stats_, trace_))
      throw ConfigError("LAMELLAR_STATS and LAMELLAR_TRACE name the same file");
    return std::string();
  });
  recorder_.emplace(threads, !config.trace.empty());
}

void Profile::write(const Team& world, FunctionRef<Stats()> read_stats) {
  if (!recorder_) return;
  const Snapshot own{start_, Clock::now() - start_, read_stats(),
                     team_state_of(world).attribute<Messenger>().channel().traffic(),
                     recorder_->take()};
  const HandlerNames names = all_handler_names(world);
  if (!team_state_of(world).attribute<Messenger>().config().stats.empty())
    write_stats(world, stats_, own, names);
  if (!team_state_of(world).attribute<Messenger>().config().trace.empty())
    write_trace(world, trace_, own, names);
  world.quiesce();
}

}  // namespace lamellar::detail
