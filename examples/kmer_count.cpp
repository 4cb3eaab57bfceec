// Counts the canonical k-mers of FASTA or FASTQ files, and prints how many occur once, twice and so
// on, as `jellyfish histo` does after `jellyfish count -C`.
//
//     lamellar-run -n 4 build/examples/kmer_count K FILE...
//
// The files are read once, into fragments of two bits a base. The k-mers are then counted in
// several passes over those, so that the map holds only a part of them at a time.
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Kmer = std::uint64_t;
constexpr unsigned longest_k = 32;

/// Bases in a row with no N among them.
struct Fragment {
  static constexpr unsigned capacity = 252;

  [[nodiscard]] unsigned operator[](unsigned i) const { return bases[i / 4] >> (i % 4 * 2) & 3U; }
  void push_back(unsigned base) {
    bases[size / 4] |= base << (size % 4 * 2);
    ++size;
  }

  std::array<std::uint8_t, capacity / 4> bases{};
  std::uint8_t size = 0;
};

/// Cuts a sequence into fragments such that each k-mer is in one.
class Packer {
 public:
  Packer(unsigned k, lamellar::Bag<Fragment> fragments) : k_(k), fragments_(std::move(fragments)) {}

  void add(std::string_view letters) {
    for (const char letter : letters) {
      const unsigned base = codes[static_cast<unsigned char>(letter)];
      if (base == no_base) {
        if (letter != ' ' && letter != '\t') end();
        continue;
      }
      if (open_.size == Fragment::capacity) {
        const Fragment full = open_;
        end();
        for (unsigned i = Fragment::capacity - (k_ - 1); i < Fragment::capacity; ++i)
          open_.push_back(full[i]);
      }
      open_.push_back(base);
    }
  }

  void end() {
    if (open_.size >= k_) fragments_.insert_local(open_);
    open_ = {};
  }

 private:
  static constexpr std::uint8_t no_base = 4;
  static constexpr std::array<std::uint8_t, 256> codes = [] {
    std::array<std::uint8_t, 256> table{};
    table.fill(no_base);
    for (unsigned i = 0; i < 8; ++i) table[static_cast<unsigned char>("ACGTacgt"[i])] = i % 4;
    return table;
  }();

  unsigned k_;
  lamellar::Bag<Fragment> fragments_;
  Fragment open_;
};

std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(), std::ranges::find_if(text, [](char byte) {
                                return byte == '\n' || byte == '\r';
                              }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  return line;
}

/// A line of qualities may begin with @ or > too. But no + comes two lines after it, and no
/// sequence comes next.
bool starts_record(std::string_view text) {
  if (!text.starts_with('@') && !text.starts_with('>')) return false;
  if (take_line(text).starts_with('>')) {
    const std::size_t next = text.find_first_not_of(" \t\r\n");
    return next < text.size() && text[next] != '@';
  }
  take_line(text);
  return text.starts_with('+');
}

void pack_record(std::string_view record, Packer& packer) {
  if (record.starts_with('>')) {
    while (!record.empty()) {
      const std::string_view line = take_line(record);
      line.starts_with('>') ? packer.end() : packer.add(line);
    }
  } else {
    const bool has_name = take_line(record).starts_with('@');
    const std::string_view sequence = take_line(record);
    if (!has_name)
      throw std::runtime_error("a record of FASTA begins with >, and one of FASTQ with @");
    if (!take_line(record).starts_with('+') || take_line(record).size() != sequence.size() ||
        record.find_first_not_of(" \t\r\n") < record.size()) {
      throw std::runtime_error(
          "this record or the next is cut short or wrapped: FASTQ has four lines for each, and a "
          "quality for each base");
    }
    packer.add(sequence);
  }
  packer.end();
}

/// Counts those whose hash has that value in its top bits.
constexpr unsigned pass_bits = 3;
void count_pass(const Fragment& fragment, unsigned k, unsigned pass,
                const lamellar::HashMap<Kmer, std::uint64_t>& counts) {
  const Kmer mask = ~Kmer{0} >> (64 - 2 * k);
  Kmer forward = 0;
  Kmer reverse = 0;
  std::array<Kmer, Fragment::capacity> chosen;  // NOLINT(*-member-init): filled below
  std::size_t size = 0;
  for (unsigned i = 0; i < fragment.size; ++i) {
    forward = (forward << 2 | fragment[i]) & mask;
    reverse = reverse >> 2 | Kmer{3 - fragment[i]} << (2 * k - 2);
    chosen[size] = std::min(forward, reverse);
    size +=
        static_cast<std::size_t>(chosen[size] * 0x9e3779b97f4a7c15 >> (64 - pass_bits) == pass) &
        static_cast<std::size_t>(i + 1 >= k);
  }
  for (const Kmer kmer : std::span(chosen).first(size))
    counts.post_visit(kmer, [](std::uint64_t& count) { ++count; });
}

void count_kmers(const lamellar::World& world, unsigned k, const lamellar::FileSource& files) {
  const lamellar::Bag<Fragment> fragments(world);
  Packer packer(k, fragments);
  world.for_each_record(files, starts_record,
                        [&](std::string_view record) { pack_record(record, packer); });
  fragments.rebalance();  // one record may be a whole genome

  constexpr std::uint64_t highest = 10'001;  // which stands for all higher counts too
  std::vector<std::uint64_t> histogram(highest + 1);
  const lamellar::HashMap<Kmer, std::uint64_t> counts(world);
  for (unsigned pass = 0; pass < 1U << pass_bits; ++pass) {
    fragments.for_each([&](const Fragment& fragment) { count_pass(fragment, k, pass, counts); });
    counts.for_each(
        [&](Kmer /*kmer*/, std::uint64_t count) { ++histogram[std::min(count, highest)]; });
    const std::size_t distinct = counts.size();
    counts.clear();
    counts.reserve(distinct + distinct / 50);
  }
  world.all_reduce_in_place(histogram, lamellar::op::sum);
  for (std::size_t count = 1; count <= highest && world.my_pe() == 0; ++count) {
    if (histogram[count] != 0) std::cout << count << ' ' << histogram[count] << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    const std::string_view word = argc > 2 ? argv[1] : "";
    unsigned k = 0;
    if (std::from_chars(word.begin(), word.end(), k).ptr != word.end() || k == 0 || k > longest_k)
      throw lamellar::Error("give a length from 1 to 32, and then files of FASTA or FASTQ");
    count_kmers(world, k, std::span(argv + 2, argv + argc));
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "kmer_count: " << error.what() << '\n';
    return 1;
  }
}
