// Counts the words of a text file, and prints the commonest. Words are what ASCII white space
// separates.
//
//     lamellar-run -n 4 build/examples/word_count FILE [HOW_MANY]
#include <charconv>
#include <cstdint>
#include <iostream>
#include <string>
#include <string_view>

#include <lamellar/lamellar.hpp>

namespace {

void count_words(const lamellar::World& world, const char* path, std::size_t how_many) {
  const lamellar::HashMap<std::string, std::uint64_t> counts(world);
  std::uint64_t read = 0;
  world.for_each_line(path, [&](std::string_view line) {
    constexpr std::string_view space = " \t\v\f";
    for (std::size_t at = line.find_first_not_of(space); at < line.size(); ++read) {
      const std::size_t end = line.find_first_of(space, at);
      counts.post(lamellar::op::add, line.substr(at, end - at), 1);
      at = line.find_first_not_of(space, end);
    }
  });

  const std::uint64_t words = world.all_reduce(read, lamellar::op::sum);
  const std::size_t distinct = counts.size();
  const auto commonest = counts.top_k(how_many);
  if (world.my_pe() != 0) return;
  std::cout << "words: " << words << "\ndistinct: " << distinct << '\n';
  for (const auto& [word, count] : commonest) std::cout << count << ' ' << word << '\n';
}

std::size_t parse_count(std::string_view text) {
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end())
    throw lamellar::Error("'" + std::string(text) + "' is not a number of words to print");
  return count;
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    if (argc != 2 && argc != 3)
      throw lamellar::Error("give a text file, and at most the number of words to print");
    count_words(world, argv[1], argc == 3 ? parse_count(argv[2]) : 10);
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "word_count: " << error.what() << '\n';
    return 1;
  }
}
